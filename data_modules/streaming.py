"""Feeding a device from files that are too large to lie on it, or in memory."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from data_modules.threads import ahead

SMALL = 2**28
"""On the CPU, data of fewer bytes is read in less time than threads would cost."""

RESERVE = 4 * 2**30
"""The bytes of a GPU that are left to the model, beyond a quarter of what is free."""


def mapped(path: Path) -> Tensor:
    """A `.npy` file as a tensor that takes no memory, and must not be written to.

    The map is read-only, as Linux refuses a copy-on-write one that exceeds the memory.
    """
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return torch.from_numpy(np.load(path, mmap_mode="r"))


def must_stream(size: int, device: torch.device) -> bool:
    """Whether `size` bytes of data are better left on the disk than put on `device`."""
    if device.type != "cuda":
        return size >= SMALL
    free, _ = torch.cuda.mem_get_info(device)
    return size >= max(free / 4, 0.75 * free - RESERVE)


def prefetched[T](
    jobs: Iterable[T],
    buffers: Callable[[T], list[Tensor]],
    fill: Callable[[T, list[Tensor]], None],
    device: torch.device,
) -> Iterator[list[Tensor]]:
    """Each job's tensors on `device`, in order, read ahead of their use.

    Args:
        jobs: What to read.
        buffers: Gives a job's empty tensors, pinned for a GPU.
        fill: Reads a job into them. Threads run it, so it must not call CUDA, which
            would abort the capture of a graph.
        device: Where they are needed.
    """
    deliver = _uploader(device) if device.type == "cuda" else list

    def filled(work: tuple[T, list[Tensor]]) -> list[Tensor]:
        fill(*work)
        return work[1]

    for tensors in ahead(filled, ((job, buffers(job)) for job in jobs)):
        yield deliver(tensors)


def _uploader(device: torch.device) -> Callable[[list[Tensor]], list[Tensor]]:
    """Copies on a stream of their own, so that they overlap with the step before."""
    copying, stepping = torch.cuda.Stream(device), torch.cuda.current_stream(device)
    arrived = torch.cuda.Event()

    def upload(tensors: list[Tensor]) -> list[Tensor]:
        # The host would otherwise run an epoch ahead, and take memory for all of it.
        arrived.synchronize()
        with torch.cuda.stream(copying):
            copies = [x.to(device, non_blocking=True) for x in tensors]
        stepping.wait_stream(copying)
        arrived.record(stepping)
        for x in copies:
            x.record_stream(stepping)
        return copies

    return upload
