"""What every reader provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from data_modules.digests import file_digests
from data_modules.errors import InputError
from data_modules.images import Images
from data_modules.readers.intake import Intake

SIMULATED = "simulated.json"
"""The file that marks a data set as simulated."""

SPLITS = ("train", "val", "test")

UNUSED = "unused"
"""The split of an image that a reader keeps out of training, validation and testing."""


class Axes(NamedTuple):
    """What the last two axes of (trials, channels, times) mean.

    Attributes:
        channels: The channels' names.
        times: Each sample's time after the onset, in seconds.
        origin: Which copy of the data set this is.
        whitening: How the values were whitened; None if they were not.
    """

    channels: list[str]
    times: list[float]
    origin: str
    whitening: str | None

    @property
    def rate(self) -> float:
        """Samples a second."""
        return round((len(self.times) - 1) / (self.times[-1] - self.times[0]), 2)

    def summary(self) -> str:
        """For messages."""
        span = f"{self.times[0]:g} to {self.times[-1]:g} s"
        return (
            f"{self.origin} data, {len(self.channels)} channels at {self.rate:g} Hz, {span}"
        )

    def check_same(self, source: Path, other: "Axes", other_source: Path) -> None:
        """Refuse two files that cannot be used together."""
        if self != other:
            raise InputError(
                f"The data mixes layouts: {source} holds {self.summary()}, but "
                f"{other_source} holds {other.summary()}, or differs in its channels' "
                "names or its whitening. Take all files from one download."
            )


@dataclass(frozen=True)
class Trials:
    """One subject's trial table, with an entry for each row of the responses.

    Attributes:
        source: The file that it came from, for messages.
        images: The name of the image shown.
        splits: `train`, `val` or `test`; None if the data set has no split.
        sessions: The name of the scan session.
        concepts: The image's concept, if the data has concepts. Drawn splits keep each
            concept whole.
        runs: The run, under a name that no other session's run has, if known.
        blocks: The same for blocks within runs. With neither, sessions may stand in.
        timed: Whether drawn splits keep runs or blocks whole, where the design allows it.
        centred: Whether each session is normalised by its own training trials, if it has
            enough of them.
        catches: Whether a few images that most runs show leave those runs apart.
    """

    source: Path
    images: list[str]
    splits: list[str] | None
    sessions: list[str]
    concepts: list[str] | None = None
    runs: list[str] | None = None
    blocks: list[str] | None = None
    timed: bool = False
    centred: bool = True
    catches: bool = False

    @property
    def states_validation(self) -> bool:
        """Whether it names validation images, so that none are drawn."""
        return "val" in (self.splits or ())

    def check_rows(self, source: Path, blocks: list[np.ndarray]) -> None:
        """Refuse responses from `source` that do not have a row for each trial."""
        if (rows := sum(map(len, blocks))) != len(self.images):
            raise InputError(
                f"{source} has {rows:,} rows (its shape is {blocks[0].shape}), but "
                f"{self.source} has {len(self.images):,}. Give both one row for each "
                "trial, in one order."
            )


class Timing(NamedTuple):
    """When one subject's epochs were recorded.

    Attributes:
        spans: (trials, 2), the first and the last sample that each was made from, on
            one axis on which separate recordings do not meet.
        faults: Why each is unusable; empty if it is not.
    """

    spans: np.ndarray
    faults: list[str]


class Layout(ABC):
    """A data set on disk. Nothing in its folder is ever written.

    Attributes:
        name: The layout's name, in messages and results.
        signs: What marks a folder as having this layout, for messages.
        dataset: The public data set that it holds, if any, whose defaults then apply.
        shares_training_images: Whether two subjects may have a training image in
            common, so that one's split depends on the other's table.
        normalised: How the publisher has normalised the responses, if at all. Results
            record it, so it says whether test data went into that.
        images: The stimuli.
    """

    name: ClassVar[str]
    signs: ClassVar[str]
    dataset: ClassVar[str | None] = None
    shares_training_images: ClassVar[bool] = True
    normalised: ClassVar[str | None] = None
    images: Images

    def __init__(self, root: Path, images: Path | None = None) -> None:
        """Open the data set in `root`; `images` names stimuli kept elsewhere."""
        self.root = root
        self.simulated = (root / SIMULATED).exists()
        self._digests: dict[Path, str] = {}

    @classmethod
    @abstractmethod
    def recognises(cls, root: Path) -> bool:
        """Whether `root` has this layout, even with some files missing."""

    @abstractmethod
    def subjects(self) -> list[str]:
        """The subjects that are there, in order, named like `sub-01`."""

    @abstractmethod
    def trials(self, subject: str) -> Trials:
        """The subject's trial table."""

    @abstractmethod
    def sources(self, subject: str) -> list[Path]:
        """The files whose content decides `responses`, first one for each block."""

    @abstractmethod
    def responses(self, subject: str) -> list[np.ndarray]:
        """Memory-mapped blocks of consecutive trials.

        Each is (trials, voxels) or (trials, channels, times).
        """

    def continuations(self, subject: str) -> list[Path]:
        """Files that large `sources` go on in.

        They are digested apart, as stored runs have fingerprints of `sources` alone.
        """
        return []

    def digests(self, paths: Sequence[Path]) -> list[str]:
        """Those of some of its files. It reads each for that only once."""
        new = [path for path in paths if path not in self._digests]
        self._digests |= zip(new, file_digests(new), strict=True)
        return [self._digests[path] for path in paths]

    def axes(self, subject: str) -> Axes | None:
        """The channels' names and the samples' times, if the files have them."""
        return None

    def intake(self, subject: str) -> Intake | None:
        """How more of the subject's files become such responses, if not as arrays."""
        return None

    def timing(self, subject: str) -> Timing | None:
        """When the trials were recorded, if they may overlap or be rejected."""
        return None

    def settings(self, subject: str) -> object:
        """Whatever else decides `responses`, such as a region, as JSON can hold it."""
        return None

    def missing(self, subjects: list[str]) -> list[Path]:
        """The files that these subjects need and lack."""
        needed = (path for subject in subjects for path in self.sources(subject))
        return [path for path in needed if not path.exists()]

    def describe(self, subject: str) -> dict[str, Any]:
        """What results should record about the origin of the responses."""
        return {}
