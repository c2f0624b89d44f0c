"""The stimuli, whether they are files, members of tars or rows of an HDF5 array."""

import hashlib
import io
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import h5py
import numpy as np
from PIL import Image

from data_modules.cache import digest
from data_modules.decoding import decode
from data_modules.digests import file_digest, file_digests, part_digests
from data_modules.errors import InputError, listed, reading
from data_modules.names import Spellings, bare, files_below, is_image

_ELSEWHERE = "If the images are elsewhere, name the place with --data.images."


class Images(ABC):
    """Images by name."""

    @abstractmethod
    def identities(self, names: Sequence[str]) -> list[str]:
        """A digest of each image's content. An image that is missing is an error."""

    @abstractmethod
    def load(self, name: str) -> Image.Image:
        """One image as 8-bit RGB. Safe to call from several threads."""

    def check(self, name: str) -> None:
        """Raise what `load` would, with as little work as that takes."""
        self.load(name)


class Stored(NamedTuple):
    """A file, or the bytes of one member in an uncompressed archive."""

    path: Path
    member: str = ""
    start: int = 0
    size: int = -1

    def __str__(self) -> str:
        return f"{self.member} in {self.path}" if self.member else str(self.path)

    def read(self) -> bytes:
        """The content."""
        with self.path.open("rb") as file:
            file.seek(self.start)
            return file.read(self.size)

    def image(self, draft: bool = False) -> Image.Image:
        """The content as an 8-bit RGB image. `draft` is as for `decode`."""
        expected = f"an archive with the image {self.member}" if self.member else "an image"
        with reading(self.path, expected, "Replace the file."):
            source = io.BytesIO(self.read()) if self.member else self.path
            return decode(source, str(self), draft)


class ImageFolder(Images):
    """The image files in and below a folder, named by their relative paths."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def _files(self) -> list[str]:
        if not self.folder.is_dir():
            raise InputError(
                f"{self.folder} is not a folder. Expected the stimuli there. {_ELSEWHERE}"
            )
        return sorted(files_below(self.folder))

    @cached_property
    def _spellings(self) -> Spellings:
        return Spellings(self._files, self.folder, [self.folder.name])

    def names(self) -> list[str]:
        """All the images, in order of name, without hidden files and other junk."""
        names = [name for name in self._files if is_image(name)]
        if not names:
            raise InputError(
                f"{self.folder} holds no image, but {listed(self._files)}. Name a folder "
                "of files such as .jpg or .png; they may lie in subfolders."
            )
        return names

    def find(self, written: str) -> str | None:
        """The file that a table means, with or without the folder's own name in front."""
        return self._spellings.find(written)

    def namesake(self, written: str) -> str | None:
        """An image of that name, but with another extension or in another folder."""
        stem, images = bare(written), filter(is_image, self._files)
        return next((name for name in images if bare(name) == stem), None)

    def identities(self, names: Sequence[str]) -> list[str]:
        return file_digests([self.folder / name for name in names])

    def load(self, name: str) -> Image.Image:
        return Stored(self.folder / name).image()

    def check(self, name: str) -> None:
        Stored(self.folder / name).image(draft=True)


class StoredImages(Images):
    """Images that a reader finds among its responses, under names that it gives."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._places: dict[str, Stored] = {}

    def add(self, places: Mapping[str, Stored]) -> None:
        """Note where images are. One that is known already keeps its place."""
        self._places = {**places, **self._places}

    def _place(self, name: str) -> Stored:
        if name not in self._places:
            raise InputError(f"The chosen subjects have no image {name} in {self.root}.")
        return self._places[name]

    def identities(self, names: Sequence[str]) -> list[str]:
        places = list(map(self._place, names))
        paths = list(dict.fromkeys(place.path for place in places))
        return part_digests(places, paths, lambda p: hashlib.sha256(p.read()).hexdigest())

    def load(self, name: str) -> Image.Image:
        return self._place(name).image()

    def check(self, name: str) -> None:
        self._place(name).image(draft=True)


class ImageBrick(Images):
    """NSD's images in one HDF5 array. An image's name is its row, the NSD id.

    The array is NSD's `imgBrick`, in 8 bits, or MindEye2's `images`, which has the
    channels first and floats from 0 to 1.
    """

    _EXPECTED = "NSD's stimuli, an HDF5 file with an RGB array imgBrick or images"
    _NAMES = ("nsd_stimuli.hdf5", "coco_images_224_float16.hdf5")

    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def at(cls, given: Path | None, usual: Path) -> Self:
        """The file or folder that the user gave, or else the layout's usual file."""
        if given and given.is_dir():
            paths = [given / name for name in (usual.name, *cls._NAMES)]
            given = next(filter(Path.exists, paths), paths[0])
        return cls(given or usual)

    @staticmethod
    def _array(file: h5py.File) -> h5py.Dataset:
        return file["images" if "images" in file else "imgBrick"]

    def check_reaches(self, names: Sequence[str]) -> None:
        """Refuse a file that is not an array of images with these rows."""
        with reading(self.path, self._EXPECTED, _ELSEWHERE), h5py.File(self.path) as file:
            shape, dtype = self._array(file).shape, self._array(file).dtype
        last = max(map(int, names))
        rgb = len(shape) == 4 and (
            shape[1] == 3 if dtype.kind == "f" else shape[3] == 3 and dtype == np.uint8
        )
        if not rgb or last >= shape[0]:
            raise InputError(
                f"{self.path} holds {dtype} of shape {shape}. Expected {self._EXPECTED} "
                f"that reaches row {last}. Download the file again."
            )

    def identities(self, names: Sequence[str]) -> list[str]:
        self.check_reaches(names)
        whole = file_digest(self.path)
        return [digest([whole, name]) for name in names]

    def load(self, name: str) -> Image.Image:
        remedy = "Download the file again."
        with reading(self.path, self._EXPECTED, remedy), h5py.File(self.path) as file:
            pixels = self._array(file)[int(name)]
            if pixels.dtype.kind == "f":
                if not -0.5 < pixels.min() <= pixels.max() < 1.5:
                    raise ValueError(f"row {int(name)} has values far outside 0 to 1")
                levels = 255 * pixels.transpose(1, 2, 0).astype(np.float32).clip(0, 1)
                pixels = levels.round().astype(np.uint8)
            return Image.fromarray(pixels)
