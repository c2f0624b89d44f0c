"""Steps through `fit` on a feature cache that is read from the disk.

Tokens have Janus-Pro's shape, 1.2 MB an image, and none is in memory at the start. Each
fit runs in a fresh process.
"""

from pathlib import Path
from unittest.mock import patch

import torch

from benchmarks.step import HYPBRAIN, Case, Stopwatch, time_fit
from benchmarks.timing import DEVICE, GPU, Timing, fresh
from hypbrena.cli import terminal

SMALL, LARGE = 424, 4240
"""The images in 0.5 and in 5 GB."""

# On a CPU the model is narrow, so that a slow disk could not hide behind it.
CASE = HYPBRAIN if GPU else HYPBRAIN._replace(subjects=1, response=(99,), steps_a_round=27)
NARROW = ["--config=hypbrain-mlp", "--model.encoder.width=8", "--model.encoder.hidden=8"]
OPTIONS = [] if GPU else NARROW


def _fit(case: Case, scratch: Path, streams: bool) -> tuple[float, float, float]:
    """A step's seconds, and the most anonymous and GPU memory in GB."""
    terminal.calm()
    terminal.mute()
    with patch("data_modules.brain.must_stream", return_value=streams):
        seconds = time_fit(case, scratch, *OPTIONS)
    return seconds, max(Stopwatch.memory), torch.cuda.max_memory_reserved() / 1e9


def by_size(scratch: Path) -> Timing:
    """A step should cost no more time or memory with a cache ten times as large."""
    (small, less, _), (large, more, _) = (
        fresh(_fit, CASE._replace(images=images), scratch / str(images), True)
        for images in (SMALL, LARGE)
    )
    note = f"Anonymous memory: {more:.2f} GB, against {less:.2f}."
    return Timing("step on a 5 GB cache", DEVICE, large, small, "on 0.5 GB", 0.8, note)


def beside_the_device(scratch: Path) -> Timing:
    """The paper's largest configuration, streamed and with its data on the GPU."""
    (ours, _, peak), (held, _, _) = (
        fresh(_fit, CASE._replace(images=LARGE), scratch / str(streams), streams)
        for streams in (True, False)
    )
    note = f"GPU memory: {peak:.1f} GB (limit 24)."
    return Timing("streamed step", DEVICE, ours, held, "data on the device", 0.5, note)
