"""What the benchmarks share."""

import multiprocessing
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple, TypeVar

import torch

T = TypeVar("T")

GPU = torch.cuda.is_available()
CPU_NAME = f"CPU, {torch.get_num_threads()} threads"
DEVICE = torch.cuda.get_device_name() if GPU else CPU_NAME


class Timing(NamedTuple):
    """Our seconds beside a baseline's from the same run, and the ratio aimed at."""

    name: str
    device: str
    ours_s: float
    baseline_s: float
    baseline: str
    target: float | None
    note: str = ""

    def __str__(self) -> str:
        ratio = self.baseline_s / self.ours_s
        verdict = "met" if ratio >= (self.target or 0) else "missed"
        aim = f" (target {self.target}: {verdict})" if self.target else ""
        return (
            f"{self.name} on {self.device}: {self.ours_s:.4g} s; {self.baseline}: "
            f"{self.baseline_s:.4g} s; {ratio:.1f} times faster{aim}. {self.note}"
        )


def now() -> float:
    """The time once the device has done all that it was given."""
    if GPU:
        torch.cuda.synchronize()
    return time.perf_counter()


def memory(field: str) -> float:
    """One of Linux's figures for this process in GB, such as VmHWM or RssAnon."""
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(found[1]) * 1024 / 1e9 if found else float("nan")


def fresh(function: Callable[..., T], *arguments: object) -> T:
    """The function's result in a process of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _with_peak(function: Callable[[Path], None], root: Path) -> tuple[float, float]:
    start = time.perf_counter()
    function(root)
    return time.perf_counter() - start, memory("VmHWM")


def in_a_process(function: Callable[[Path], None], root: Path) -> tuple[float, float]:
    """The seconds that it takes in a fresh process, and its peak memory in GB."""
    return fresh(_with_peak, function, root)
