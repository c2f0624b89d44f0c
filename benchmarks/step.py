"""One training step through `hypbrena fit`, beside the model as printed.

Both run at the paper's size on random inputs. Ours is the preset with its defaults for the
device, compiled on a GPU as a long run is, and timed inside the trainer with batches and
optimizers. The baseline is `tests/reference` in float32 with stock AdamW, in a bare loop
on one ready batch.
"""

import os
import statistics
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from lightning import Callback, Trainer
from PIL import Image
from torch import Tensor

from benchmarks.timing import DEVICE, GPU, Timing, memory, now
from data_modules import Batch, BrainDataModule
from data_modules.batches import Targets
from data_modules.files import write_rows
from data_modules.streaming import mapped
from hypbrena.cli.configs import arrange
from hypbrena.cli.fit import fit
from hypbrena.runs.checkpoints import read_checkpoint
from tests.reference import brena, hypbrain

ROUNDS = 5
OTHER_IMAGES = 8


class Case(NamedTuple):
    """A preset, the paper's sizes for it, its printed loss and the ratio aimed at."""

    preset: str
    subjects: int
    response: tuple[int, ...]
    tokens: tuple[int, int]
    batch: int
    printed: Callable[[dict[str, Tensor], Batch], dict[str, Tensor]]
    target: float | None
    steps_a_round: int
    images: int


HYPBRAIN = Case(
    "hypbrain",
    subjects=4,
    response=(18_000,),
    tokens=(576, 1024),
    batch=32,
    printed=partial(hypbrain.loss_terms, heads=8),
    target=12 if GPU else 2.5,
    steps_a_round=100 if GPU else 1,
    images=256,
)
BRENA = Case(
    "brena",
    subjects=1,
    response=(17, 250),
    tokens=(16, 768),
    batch=1024,
    printed=partial(brena.loss_terms, k=7),
    target=5 if GPU else None,
    steps_a_round=20 if GPU else 1,
    images=8192,
)

WARM_UP = 10 if GPU else 2


class Stopwatch(Callback):
    """Notes the time and the anonymous memory after each round of steps."""

    marks: ClassVar[list[float]] = []
    memory: ClassVar[list[float]] = []
    every = 1

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        done = trainer.global_step - WARM_UP
        if done >= 0 and done % self.every == 0:
            self.marks.append(now())
            self.memory.append(memory("RssAnon"))


def _random_targets(images: int, case: Case) -> Targets:
    weights = torch.randn(images, case.tokens[0]).softmax(1)
    return Targets(torch.randn(images, *case.tokens), weights, torch.zeros(images, 0))


def _write_data(root: Path, case: Case) -> None:
    """Random responses in the plain layout, enough for all rounds in one epoch."""
    random, images = np.random.default_rng(0), case.images
    (root / "images").mkdir(parents=True)
    for i in range(images + 2 * OTHER_IMAGES):
        pixels = random.integers(0, 256, (4, 4, 3), np.uint8)
        Image.fromarray(pixels).save(root / "images" / f"{i}.png")
    trials = (WARM_UP + ROUNDS * case.steps_a_round) * case.batch // case.subjects
    rows = [f"{i % images}.png,train" for i in range(trials)]
    rows += [f"{images + i}.png,{('val', 'test')[i % 2]}" for i in range(2 * OTHER_IMAGES)]
    for subject in range(1, case.subjects + 1):
        (folder := root / f"sub-{subject:02d}").mkdir()
        (folder / "trials.csv").write_text("\n".join(["image,split", *rows]))
        responses = random.random((len(rows), *case.response), np.float32)
        np.save(folder / "responses.npy", responses)


def _random_cache(path: Path, images: int, case: Case) -> Tensor:
    """Tokens in a file, of which the system has nothing in memory."""
    chunks = (torch.randn(1, *case.tokens).half().numpy() for _ in range(images))
    write_rows(path, images, chunks)
    with path.open("rb") as file:
        os.fsync(file)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return mapped(path)


def time_fit(case: Case, scratch: Path, *options: str) -> float:
    """The median seconds of a step through `fit`."""

    class RandomTargets(BrainDataModule):
        """Image tokens of the paper's shape, without its backbone."""

        @cached_property
        def targets(self) -> Targets:
            images = len(self.image_names)
            _, *rest = _random_targets(images, case._replace(tokens=(case.tokens[0], 0)))
            return Targets(_random_cache(scratch / "tokens.npy", images, case), *rest)

    _write_data(scratch / "data", case)
    Stopwatch.marks.clear()
    Stopwatch.every = case.steps_a_round
    arguments = [
        f"--config={case.preset}",
        f"--data.root={scratch / 'data'}",
        f"--out={scratch / 'run'}",
        "--test=false",
        "--trainer.max_epochs=1",
        f"--trainer.callbacks={__name__}.Stopwatch",
        f"--model.compiled={str(GPU).lower()}",
        *options,
    ]
    fit(arrange(arguments), RandomTargets)
    return float(np.median(np.diff(Stopwatch.marks))) / case.steps_a_round


def _time_printed(case: Case, weights: dict[str, Tensor]) -> float:
    """The median seconds of an optimizer step as printed, from the same weights."""
    device = "cuda" if GPU else "cpu"
    parameters = {
        name: value.to(device, torch.float32, copy=True).requires_grad_()
        for name, value in weights.items()
    }
    optimizer = torch.optim.AdamW(parameters.values(), 1e-4)
    rows, responses = torch.arange(case.batch), torch.randn(case.batch, *case.response)
    subject = rows * case.subjects // case.batch
    parts = _random_targets(case.batch, case).batch(responses, subject, rows)
    batch, seconds = Batch(*(part.to(device) for part in parts)), []
    for _ in range(1 + (4 * ROUNDS if GPU else ROUNDS)):
        start = now()
        optimizer.zero_grad()
        torch.stack([*case.printed(parameters, batch).values()]).sum().backward()
        optimizer.step()
        seconds.append(now() - start)
    return statistics.median(seconds[1:])


def measure(case: Case, scratch: Path) -> Timing:
    """Time both, with files under `scratch`."""
    ours = time_fit(case, scratch)
    weights = read_checkpoint(scratch / "run/checkpoints/best.ckpt")["state_dict"]
    baseline = _time_printed(case, weights)
    return Timing(f"{case.preset} step", DEVICE, ours, baseline, "as printed", case.target)
