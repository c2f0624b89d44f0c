"""Work that runs ahead in threads, as NumPy, hashing and file access all free the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

AHEAD = 4
"""The items in the works, each in a thread, while one is in use."""


def cores() -> int:
    """How many this process may use, which under Slurm is fewer than the machine has."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def ahead[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map`, at most a few items ahead of its consumer. Errors come in order too."""
    with ThreadPoolExecutor(AHEAD) as pool:
        begun: deque[Future[R]] = deque()
        for item in items:
            begun.append(pool.submit(function, item))
            if len(begun) > AHEAD:
                yield begun.popleft().result()
        while begun:
            yield begun.popleft().result()
