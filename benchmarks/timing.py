"""The one way to time: in a process of its own, whose memory is watched from outside."""

import multiprocessing
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, wait
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import torch

from hypbrena import terminal
from hypbrena.fitting import freeze_imports

GPU = torch.cuda.is_available()
CPU = f"CPU, {torch.get_num_threads()} threads"
DEVICE = torch.cuda.get_device_name() if GPU else CPU

_IMPORTED = [
    *("hypbrena.fitting.fit", "hypbrena.decoder", "hypbrena.report.sections"),
    *("mne.epochs", "mne.io", "sklearn.manifold", "sklearn.metrics", "timm"),
]
"""What is imported before the clock starts. Only `command` includes start-up."""


def verdict(reached: bool) -> str:
    """The word for a target."""
    return "met" if reached else "missed"


class Timing(NamedTuple):
    """Our seconds beside a baseline's from the same run, and the ratio aimed at."""

    name: str
    device: str
    ours_s: float
    baseline_s: float
    baseline: str
    target: float | None = None
    note: str = ""

    def __str__(self) -> str:
        ratio = self.baseline_s / self.ours_s
        aim = (
            f" (target {self.target}: {verdict(ratio >= self.target)})"
            if self.target
            else ""
        )
        return (
            f"{self.name} on {self.device}: {self.ours_s:.3g} s; {self.baseline}: "
            f"{self.baseline_s:.3g} s; ratio {ratio:.2f}{aim}. {self.note}"
        )


class Timed(NamedTuple):
    """A call's seconds and result, and its peak memory in GB without mapped files."""

    seconds: float
    result: Any
    memory: float = 0


def compared(
    name: str, device: str, ours: Timed, theirs: Timed, baseline: str, target: Any = None
) -> Timing:
    """Two calls side by side, with their memory."""
    note = f"Peak memory {ours.memory:.2f} GB, against {theirs.memory:.2f}."
    return Timing(name, device, ours.seconds, theirs.seconds, baseline, target, note)


def now() -> float:
    """The time once the device has done all that it was given."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def clocked(function: Callable[..., Any], *arguments: object) -> Timed:
    """Time a call in this process."""
    start = now()
    result = function(*arguments)
    return Timed(now() - start, result)


def timed(function: Callable[..., Any], *arguments: object) -> Timed:
    """Time a call in a new process that has done its imports."""
    # A forked process starts at once, but cannot be relied on to use CUDA.
    context = multiprocessing.get_context("spawn" if GPU else "forkserver")
    context.set_forkserver_preload(_IMPORTED)
    with ProcessPoolExecutor(1, context) as pool:
        status = Path(f"/proc/{pool.submit(_begin, dict(os.environ)).result()}/status")
        call, peak = pool.submit(clocked, function, *arguments), 0.0
        while wait([call], 0.02).not_done:
            if status.exists() and (
                kB := re.search(r"RssAnon:\s*(\d+)", status.read_text())
            ):
                peak = max(peak, int(kB[1]) * 1024 / 1e9)
        return call.result()._replace(memory=peak)


def _begin(environment: dict[str, str]) -> int:
    os.environ.update(environment)
    terminal.calm()
    terminal.mute()
    for name in _IMPORTED:
        import_module(name)
    freeze_imports()  # As the command line does after its imports.
    return os.getpid()


def command(module: str, *arguments: object) -> float:
    """The seconds of `python -m module`, from its start to its exit."""
    return clocked(_execute, module, list(map(str, arguments))).seconds


def _execute(module: str, arguments: list[str]) -> None:
    line = [sys.executable, "-m", module, *arguments]
    subprocess.run(line, stdout=subprocess.DEVNULL, check=True)
