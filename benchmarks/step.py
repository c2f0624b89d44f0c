"""A training step and a validation inside `hypbrena fit`, beside the model as printed.

Ours is the preset with its defaults for the device, compiled on a GPU as a long run is, and
timed inside the trainer with batches and optimizers. The baseline is `tests/reference` in
float32 with stock AdamW, in a bare loop on ready batches, from the same weights.
"""

import math
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, ClassVar, NamedTuple
from unittest.mock import patch

import numpy as np
import torch
from lightning import Callback, Trainer
from torch import Tensor

from benchmarks.by_hand import brena as by_hand
from benchmarks.data import Plain
from benchmarks.timing import DEVICE, GPU, Timing, clocked, now, timed, verdict
from data_modules import Batch
from data_modules.cache import cache_root
from hypbrena.cli import main
from tests.reference import brena, hypbrain

ROUNDS = 5 if GPU else 3
WARM_UP = 10 if GPU else 1

Weights = dict[str, Tensor]


class Case(NamedTuple):
    """A preset with its data, what it computes as printed, and the ratio aimed at."""

    preset: str
    data: Plain
    batch: int
    loss: Callable[[Weights, Batch], dict[str, Tensor]]
    validate: Callable[[Weights, Batch], object]
    steps_a_round: int = 1
    target: float | None = None
    options: tuple[str, ...] = ()
    compiled: bool = GPU


def _validate_hypbrain(weights: Weights, batch: Batch) -> object:
    parts = zip(*(part.split(32) for part in batch), strict=True)
    return [float(sum(HYPBRAIN.loss(weights, Batch(*each)).values())) for each in parts]


def _validate_brena(weights: Weights, batch: Batch) -> object:
    return by_hand.validate(weights, batch.responses, batch.targets, batch.weights)


HYPBRAIN = Case(
    "hypbrain",
    Plain((18_000,), 256, 900 if GPU else 8, 2, subjects=4, tokens=(576, 1024)),
    32,
    partial(hypbrain.loss_terms, heads=8),
    _validate_hypbrain,
    *((100, None) if GPU else (1, 4)),
)
BRENA = Case(
    "brena",
    Plain((17, 250), 8192 if GPU else 4096, 1654, tokens=(16, 768)),
    1024,
    partial(brena.loss_terms, k=7),
    _validate_brena,
    20 if GPU else 1,
)
BRENAS = [BRENA, BRENA._replace(compiled=False)] if GPU else [BRENA]
"""A run of the preset itself is too short to be compiled."""

_H100_MILLISECONDS = {"hypbrain": 2.5, "brena": 2.0}


class Stopwatch(Callback):
    """Notes the time after each round of steps, and how long each validation takes."""

    marks: ClassVar[list[float]] = []
    validations: ClassVar[list[float]] = []
    every = 1

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        done = trainer.global_step - WARM_UP
        if done >= 0 and done % self.every == 0:
            self.marks.append(now())

    def on_validation_start(self, *_: Any) -> None:
        self.start = now()

    def on_validation_end(self, *_: Any) -> None:
        self.validations.append(now() - self.start)


def _fit(case: Case, scratch: Path, streams: bool | None = None) -> tuple[float, ...]:
    """A step's and a validation's seconds, and the most GPU memory in GB."""
    steps = WARM_UP + ROUNDS * case.steps_a_round
    repeats = math.ceil(steps * case.batch / case.data.subjects / case.data.train)
    options = [
        f"--config={case.preset}",
        *case.data._replace(repeats=repeats).write(scratch / "data"),
        f"--data.batch_size={case.batch}",
        f"--out={scratch / 'run'}",
        "--test=false",
        # The first validation on a GPU includes setting up its kernels.
        f"--trainer.max_epochs={1 + GPU}",
        f"--trainer.limit_train_batches={steps}",
        f"--trainer.callbacks={__name__}.Stopwatch",
        f"--model.compiled={str(case.compiled).lower()}",
        *case.options,
    ]
    Stopwatch.marks.clear()
    Stopwatch.every = case.steps_a_round
    if streams is None:
        main(["fit", *options])
    else:
        main(["prepare", *options])
        for path in cache_root().glob("features/*/tokens.npy"):
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        with patch("data_modules.brain.must_stream", return_value=streams):
            main(["fit", *options])
    step = median(np.diff(Stopwatch.marks[: ROUNDS + 1])) / case.steps_a_round
    return step, Stopwatch.validations[-1], torch.cuda.max_memory_reserved() / 1e9


