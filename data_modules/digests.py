"""Digests and listings of files, which the cache remembers until a file is touched."""

import hashlib
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from data_modules.cache import cached, digest

_SMALL = 2**18
"""Below this many bytes, a file is read whole, which costs less than hashlib's buffer."""

_LARGE = 32 * 2**20
"""From this many bytes on, a file's digest is remembered."""

_MANY = 500
"""From this many files on, their digests are remembered together."""

_SETTLED = 2
"""The seconds after which even a coarse file system dates a further change differently."""

_READERS = 8


def file_digest(path: Path, meanwhile: Callable[[], object] = lambda: None) -> str:
    """The SHA-256 of a file.

    A large file is read again only if it was touched, and only then is `meanwhile` called.
    """

    def read() -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def read_aside() -> str:
        with ThreadPoolExecutor(1) as pool:
            found = pool.submit(read)
            meanwhile()
        return found.result()

    if (size := path.stat().st_size) < _LARGE:
        return hashlib.sha256(path.read_bytes()).hexdigest() if size < _SMALL else read()
    return remembered("sha256", str(path.resolve()), [path], read_aside)


def file_digests(paths: Sequence[Path]) -> list[str]:
    """`file_digest` of each. Many files are read again only if one of them was touched."""
    return part_digests(paths, paths, file_digest)


def part_digests[T](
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

    if len(parts) < _MANY:
        return every().split()
    return remembered("sha256", list(map(repr, parts)), paths, every).split()


def remembered(
    name: str, about: object, paths: Sequence[Path], find: Callable[[], str]
) -> str:
    """`find()`, which reads `paths`, and is called again only if one of them was touched.

    `name` says what it finds, and `about` what else decides that, as JSON can hold it.
    """
    states = list(map(_state, paths))
    if max(state[-1] for state in states) > 1e9 * (time.time() - _SETTLED):
        return find()
    key = {"parts": digest([about, states])}
    entry = cached("digests", key, lambda new: (new / name).write_text(find()))
    return (entry / name).read_text()


def _state(path: Path) -> tuple[int, int, int, int]:
    stat = path.stat()
    return stat.st_size, stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns
