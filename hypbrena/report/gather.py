"""Taking a report's evidence from an evaluated model and its data.

What is taken follows from what they offer, and never from the encoder's class.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch

from data_modules import BrainDataModule
from data_modules.backbones import find_backbone
from data_modules.batches import Batch
from data_modules.cache import cached
from data_modules.errors import InputError
from hypbrena.geometry import Lorentz
from hypbrena.report import evidence as stored
from hypbrena.report.evidence import Evidence, Examples, Geometry, Places, Relevance
from hypbrena.report.faults import surviving
from hypbrena.report.relevance import contributions, embeddings, windows
from hypbrena.tasks import Task

# These bound the time and the memory, whatever the size of the data.
RADII, POINTS = 1000, 200
"""The pairs in the radius histogram, and in CO-SNE."""
RESPONSES, SUB_FEATURES = 256, 17
"""A subject's responses in the contributions, and the sub-features told apart."""
PLACED = 4
"""The images whose sub-features are shown."""


def gather(
    folder: Path, outcome: Mapping[str, Any], task: Task, data: BrainDataModule
) -> None:
    """Write `report.npz` and `stimuli.npz`. A part that fails is left out, with a note."""
    for name in (stored.EVIDENCE, stored.STIMULI):
        (folder / name).unlink(missing_ok=True)
    witness, parts = _Witness(outcome, task, data), {}
    with _evaluating(task):
        for name in ("examples", "geometry", "relevance", "places"):
            with surviving(f"The report's {name} could not be computed"):
                parts[name] = getattr(witness, name)()
    evidence = Evidence("test" if "mean" in outcome else "validation", **parts)
    stored.write_evidence(folder, evidence, data.simulated)

    names = [*evidence.places.images] if evidence.places else []
    if examples := evidence.examples:
        names += [*examples.shown.flat, *examples.found.flat]
    images, thumbnails = data.selection.layout.images, {}
    for name in dict.fromkeys(map(str, names)):
        with suppress(InputError):
            thumbnails[name] = stored.thumbnail(images.load(name))
    if thumbnails:
        stored.write_stimuli(folder, thumbnails)


@contextmanager
def _evaluating(task: Task) -> Iterator[None]:
    """Lightning has moved the task off its device, and put it back in training mode."""
    device, training = task.device, task.training
    task.to(task.trainer.strategy.root_device).eval()
    try:
        yield
    finally:
        task.to(device).train(training)


