"""Derived files, kept under `HYPBRENA_CACHE` by a digest of all that went into them."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

import platformdirs
from filelock import FileLock

from data_modules.files import atomic, write_json

FORMAT = 1

_LARGE = 32 * 2**20
"""From this many bytes on, a file's digest is remembered."""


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

    stat = path.stat()
    if stat.st_size < _LARGE:
        return read()
    state = [stat.st_size, stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns]
    key = {"path": str(path.resolve()), "state": state}
    entry = cached("digests", key, lambda new: (new / "sha256").write_text(read()))
    return (entry / "sha256").read_text()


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


def _whole(entry: Path) -> bool:
    try:
        sizes = json.loads((entry / "about.json").read_bytes())["sizes"]
        return all((entry / name).stat().st_size == n for name, n in sizes.items())
    except (FileNotFoundError, ValueError):
        return False
