"""What the benchmarks share."""

import time
from typing import NamedTuple

import torch

GPU = torch.cuda.is_available()
CPU_NAME = f"CPU, {torch.get_num_threads()} threads"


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
