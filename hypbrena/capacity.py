"""How much memory this process could have, at the most."""

import math
import os
from collections.abc import Iterator
from pathlib import Path


def host_memory(system: Path = Path("/")) -> float:
    """The machine's bytes, or fewer if a container or a Slurm job is limited to them."""
    if not hasattr(os, "sysconf"):
        return math.inf
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([installed, *_cgroup_limits(system)])


def _cgroup_limits(system: Path) -> Iterator[int]:
    """The limits of this process's groups and their parents, in either version."""
    for line in _text(system / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            limit = _text(system / "sys/fs/cgroup" / controllers / folder / name)
            if limit.isdigit():
                yield int(limit)


def _text(path: Path) -> str:
    return path.read_text().strip() if os.access(path, os.R_OK) else ""
