"""What a study's runs will need of the disk and the GPU, before any is made."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import NamedTuple

import torch

from data_modules import BrainDataModule
from data_modules.backbones import find_backbone
from data_modules.backbones.base import Features
from data_modules.backbones.blur import KERNELS
from data_modules.backbones.extraction import pool_tokens
from data_modules.backbones.features import cached_features
from data_modules.batches import Shapes
from data_modules.cache import cache_root, digest
from hypbrena import terminal
from hypbrena.sizing import estimate, size
from hypbrena.studies.job import Job
from hypbrena.studies.parsing import experiment, first_fold, unspoken

OUTPUTS = {
    "clip-b16": (True, 14, 768),
    "clip-b32": (True, 7, 768),
    "clip-l14": (True, 16, 1024),
    "clip-h14": (True, 16, 1280),
    "dino-b16": (True, 14, 768),
    "dinov2-small": (True, 16, 384),
    "dinov2-base": (True, 16, 768),
    "blip2": (True, 16, 1408),
    "janus-pro": (False, 24, 1024),
    "ip-adapter-plus": (False, 4, 768),
    "openflamingo": (False, 8, 1024),
    "blip-diffusion": (False, 4, 768),
}
"""Whether there is a class token, the grid's side and the width, which spare a download."""


class Need(NamedTuple):
    """A run's parameters, and the bytes of its step, its data and its checkpoints."""

    parameters: int
    step: int
    data: int
    kept: int
    disk: int


def token_shape(data: BrainDataModule) -> tuple[int, int]:
    """The number and the width of an image's tokens. An unknown backbone sees one image."""
    if (name := data.backbone.removeprefix("blur:")) not in OUTPUTS:
        images, first = data.selection.layout.images, data.image_names[:1]
        content, backbone = digest(images.identities(first)), find_backbone(data.backbone)
        sample, _ = cached_features(
            backbone,
            data.layer,
            data.grid,
            images,
            first,
            content,
            torch.device("cpu"),
            data.tokens,
        )
        return sample.shape[1], sample.shape[2]
    summary, side, width = OUTPUTS[name]
    features = Features(
        torch.empty(1, 1) if summary else None, torch.empty(1, 1, side, side)
    )
    tokens = (
        len(set(data.tokens)) if data.tokens else pool_tokens(features, data.grid).shape[1]
    )
    return tokens, width * _layers(data) * (1 if name == data.backbone else len(KERNELS))


def _layers(data: BrainDataModule) -> int:
    return find_backbone(data.backbone).count_layers(data.layer)


def _need(job: Job, caches: dict[str, int]) -> Need | None:
    """Also note the sizes of the job's cache entries, each under what decides it."""
    parsed = first_fold(experiment(job.options), job.options)
    data, selection = parsed.data, parsed.data.selection
    tokens, width = token_shape(data)
    held = 0
    for subject in selection.tables:
        counts = selection.counts(subject)
        rows = counts["train_images" if data.average else "train_trials"]
        rows += counts["val_images"] + counts["test_images"]
        key = digest([selection.fingerprint(subject), asdict(data.recipe)])
        caches[key] = 4 * rows * math.prod(data.recipe.shape)
        held += caches[key]
    if not data.labels:
        key = digest([data.backbone, data.layer, data.grid, data.tokens, selection.content])
        caches[key] = 2 * len(data.image_names) * tokens * width
        held += caches[key]
    subjects = tuple(selection.tables)
    if job.base:
        subjects = (*experiment(job.base.options).data.selection.tables, *subjects)
    labels = tuple(data.label_table.names) if data.labels else ()
    shapes = Shapes(
        subjects,
        data.recipe.shape,
        tokens,
        width,
        selection.held_out,
        labels,
        _layers(data),
    )
    precision = parsed.config.trainer.precision or (
        "32-true" if job.on_cpu else "bf16-mixed"
    )
    found = estimate(
        parsed.new_task(), shapes, data.batch_size // job.devices, str(precision)
    )
    if found is None:
        return None
    copies = data.fold_count * (2 if parsed.config.refit else 1)
    kept = {"all": found.disk, "best": found.weights, "none": 0}[job.keep]
    peak = copies * found.disk + 2 * found.last
    return Need(found.parameters, found.step, held, copies * kept, peak)


def show_needs(jobs: Sequence[Job]) -> None:
    """Print each run's state and needs, and their sum."""
    caches: dict[str, int] = {}
    with unspoken():
        alike = {job.unseeded: job for job in jobs}
        needs = {name: _need(job, caches) for name, job in alike.items()}
    line = "{:8}  {:>13}  {:>9}  {:>9}  {:>9}  {}".format
    terminal.say(line("", "parameters", "GPU: step", "GPU: data", "disk", "run"))
    for job in jobs:
        state = "started" if job.run.identity.exists() else "new"
        need = needs[job.unseeded]
        cells = [f"{need.parameters:,}", *map(size, need[1:4])] if need else ["?"] * 4
        terminal.say(line("finished" if job.finished else state, *cells, job.name))
    left = [needs[job.unseeded] or Need(0, 0, 0, 0, 0) for job in jobs if not job.finished]
    disk = sum(n.kept for n in left) + max((n.disk - n.kept for n in left), default=0)
    terminal.say(
        f"\n{len(left):,} of {len(jobs):,} runs are to be made. They need about "
        f"{size(disk)} of disk in {jobs[0].study}; --keep lowers that.\n"
        f"The caches in {cache_root()} take about {size(sum(caches.values()))} in all.\n"
        f"A step needs up to {size(max((n.step for n in left), default=0))} on each GPU. "
        "Data that does not fit beside that is streamed."
    )
