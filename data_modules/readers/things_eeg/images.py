"""THINGS-EEG2's stimuli, and which of them each row of the EEG shows."""

import re
from functools import cached_property
from pathlib import Path

from data_modules.errors import InputError, listed
from data_modules.images import ImageFolder
from data_modules.pickles import load_dict

_FOLDERS = {"train": ("training_images", "train_images"), "test": ("test_images",)}
_SUFFIXES = (".jpg", ".jpeg", ".png")


def concept(name: str) -> str:
    """`aardvark` for `training_images/00001_aardvark/aardvark_01b.jpg`."""
    return re.sub(r"^\d+_", "", name.split("/")[-2])


class ThingsImages(ImageFolder):
    """The folder that holds `training_images/` and `test_images/`."""

    def __init__(self, root: Path, images: Path | None) -> None:
        """Look in `images`, or else in `root` and then beside it."""
        base = images or root
        places = [base, *sorted(base.glob("*"))]
        if not images:
            places += sorted(root.absolute().parent.glob("[Ii]mage*_set*"))
        super().__init__(next((p for p in places if (p / "test_images").is_dir()), base))

    @cached_property
    def rows(self) -> dict[str, list[str]]:
        """The images of `train` and of `test`, in the order of their event codes."""
        return {side: self._names(side) for side in _FOLDERS}

    def _names(self, side: str) -> list[str]:
        top = next((n for n in _FOLDERS[side] if (self.folder / n).is_dir()), None)
        if top is None:
            raise InputError(
                f"There is no {_FOLDERS[side][0]}/ in or beside {self.folder}. Expected "
                "THINGS-EEG2's images, from https://osf.io/y63gw/. Name the folder that "
                "holds them with --data.images."
            )
        metadata = self.folder / "image_metadata.npy"
        if not metadata.exists():
            files = (self.folder / top).glob("[0-9]*_*/[!.]*")
            pictures = (path for path in files if path.suffix.lower() in _SUFFIXES)
            return sorted(path.relative_to(self.folder).as_posix() for path in pictures)
        keys = f"{side}_img_concepts", f"{side}_img_files"
        table = load_dict(metadata, keys)
        listing = [
            f"{top}/{c}/{f}" for c, f in zip(*(table[k] for k in keys), strict=False)
        ]
        if absent := [name for name in listing if self.find(name) is None]:
            raise InputError(
                f"{self.folder} lacks images that {metadata.name} lists: {listed(absent)}. "
                "Unpack the images again."
            )
        return [str(self.find(name)) for name in listing]
