"""The folder being filled: its free space, its finished files and its unfinished ones."""

import errno
import glob
import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from rich.filesize import decimal

from data_modules.downloads.checks import has_crc
from data_modules.downloads.plan import Item
from data_modules.errors import InputError
from data_modules.files import atomic, write_json


def in_the_way(path: Path, why: str) -> InputError:
    """The refusal to overwrite a file."""
    return InputError(
        f"{path} is already there, but {why}. It was left as it is. Move or delete it, "
        "then run the same command again."
    )


def place(source: Path, target: Path) -> None:
    """Move a checked file to its name, which must be free, even on another disk."""
    if os.path.lexists(target):
        raise in_the_way(target, "it appeared during the download")
    target.parent.mkdir(parents=True, exist_ok=True)
    with source.open("rb+") as file:
        os.fsync(file.fileno())
    try:
        source.rename(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        with atomic(target) as draft:
            shutil.copyfile(source, draft)
        source.unlink()


class Destination:
    """The data's folder. Whatever is not data is kept in its `.download/`."""

    def __init__(self, root: Path) -> None:
        self.root, self.private = root, root / ".download"
        self.stage = self.private / "unpacking"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other downloads out of the folder."""
        if self.root.exists() and not self.root.is_dir():
            raise InputError(f"{self.root} is a file. Name a folder to download to.")
        self.private.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.private / "lock").acquire(timeout=0)
        except Timeout:
            raise InputError(
                f"Another download is writing to {self.root}. Wait for it to end."
            ) from None
        with lock:
            # What a killed process was unpacking would count against the free space.
            shutil.rmtree(self.stage, ignore_errors=True)
            yield

    def need(self, size: float) -> None:
        """Refuse to go on without this many free bytes."""
        if size > (free := shutil.disk_usage(self.root).free):
            raise InputError(
                f"{self.root} has {decimal(free)} free, but {decimal(int(size))} more is "
                "needed, unpacking included. Make room, name a folder on another disk, or "
                "ask for less."
            )

    def _own(self, item: Item, ending: str) -> Path:
        return self.private / f"{item.path.replace('/', '+')}.{ending}"

    def part(self, item: Item, version: object) -> Path:
        """Where this version of the file grows. What came of any other is deleted."""
        mark = hashlib.sha256(repr(version).encode()).hexdigest()[:16]
        part = self._own(item, f"{mark}.part")
        for other in self.private.glob(glob.escape(self._own(item, "").name) + "*.part"):
            if other != part:
                other.unlink()
        return part

    def record(self, item: Item, crcs: Mapping[Path, int | None]) -> None:
        """Note that the item is done and gave these files, with their CRC-32 if known."""
        receipt = {}
        for path, crc in crcs.items():
            stat, name = path.stat(), path.relative_to(self.root).as_posix()
            receipt[name] = stat.st_size, stat.st_mtime_ns, crc
        write_json(self._own(item, "json"), receipt)

    def has(self, item: Item) -> bool:
        """Whether the item is done, and its files are as they were then."""
        try:
            receipt = json.loads(self._own(item, "json").read_bytes())
            return all(self._unchanged(name, *about) for name, about in receipt.items())
        except (OSError, ValueError):
            return False

    def _unchanged(self, name: str, size: int, time: int, crc: int | None) -> bool:
        stat = (self.root / name).stat()
        if (stat.st_size, stat.st_mtime_ns) == (size, time):
            return True
        return crc is not None and has_crc(self.root / name, size, crc)
