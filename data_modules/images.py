"""The stimuli, whether they are files in a folder or rows of an HDF5 array."""

import unicodedata
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import h5py
import numpy as np
from PIL import Image, ImageOps

from data_modules.cache import digest, file_digest
from data_modules.errors import InputError, listed, reading

_ELSEWHERE = "If the images are elsewhere, name the place with --data.images."


class Images(ABC):
    """Images by name."""

    @abstractmethod
    def identities(self, names: Sequence[str]) -> list[str]:
        """A digest of each image's content. An image that is missing is an error."""

    @abstractmethod
    def load(self, name: str) -> Image.Image:
        """One image as 8-bit RGB. Safe to call from several threads."""


def _loosely(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\\", "/").casefold()


class ImageFolder(Images):
    """The image files in and below a folder, named by their relative paths."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        if not self.folder.is_dir():
            raise InputError(
                f"{self.folder} is not a folder. Expected the stimuli there. {_ELSEWHERE}"
            )
        spellings = defaultdict(list)
        # Two levels are listed by name, so that linked subfolders are followed.
        for path in sorted({*self.folder.glob("*"), *self.folder.glob("*/**/*")}):
            if path.is_file():
                name = path.relative_to(self.folder).as_posix()
                spellings[_loosely(name)].append(name)
        return dict(spellings)

    def find(self, written: str) -> str | None:
        """The file that a table means, whatever its case, accents' form and slashes."""
        loose = _loosely(written).removeprefix("./")
        inside = loose.removeprefix(f"{_loosely(self.folder.name)}/")
        names = self._spellings.get(loose) or self._spellings.get(inside, [])
        if len(names) > 1 and written not in names:
            raise InputError(
                f"'{written}' could mean {listed(names)} in {self.folder}. Write the "
                "name exactly as the file has it."
            )
        return written if written in names else next(iter(names), None)

    def identities(self, names: Sequence[str]) -> list[str]:
        return [file_digest(self.folder / name) for name in names]

    def load(self, name: str) -> Image.Image:
        path = self.folder / name
        with reading(path, "an image", "Replace the file."), Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
            # Pillow would clip 16-bit values, and show what lies under transparency.
            if image.mode.startswith("I;16"):
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            if image.mode in ("I", "F"):
                raise ValueError("32-bit pixels have no fixed white; use 8 or 16 bits")
            if image.has_transparency_data:
                grey = Image.new("RGBA", image.size, "grey")
                image = Image.alpha_composite(grey, image.convert("RGBA"))
            return image.convert("RGB")


class ImageBrick(Images):
    """NSD's `imgBrick`. An image's name is its row, the NSD id, in five digits."""

    _EXPECTED = "NSD's stimuli, an HDF5 file with an 8-bit RGB array imgBrick"

    def __init__(self, path: Path) -> None:
        self.path = path

    def identities(self, names: Sequence[str]) -> list[str]:
        with (
            reading(self.path, self._EXPECTED, _ELSEWHERE),
            h5py.File(self.path) as file,
        ):
            shape, dtype = file["imgBrick"].shape, file["imgBrick"].dtype
        last = max(map(int, names))
        if len(shape) != 4 or shape[3] != 3 or dtype != np.uint8 or last >= shape[0]:
            raise InputError(
                f"{self.path} holds {dtype} of shape {shape}. Expected {self._EXPECTED} "
                f"that reaches row {last}. Download the file again."
            )
        whole = file_digest(self.path)
        return [digest([whole, name]) for name in names]

    def load(self, name: str) -> Image.Image:
        remedy = "Download the file again."
        with reading(self.path, self._EXPECTED, remedy), h5py.File(self.path) as file:
            return Image.fromarray(file["imgBrick"][int(name)])
