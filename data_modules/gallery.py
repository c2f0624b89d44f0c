"""Any images, with the features that a finished run took of its own."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from data_modules.backbones import find_backbone
from data_modules.backbones.features import cached_features
from data_modules.cache import digest
from data_modules.errors import InputError
from data_modules.images import ImageFolder, Images, Stored, StoredImages
from data_modules.names import Spellings

Stimuli = str | Path | Sequence[str | Path]
"""A folder of images, or a list of image files."""


class Gallery:
    """Candidate images. Their features are cached, and memory-mapped.

    Args:
        stimuli: The images.
        options: The run's data options.
        identity: What the run recorded of its backbone.
        device: Where to run that.

    Attributes:
        names: The images' paths within the folder, or as they were listed.
        images: Their files.
        distinct: The numbers of those that are no copy of an earlier one.
        tokens: (images, tokens, features).
        weights: (images, tokens).
    """

    def __init__(
        self,
        stimuli: Stimuli,
        options: Mapping[str, Any],
        identity: Mapping[str, object],
        device: torch.device,
    ) -> None:
        self.images, self.names = _open(stimuli)
        backbone = find_backbone(str(options["backbone"]))
        if not backbone.stands_in_for(identity):
            raise InputError(
                f"The backbone {options['backbone']} is not the one that the run was "
                "trained with. Give --backbone the place where that is now."
            )
        contents, first = self.images.identities(self.names), dict[str, int]()
        originals = [first.setdefault(content, i) for i, content in enumerate(contents)]
        self.distinct = list(first.values())
        folder, inside = _place(stimuli, self.names)
        self._numbers = dict(zip([*inside, *self.names], 2 * originals, strict=True))
        # A table may name the gallery's own folder in front, as THINGS' test_images/.
        self._spellings = Spellings(self._numbers, Path("the gallery"), [folder.name])
        self.tokens, self.weights = cached_features(
            backbone,
            options["layer"],
            options["grid"],
            self.images,
            self.names,
            digest(contents),
            device,
            options["tokens"],
        )

    def index(self, name: str) -> int:
        """The number of the image that a table means, or of its original, or -1."""
        return self._numbers.get(self._spellings.find(name) or "", -1)


def _place(stimuli: Stimuli, names: list[str]) -> tuple[Path, list[str]]:
    """The folder that holds all the images, and their paths within it."""
    if isinstance(stimuli, str | Path):
        return Path(stimuli).resolve(), names
    paths = [Path(name).expanduser().absolute() for name in names]
    folder = Path(os.path.commonpath([path.parent for path in paths]))
    return folder, [path.relative_to(folder).as_posix() for path in paths]


def _open(stimuli: Stimuli) -> tuple[Images, list[str]]:
    if isinstance(stimuli, str | Path):
        if not (folder := Path(stimuli).expanduser()).is_dir():
            raise InputError(f"{folder} is not a folder. Give --gallery one with images.")
        return (inside := ImageFolder(folder)), inside.names()
    try:
        files = {str(path): Stored(Path(path).expanduser()) for path in stimuli}
    except TypeError:
        raise InputError(
            f"The images are given as {type(stimuli).__name__}. Give a folder, or a list "
            "of files."
        ) from None
    if not files:
        raise InputError("The list of images is empty. Name at least one file.")
    listed = StoredImages(Path("the list"))
    listed.add(files)
    return listed, list(files)
