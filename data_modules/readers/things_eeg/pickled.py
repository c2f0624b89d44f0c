"""THINGS-EEG2's preprocessed copies that are pickled dicts: official, NICE/ATM and UBP.

They cannot be memory-mapped, so each file is converted once.
"""

from abc import abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from data_modules.cache import cached
from data_modules.channels import front_to_back
from data_modules.errors import AGAIN, reading
from data_modules.pickles import Pickled
from data_modules.progress import track
from data_modules.readers.base import Axes
from data_modules.readers.things_eeg.base import (
    SEED,
    SIDES,
    Block,
    ThingsEEG,
    read_block,
    sample_times,
    write_block,
)

_ON_TRAINING = "MVNN by the publisher, fitted on training trials"


class _Pickled(ThingsEEG):
    """Two files a subject, each with an array (images, repeats, channels, times)."""

    files: ClassVar[tuple[str, str]]
    array: ClassVar[str]

    @classmethod
    def holds(cls, folder: Path) -> bool:
        return any((folder / name).exists() for name in cls.files)

    @classmethod
    @abstractmethod
    def _rows(cls, content: dict[str, Any]) -> tuple[list[Any], np.ndarray]:
        """Each row's image as `Block.shown` has it, and the repeats in order of time."""

    @classmethod
    @abstractmethod
    def _origin(cls, content: dict[str, Any], times: list[float]) -> tuple[str, str | None]:
        """`Axes.origin` and `Axes.whitening`."""

    def sources(self, subject: str) -> list[Path]:
        return [self.folders[subject] / name for name in self.files]

    def read(self, subject: str) -> list[Block]:
        sources = zip(SIDES, self.sources(subject), strict=True)
        return [
            self._block(*each) for each in track(sources, len(SIDES), f"Reading {subject}")
        ]

    def _block(self, side: str, source: Path) -> Block:
        file = Pickled(source, (self.array, "ch_names", "times"))

        def convert(folder: Path) -> None:
            write_block(folder, side, *self.unpack(file.load(), source), {})

        return read_block(cached("epochs", {side: file.digest}, convert), side, source)

    @classmethod
    def unpack(
        cls, content: dict[str, Any], source: Path
    ) -> tuple[Iterator[np.ndarray], list[Any], Axes]:
        """A file's epochs, an image at a time, with `Block.shown` and `Block.axes`."""
        with reading(source, "epochs (images, repeats, channels, times)", AGAIN):
            epochs, names = content[cls.array], list(map(str, content["ch_names"]))
            if epochs.ndim != 4 or epochs.shape[2] != len(names) or not epochs.size:
                raise ValueError(f"it has {len(names)} names for the shape {epochs.shape}")
            times = sample_times(source, content["times"], epochs.shape[3])
            images, repeats = cls._rows(content)
            origin = cls._origin(content, times)
        channels = front_to_back(names)
        axes = Axes([names[i] for i in channels], times, *origin)
        chunks = (image[repeats[:, None], channels] for image in epochs)
        return chunks, [i for i in images for _ in repeats], axes


class PreprocessedThingsEEG(_Pickled):
    """The two official copies and NICE's, which ATM uses. Only content tells them apart."""

    name = "preprocessed THINGS-EEG2"
    signs = "sub-01/preprocessed_eeg_training.npy"
    files = ("preprocessed_eeg_training.npy", "preprocessed_eeg_test.npy")
    array = "preprocessed_eeg_data"

    @classmethod
    def _rows(cls, content: dict[str, Any]) -> tuple[list[Any], np.ndarray]:
        images, repeats = content[cls.array].shape[:2]
        # These files shuffle the repeats. Undone, the first n are the same in all layouts.
        shuffle = np.random.RandomState(SEED).permutation(repeats)
        return list(range(1, images + 1)), shuffle.argsort()

    @classmethod
    def _origin(cls, content: dict[str, Any], times: list[float]) -> tuple[str, str | None]:
        if times[0] >= 0:
            return "NICE/ATM", _ON_TRAINING
        if "stim" in content["ch_names"]:
            return "official", "whitened by the publisher, in a way that is not published"
        return "official", "MVNN by the publisher, fitted on training and test data"


class UBPThingsEEG(_Pickled):
    """The copy of UBP and HyFI, in float16, which names each row's image."""

    name = "UBP's THINGS-EEG2"
    signs = "sub-01/train.pt"
    files = ("train.pt", "test.pt")
    array = "eeg"

    @classmethod
    def _rows(cls, content: dict[str, Any]) -> tuple[list[Any], np.ndarray]:
        paths = np.asarray(content["img"]).reshape(len(content[cls.array]), -1)[:, 0]
        images = ["/".join(str(path).replace("\\", "/").split("/")[-2:]) for path in paths]
        return images, np.arange(content[cls.array].shape[1])

    @classmethod
    def _origin(cls, content: dict[str, Any], times: list[float]) -> tuple[str, str | None]:
        # Its variant without whitening holds volts.
        in_volts = np.abs(content[cls.array][0]).max() < 0.01
        return "UBP", None if in_volts else _ON_TRAINING
