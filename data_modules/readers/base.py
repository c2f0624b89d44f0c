"""What every reader provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from data_modules.images import Images

SIMULATED = "simulated.json"
"""The file that marks a data set as simulated."""


@dataclass(frozen=True)
class Trials:
    """One subject's trial table, with an entry for each row of the responses.

    Attributes:
        source: The file that it came from, for messages.
        images: The name of the image shown.
        splits: `train`, `val` or `test`; None if the data set has no split.
        sessions: The name of the scan session.
    """

    source: Path
    images: list[str]
    splits: list[str] | None
    sessions: list[str]


class Layout(ABC):
    """A data set on disk. Nothing in its folder is ever written.

    Attributes:
        name: The layout's name, in messages and results.
        signs: What marks a folder as having this layout, for messages.
        dataset: The public data set that it holds, if any, whose defaults then apply.
        shares_training_images: Whether two subjects may have a training image in
            common, so that one's split depends on the other's table.
        images: The stimuli.
    """

    name: ClassVar[str]
    signs: ClassVar[str]
    dataset: ClassVar[str | None] = None
    shares_training_images: ClassVar[bool] = True
    images: Images

    def __init__(self, root: Path, images: Path | None = None) -> None:
        """Open the data set in `root`; `images` names stimuli kept elsewhere."""
        self.root = root
        self.simulated = (root / SIMULATED).exists()

    @staticmethod
    @abstractmethod
    def recognises(root: Path) -> bool:
        """Whether `root` has this layout, even with some files missing."""

    @abstractmethod
    def subjects(self) -> list[str]:
        """The subjects that are there, in order, named like `sub-01`."""

    @abstractmethod
    def trials(self, subject: str) -> Trials:
        """The subject's trial table. This is quick."""

    @abstractmethod
    def sources(self, subject: str) -> list[Path]:
        """The files whose content decides `responses`, the main one first."""

    @abstractmethod
    def responses(self, subject: str) -> np.ndarray:
        """(trials, voxels) or (trials, channels, times), memory-mapped."""

    def missing(self, subjects: list[str]) -> list[Path]:
        """The files that these subjects need and lack."""
        needed = (path for subject in subjects for path in self.sources(subject))
        return [path for path in needed if not path.exists()]

    def describe(self, subject: str) -> dict[str, str]:
        """What results should record about the origin of the responses."""
        return {}