def _random_batch(data: Plain, size: int) -> Batch:
    assert data.tokens
    with torch.device(by_hand.DEVICE):
        rows, weights = torch.arange(size), torch.randn(size, data.tokens[0]).softmax(1)
        responses, tokens = (
            torch.randn(size, *data.response),
            torch.randn(size, *data.tokens),
        )
        subject = rows * data.subjects // size
        return Batch(responses, subject, rows, tokens, weights, torch.zeros(size, 0))


def _printed(case: Case, run: Path) -> tuple[float, float]:
    """A step's and a validation's seconds as printed."""
    weights, batch = by_hand.load_weights(run), _random_batch(case.data, case.batch)
    optimizer = torch.optim.AdamW(weights.values(), 1e-4)

    def step() -> None:
        optimizer.zero_grad()
        torch.stack([*case.loss(weights, batch).values()]).sum().backward()
        optimizer.step()

    _, *steps = (clocked(step).seconds for _ in range(1 + (20 if GPU else ROUNDS)))
    rows = _random_batch(case.data, case.data.val * case.data.subjects)
    with torch.no_grad():
        validations = [clocked(case.validate, weights, rows) for _ in range(1 + GPU)]
    return median(steps), validations[-1].seconds


def measure(case: Case, scratch: Path) -> Iterator[Timing]:
    """A step, and a validation with its scores."""
    step, validation, _ = timed(_fit, case, scratch).result
    printed_step, printed_validation = timed(_printed, case, scratch / "run").result
    limit = _H100_MILLISECONDS[case.preset]
    note = f"An H100's limit of {limit} ms is {verdict(1000 * step <= limit)}." * GPU
    manner = ", compiled" * case.compiled
    name = f"{case.preset} step{manner}"
    yield Timing(name, DEVICE, step, printed_step, "as printed", case.target, note)
    name = f"{case.preset} validation, {case.data.val * case.data.subjects:,} responses"
    yield Timing(name, DEVICE, validation, printed_validation, "as printed")


# On a CPU the model is narrow, so that a slow disk could not hide behind it.
STREAMED = HYPBRAIN._replace(data=HYPBRAIN.data._replace(train=4240, val=2))
if not GPU:
    STREAMED = STREAMED._replace(
        data=STREAMED.data._replace(subjects=1, response=(99,)),
        steps_a_round=27,
        options=(
            "--config=hypbrain-mlp",
            "--model.encoder.width=8",
            "--model.encoder.hidden=8",
        ),
    )


def streaming(case: Case, scratch: Path) -> Iterator[Timing]:
    """Steps on features that are read from the disk, none being in memory at the start."""
    tenth = case._replace(data=case.data._replace(train=case.data.train // 10))
    small = timed(_fit, tenth, scratch / "small", True)
    large = timed(_fit, case, scratch / "large", True)
    name, (ours, _, peak) = f"streamed step, {case.data.train:,} images", large.result
    note = f"Peak memory {large.memory:.2f} GB, against {small.memory:.2f}."
    yield Timing(name, DEVICE, ours, small.result[0], "a tenth of the images", 0.8, note)
    if GPU:
        held = timed(_fit, case, scratch / "held", False).result[0]
        note = f"GPU memory {peak:.1f} GB (limit 24)."
        yield Timing(name, DEVICE, ours, held, "all data on the GPU", 0.5, note)