class _Witness:
    """One method for each part of the evidence, which gives None if it does not apply."""

    def __init__(
        self, outcome: Mapping[str, Any], task: Task, data: BrainDataModule
    ) -> None:
        self.task, self.data, self.found = task, data, outcome["data"]
        self.source = data.source("test" if "mean" in outcome else "val")
        self.has_local_scores = "without_local" in outcome["validation"]
        self.subjects = [
            s for s in task.evaluation.scores if s not in self.found["inherited"]
        ]

    def _sample(self, subject: str, most: int) -> torch.Tensor:
        """A seeded sample of the subject's rows."""
        random = np.random.default_rng(self.task.shapes.subjects.index(subject))
        count = len(self.task.evaluation.images[subject])
        return torch.as_tensor(random.permutation(count)[:most])

    def _batches(self, subject: str, most: int) -> Iterator[Batch]:
        index = self.task.shapes.subjects.index(subject)
        responses, images = self.source.subjects[index]
        for rows in self._sample(subject, most).split(self.data.batch_size):
            batch = self.source.targets.batch(
                responses[rows], torch.full_like(images[rows], index), images[rows]
            )
            yield Batch._make(x.to(self.task.device) for x in batch)

    def _heaviest(self, most: int) -> tuple[list[int], np.ndarray]:
        """The heaviest tokens on average: their places, and the backbone's numbers."""
        weights = self.data.targets.weights.mean(0)
        places = sorted(weights.argsort(descending=True, stable=True)[:most].tolist())
        numbers = sorted(set(self.data.tokens or range(len(weights))))
        return places, np.array(numbers)[places]

    def _names(self) -> list[str]:
        """The first subject's gallery."""
        gallery = self.task.evaluation.images[self.subjects[0]].tolist()
        return [self.data.image_names[i] for i in gallery]

    def examples(self) -> Examples | None:
        if self.task.shapes.labels:
            return None
        scores = self.task.evaluation.scores[self.subjects[0]].numpy(force=True)
        return stored.choose_examples(self.subjects[0], scores, self._names())

    def geometry(self) -> Geometry | None:
        space = getattr(self.task, "space", None)
        if (
            not isinstance(space, Lorentz)
            or self.task.shapes.labels
            or not self.task.embedded
        ):
            return None
        share = math.ceil(RADII / len(self.subjects))
        pairs, ids = [], []
        for subject in self.subjects:
            brain, image, shown, _ = self.task.embedded[subject]
            if brain.shape != image.shape:
                return None
            rows = self._sample(subject, share)
            pairs.append(torch.stack([image[rows], brain[rows]]).float().numpy(force=True))
            ids += shown[rows].tolist()
        c = space.curvature().item()
        points = math.sqrt(c) * np.concatenate(pairs, 1)
        # One response for each image, from any of the subjects.
        shuffled = np.random.default_rng(0).permutation(len(ids))
        firsts = np.sort(np.unique(np.array(ids)[shuffled], return_index=True)[1])
        radii = np.arcsinh(np.linalg.norm(points, axis=-1))
        return Geometry(c, radii, points[:, shuffled[firsts[:POINTS]]])

    def _axes(self, channels: int, samples: int) -> tuple[list[str], np.ndarray | None]:
        """The channels' names, or else numbers, and the samples' times, if known."""
        if "channels" in self.found:
            span = self.found["times"]
            return self.found["channels"], np.linspace(span["first"], span["last"], samples)
        axes = self.data.selection.layout.axes(self.subjects[0])
        if axes and (len(axes.channels), len(axes.times)) == (channels, samples):
            return axes.channels, np.array(axes.times)
        return [str(i) for i in range(channels)], None

    def relevance(self) -> Relevance | None:
        shapes = self.task.shapes
        if len(shapes.response) != 2 or shapes.response[1] < 2:
            return None
        brain, image = embeddings(self.task, list(self._batches(self.subjects[0], 2)))
        if brain.shape != image.shape:
            return None
        by_token = brain.ndim == 3 and brain.shape[1] == shapes.tokens > 1
        places, numbers = self._heaviest(SUB_FEATURES if by_token else 0)
        channels, times = self._axes(*shapes.response)
        starts, edges = windows(times, shapes.response[1])
        values = []
        for subject in self.subjects:
            own = contributions(self.task, list(self._batches(subject, RESPONSES)), places)
            values.append(np.add.reduceat(own.numpy(force=True), starts, axis=1))
        unit = "samples" if times is None else "ms"
        subjects, names = np.array(self.subjects), np.array(channels)
        whole, parts = np.split(np.stack(values), [1], axis=-1)
        return Relevance(subjects, names, edges, unit, numbers, whole[..., 0], parts)

    def places(self) -> Places | None:
        if not self.has_local_scores or self.data.grid == 0:
            return None
        gallery, tokens = self._names(), self.task.shapes.tokens
        names = gallery[:: math.ceil(len(gallery) / PLACED)]
        weights = self.data.targets.weights[[self.data.image_names.index(n) for n in names]]
        backbone = find_backbone(str(self.data.backbone))
        if backbone.resamples:
            places, numbers = self._heaviest(16)
            attention = _attention(self.data, names, self.task.device)[:, numbers]
            return Places(np.array(names), numbers, weights[:, places].numpy(), attention)
        side = math.isqrt(tokens)
        unplaced = self.data.tokens or not backbone.on_a_grid
        if unplaced or side < 2 or tokens - side**2 > 1:
            return None
        return Places(np.array(names), np.arange(tokens), weights.numpy(), np.empty(0))


def _attention(data: BrainDataModule, names: list[str], device: torch.device) -> np.ndarray:
    """A resampler's attention over the patches, cached so that a study loads it once."""
    backbone, images = find_backbone(str(data.backbone)), data.selection.layout.images

    def build(folder: Path) -> None:
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            network = backbone.load(device)
            assert network.looks is not None
            inputs = torch.stack([network.transform(images.load(name)) for name in names])
            attention = network.looks(inputs.to(device))
        np.save(folder / "attention.npy", attention.float().numpy(force=True))

    key = {"backbone": backbone.identity(), "images": images.identities(names)}
    return np.load(cached("attention", key, build) / "attention.npy")
