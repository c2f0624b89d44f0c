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
from typing import TypeVar

import platformdirs
from filelock import FileLock
from isal import isal_zlib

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
_ABOUT = "about.json"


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
    share = 1 + len(parts) // _READERS

    def some(start: int) -> str:
        return " ".join(map(read, parts[start : start + share]))

    def every() -> str:
        with ThreadPoolExecutor(_READERS) as pool:
            spread = pool.map if len(parts) > 1 else map
            return " ".join(spread(some, range(0, len(parts), share)))

    states = list(map(_state, paths)) if len(parts) >= _MANY else []
    if not states or max(s[-1] for s in states) > 1e9 * (time.time() - _SETTLED):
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
    changed file is built again.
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
                crcs = {name: _crc(draft / name) for name in sizes}
                write_json(draft / _ABOUT, about | {"sizes": sizes, "crcs": crcs})
    return entry


def entries(kind: str, shared: Mapping[str, object]) -> Iterator[Path]:
    """The whole entries that this user may read, and whose keys include `shared`."""
    for entry in sorted((cache_root() / kind).glob("[!.]*/")):
        with suppress(OSError, ValueError):
            about = json.loads((entry / _ABOUT).read_bytes())
            alike = digest({name: about["key"].get(name) for name in shared}) == digest(
                shared
            )
            if alike and about["format"] == FORMAT and _whole(entry):
                yield entry


def _whole(entry: Path) -> bool:
    """Whether no file differs. Only those dated after the last check are read."""
    try:
        about, checked = json.loads((entry / _ABOUT).read_bytes()), (entry / _ABOUT).stat()
        stats = {name: (entry / name).stat() for name in about["sizes"]}
        if any(stats[name].st_size != size for name, size in about["sizes"].items()):
            return False
        crcs = about.get("crcs", {})
        touched = [name for name in crcs if stats[name].st_mtime_ns >= checked.st_mtime_ns]
        if any(_crc(entry / name) != crcs[name] for name in touched):
            return False
    except (FileNotFoundError, ValueError):
        return False
    if touched:
        with suppress(OSError):  # The cache may be another user's.
            os.utime(entry / _ABOUT)
    return True


def _crc(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while block := file.read(2**18):
            crc = isal_zlib.crc32(block, crc)
    return crc
