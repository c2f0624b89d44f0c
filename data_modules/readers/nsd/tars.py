"""WebDataset samples, in a tar or unpacked into a folder. Tars are read in place."""

import io
import json
import re
import tarfile
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from data_modules.digests import remembered
from data_modules.errors import AGAIN, InputError, listed, reading
from data_modules.images import Stored


def shards(folder: Path, prefix: str = "") -> list[Path]:
    """The tars `<prefix>0.tar` and so on up to the last one there, gaps included."""
    names = (re.fullmatch(rf"{prefix}(\d{{1,3}})\.tar", p.name) for p in folder.glob("*"))
    last = max((int(match[1]) for match in names if match), default=0)
    return [folder / f"{prefix}{n}.tar" for n in range(last + 1)]


def _members(path: Path) -> Iterable[Stored]:
    if path.is_dir():
        return map(Stored, sorted(path.iterdir()))
    with reading(path, "a tar archive", AGAIN), path.open("rb") as file:
        with tarfile.open(fileobj=file, mode="r:") as archive:
            members = [m for m in archive if m.isfile()]
            file.seek(archive.offset)
        # `tarfile` takes a file that stops between members for a whole one.
        if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise ValueError("it is cut short")
    return [Stored(path, m.name, m.offset_data, m.size) for m in members]


def read_samples(path: Path, needed: tuple[str, ...]) -> list[dict[str, Stored]]:
    """Each sample's members by what follows its stem. `a|b` needs either, as `a|b`."""
    samples: dict[str, dict[str, Stored]] = defaultdict(dict)
    keys = {ending: key for key in needed for ending in key.split("|")}
    for member in _members(path):
        name = member.member.rpartition("/")[2] or member.path.name
        stem, _, ending = name.partition(".")
        if stem and ending in keys:
            samples[stem][keys[ending]] = member
    for stem, members in samples.items():
        if absent := [f"{stem}.{key}" for key in needed if key not in members]:
            raise InputError(f"{path} lacks {listed(absent)}. Download or unpack it again.")
    return list(samples.values())


def listing(path: Path, kind: str, read: Callable[[], object]) -> Any:
    """`read()` as JSON holds it. A tar is read for it again only if it was touched."""

    def text() -> str:
        return json.dumps(read(), default=str)

    about = [kind, str(path)]
    return json.loads(remembered("rows", about, [path], text) if path.is_file() else text())


def read_array(member: Stored) -> np.ndarray:
    """A `.npy` member."""
    with reading(member.path, f"NumPy data ({member.member or 'an array'})", AGAIN):
        return np.lib.format.read_array(io.BytesIO(member.read()), allow_pickle=False)
