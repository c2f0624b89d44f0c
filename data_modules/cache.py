"""Derived files, kept under `HYPBRENA_CACHE` by a digest of all that went into them."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import platformdirs
from filelock import FileLock

from data_modules.files import atomic, file_crc, write_json

FORMAT = 1

_ABOUT = "about.json"
_DAMAGED = (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError)
"""What reading a damaged entry raises."""


def cache_root() -> Path:
    """The cache's folder."""
    root = os.environ.get("HYPBRENA_CACHE") or platformdirs.user_cache_dir("hypbrena")
    return Path(root).expanduser()


def digest(content: object) -> str:
    """The SHA-256 of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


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
                crcs = {name: file_crc(draft / name) for name in sizes}
                write_json(draft / _ABOUT, about | {"sizes": sizes, "crcs": crcs})
    return entry


def entries(kind: str, shared: Mapping[str, object]) -> Iterator[Path]:
    """The whole entries that this user may read, and whose keys include `shared`."""
    for entry in sorted((cache_root() / kind).glob("[!.]*/")):
        with suppress(PermissionError, *_DAMAGED):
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
        if any(file_crc(entry / name) != crcs[name] for name in touched):
            return False
    except _DAMAGED:
        return False
    if touched:
        with suppress(OSError):  # The cache may be another user's.
            os.utime(entry / _ABOUT)
    return True
