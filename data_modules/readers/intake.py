"""One file of a subject's responses with its rows of a table, in training and later."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from data_modules.errors import InputError, listed, reading
from data_modules.preparation.cutting import Cut
from data_modules.preparation.eeg import Whitening
from data_modules.readers import volumes
from data_modules.readers.base import Axes
from data_modules.readers.listings import Listing
from data_modules.readers.parts import RECORDING, VOLUMES, Part
from data_modules.readers.recordings import Recording


@dataclass(frozen=True)
class Intake:
    """How more of a subject's files become responses like those that the reader gives.

    Attributes:
        grid: The mask for volumes.
        columns: Which columns of a wider array to keep.
        divisor: What integer betas are divided by.
        cut: How recordings are cut.
        axes: The channels and times of THINGS-EEG2's files.
        codes: The images of its event codes from 1, by the published split.
        whitening: What the reader whitens epochs with.
    """

    grid: volumes.Grid | None = None
    columns: np.ndarray | None = None
    divisor: int = 1
    cut: Cut | None = None
    axes: Axes | None = None
    codes: dict[str, list[str]] = field(default_factory=dict)
    whitening: Whitening | None = None


def check_array(array: np.ndarray, source: object) -> np.ndarray:
    """`array`, if it can be responses."""
    if array.ndim not in (2, 3) or array.dtype.kind not in "iufb" or not array.size:
        raise InputError(
            f"{source} holds {array.dtype} of shape {array.shape}. Expected {_ARRAY}. "
            "Write it with numpy.save."
        )
    return array


_ARRAY = "an array of numbers, (trials, voxels) or (trials, channels, times)"


class Source:
    """A file of responses and its table. With `named`, that must name the images."""

    def __init__(self, part: Part, named: bool = True) -> None:
        self.kind, self.file, self.table = part
        self._named = named

    @cached_property
    def recording(self) -> Recording:
        """The file, if it is EEG or MEG."""
        return Recording(self.file)

    @property
    def continuous(self) -> bool:
        """Whether its trials are still to be cut."""
        return self.kind == RECORDING and self.recording.continuous

    @cached_property
    def listed(self) -> Listing:
        """The table's rows for this file."""
        assert self.table
        return Listing.read(self.table, self.file, self._named or not self.continuous)

    @cached_property
    def events(self) -> Listing:
        """Those that the file still has, whether or not they showed an image."""
        listing = self.listed
        if self.kind == RECORDING and not self.continuous:
            # MNE remembers which of the events it has dropped.
            epochs = self.recording.header
            if len(epochs) not in (len(listing.lines), len(listing.shown)):
                for rows in (listing, listing.take(listing.shown)):
                    if len(rows.lines) == len(epochs.drop_log):
                        return rows.take(epochs.selection)
        return listing

    @cached_property
    def trials(self) -> Listing:
        """Those of them that showed an image."""
        if not self.events.shown:
            raise InputError(
                f"{self.table} names no image for {self.file.name}. Fill in its column "
                "'image' or 'stim_file', or remove that file."
            )
        return self.events.take(self.events.shown)

    def onsets(self) -> np.ndarray | None:
        """The trials' samples, if the recording is continuous."""
        if not self.continuous:
            return None
        return self.trials.onsets(self.recording.rate, self.recording.header.n_times)

    def array(self) -> np.ndarray:
        """The file, memory-mapped, if it is an array."""
        with reading(self.file, _ARRAY, "Write it with numpy.save."):
            return check_array(np.lib.format.open_memmap(self.file, "r"), self.file)

    def rows(self, count: int) -> slice | list[int]:
        """Which of the file's `count` rows are the table's trials."""
        if self.table is None or count == len(self.trials.lines):
            return slice(None)
        if count == len(self.events.lines):
            return self.events.shown
        found = f"{self.table} has {len(self.trials.lines):,}"
        if self.kind == VOLUMES:
            raise InputError(
                f"{self.file} has {count:,} volumes, but {found} trials. "
                f"{volumes.FIT_A_GLM}"
            )
        raise InputError(
            f"{self.file} has {count:,} rows, but {found}. Give both one row for each "
            "trial, in one order."
        )


def check_shared(sources: list[Source]) -> None:
    """Refuse a table whose rows do not each belong to one of the files."""
    owners: dict[tuple[Path | None, int], Path] = {}
    for source in sources:
        for line in source.listed.lines:
            if (
                other := owners.setdefault((source.table, line), source.file)
            ) != source.file:
                raise InputError(
                    f"{source.table}, line {line} could belong to {other.name} or to "
                    f"{source.file.name}. Add a column 'file' that names each row's "
                    "responses, give each file its own table, or keep just one file there."
                )
    for table, rows in {source.table: source.listed for source in sources}.items():
        if stray := [line for line in rows.whole if (table, line) not in owners]:
            raise InputError(
                f"{table}, line {stray[0]}: its file, run or session is none of "
                f"{listed(source.file.name for source in sources)}. Add the file, or "
                "remove its rows. If one file holds them all, name the table after it."
            )
