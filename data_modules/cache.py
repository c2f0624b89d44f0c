"""Derived files, kept under `HYPBRENA_CACHE` by a digest of all that went into them."""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import platformdirs
from filelock import FileLock

from data_modules.files import atomic, write_json

T = TypeVar("T")

FORMAT = 1

_LARGE = 32 * 2**20
"""From this many bytes on, a file's digest is remembered."""

_MANY = 500
"""From this many files on, their digests are remembered together."""

_SETTLED = 2
"""The seconds after which even a coarse file system dates a further change differently."""

_READERS = 8


def cache_root() -> Path:
    """The cache's folder."""
    root = os.environ.get("HYPBRENA_CACHE") or platformdirs.user_cache_dir("hypbrena")
    return Path(root).expanduser()


def digest(content: object) -> str:
    """The SHA-256 of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path) -> str:
    """The SHA-256 of a file. A large file is read again only if it was touched."""

    def read() -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    size, *_ = state = _state(path)
    if size < _LARGE:
        return read()
    key = {"path": str(path.resolve()), "state": state}
    entry = cached("digests", key, lambda new: (new / "sha256").write_text(read()))
    return (entry / "sha256").read_text()


def file_digests(paths: Sequence[Path]) -> list[str]:
    """`file_digest` of each. Many files are read again only if one of them was touched."""
    return part_digests(paths, paths, file_digest)


def part_digests(
    parts: Sequence[T], paths: Sequence[Path], read: Callable[[T], str]
) -> list[str]:
    """The same for `parts` of the files `paths`, which differ in their `repr`."""

    def some(start: int) -> list[str]:
        return list(map(read, parts[start : start + _MANY]))

    def every() -> str:
        with ThreadPoolExecutor(_READERS) as pool:
            return " ".join(map(" ".join, pool.map(some, range(0, len(parts), _MANY))))

    if len(parts) < _MANY:
        return some(0)
    states = list(map(_state, paths))
    if max(changed for *_, changed in states) > 1e9 * (time.time() - _SETTLED):
        return every().split()
    key = {"parts": digest([list(map(repr, parts)), states])}
    entry = cached("digests", key, lambda new: (new / "sha256").write_text(every()))
    return (entry / "sha256").read_text().split()


def _state(path: Path) -> tuple[int, int, int, int]:
    stat = path.stat()
    return stat.st_size, stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns


def cached(kind: str, key: Mapping[str, object], build: Callable[[Path], object]) -> Path:
    """The folder that holds the files for `key`, which `build` fills the first time.

    Processes that share the cache build an entry once. An entry with a missing or
    truncated file is built again.
    """
    about = {"format": FORMAT, "key": key}
    entry = cache_root() / kind / digest(about)[:32]
    if _whole(entry):
        return entry
    entry.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(entry.with_suffix(".lock")):
        if not _whole(entry):
            shutil.rmtree(entry, ignore_errors=True)
            with atomic(entry) as draft:
                draft.mkdir()
                build(draft)
                sizes = {file.name: file.stat().st_size for file in draft.iterdir()}
                write_json(draft / "about.json", about | {"sizes": sizes})
    return entry


def entries(kind: str) -> Iterator[tuple[Path, dict[str, Any]]]:
    """The whole entries of a kind that this user may read, each with its key."""
    for entry in sorted((cache_root() / kind).glob("[!.]*/")):
        with suppress(PermissionError):
            if (about := _whole(entry)) and about["format"] == FORMAT:
                yield entry, about["key"]


def _whole(entry: Path) -> dict[str, Any] | None:
    """What the entry says of itself, if all its files are there."""
    try:
        about = json.loads((entry / "about.json").read_bytes())
        whole = all(
            (entry / name).stat().st_size == n for name, n in about["sizes"].items()
        )
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    return about if whole else None
