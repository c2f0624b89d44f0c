"""Images' names: as a folder has them, and as people write them."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path, PureWindowsPath

from data_modules.errors import InputError, listed

FOLDERS = ("images", "stimuli")
"""The usual names of a folder of images."""

_JUNK = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")
_EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".jp2", ".png", ".gif", ".bmp", ".webp", ".avif"),
    *(".tif", ".tiff", ".tga", ".pbm", ".pgm", ".ppm", ".pnm", ".heic"),
)


def bare(name: str) -> str:
    """An image's name without its folder, its extension and its letter case."""
    return PureWindowsPath(name).stem.casefold()


def natural(name: str) -> list[str | int]:
    """A key that sorts run-2 before run-10, in any letter case."""
    pieces = re.split(r"([0-9]+)", name.casefold())
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)]


def loosely(name: str) -> str:
    """One form for all spellings of a relative path."""
    loose = unicodedata.normalize("NFC", name).replace("\\", "/").casefold()
    return loose.removeprefix("./")


def files_below(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[str]:
    """Relative paths. Links to folders are followed, unless they lead in a circle."""
    if (real := folder.resolve()) in above:
        return
    for entry in list(os.scandir(folder)):
        if entry.is_file():
            yield entry.name
        elif entry.is_dir() and os.access(entry, os.R_OK):
            below = files_below(Path(entry), above | {real})
            yield from (f"{entry.name}/{name}" for name in below)


def is_image(name: str) -> bool:
    """Whether a relative path looks like an image's, and not like a system's junk."""
    junk = any(part.startswith(".") or part in _JUNK for part in name.split("/"))
    return not junk and name.casefold().endswith(_EXTENSIONS)


class Spellings:
    """Names that are found whatever their case, accents' form and slashes.

    The name of one of `folders` may be written in front.
    """

    def __init__(
        self, names: Iterable[str], place: Path, folders: Iterable[str] = ()
    ) -> None:
        self.place, self._folders = place, set(map(loosely, folders))
        self._alike = defaultdict(list)
        for name in names:
            self._alike[loosely(name)].append(name)

    def find(self, written: str) -> str | None:
        """The name that is meant, if there is one."""
        first, _, inside = written.replace("\\", "/").removeprefix("./").partition("/")
        if (name := self._find(written)) or loosely(first) not in self._folders:
            return name
        return self._find(inside)

    def _find(self, written: str) -> str | None:
        names = self._alike.get(loosely(written), [])
        if len(names) > 1 and written not in names:
            raise InputError(
                f"'{written}' could mean {listed(names)} in {self.place}. Write the "
                "name exactly as the file has it."
            )
        return written if written in names else next(iter(names), None)
