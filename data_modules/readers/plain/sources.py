"""One file of a subject's responses with its rows of a table, in training and later."""

from functools import cached_property
from pathlib import Path

import numpy as np

from data_modules.errors import InputError, listed, reading
from data_modules.readers.plain import volumes
from data_modules.readers.plain.clocks import onsets_in
from data_modules.readers.plain.listings import Listing
from data_modules.readers.plain.pairing import paired, seems_made_up, stated_onsets
from data_modules.readers.plain.recordings import Recording
from data_modules.readers.plain.row_order import check_unsorted
from data_modules.readers.plain.subject_files import RECORDING, VOLUMES, Part, no_table
from data_modules.splits import VERSION, Since

NO_IMAGE = "events with no image"

_ARRAY = "an array of numbers, (trials, voxels) or (trials, channels, times)"


def check_array(array: np.ndarray, source: object) -> np.ndarray:
    """`array`, if it can be responses."""
    if array.ndim not in (2, 3) or array.dtype.kind not in "iufb" or not array.size:
        raise InputError(
            f"{source} holds {array.dtype} of shape {array.shape}. Expected {_ARRAY}. "
            "Write it with numpy.save."
        )
    return array


class Source:
    """A file of responses and its table.

    Args:
        part: Both files.
        named: Whether the table must name the images.
        version: The rules of the split, which include those for saved epochs' onsets.
    """

    def __init__(self, part: Part, named: bool = True, version: int = VERSION) -> None:
        self.kind, self.file, self.table = part
        self._named, self._version = named, version

    @cached_property
    def recording(self) -> Recording:
        """The file, if it is EEG or MEG."""
        return Recording(self.file)

    @property
    def continuous(self) -> bool:
        """Whether its trials are still to be cut."""
        return self.kind == RECORDING and self.recording.continuous

    @property
    def epoched(self) -> bool:
        """Whether it holds saved epochs."""
        return self.kind == RECORDING and not self.continuous

    @property
    def has_table(self) -> bool:
        """Whether it has a table, be that only the epochs' metadata."""
        return bool(self.table) or (self.epoched and "image" in self.recording.metadata)

    @cached_property
    def listed(self) -> Listing:
        """The table's rows for this file."""
        if self.table:
            return Listing.read(self.table, self.file, self._named)
        if not self.has_table:
            raise no_table(self.file, [])
        return Listing.of_metadata(self.file, self.recording.metadata)

    @cached_property
    def events(self) -> Listing:
        """Those that the file still has, whether or not they showed an image."""
        if self.table and self.epoched:
            return paired(self.listed, self.recording, self._version)
        if self.kind != RECORDING and self.table and self._version >= Since.SORTED_TABLES:
            check_unsorted(self.listed, self._version)
        return self.listed

    @cached_property
    def trials(self) -> Listing:
        """Those of them that showed an image."""
        if not self.events.shown:
            raise InputError(
                f"{self.listed.source} names no image for {self.file.name}. Fill in its "
                "column 'image' or 'stim_file', or remove that file."
            )
        return self.events.take(self.events.shown)

    @cached_property
    def onsets(self) -> np.ndarray | None:
        """The trials' samples, if the recording is continuous."""
        return onsets_in(self.trials, self.recording) if self.continuous else None

    @property
    def timed_by_a_beat(self) -> bool:
        """Whether only events that may be made up tell when its epochs were recorded."""
        return self.epoched and not self.listed.clock and seems_made_up(self.recording)

    def stated_times(self, kept: list[float]) -> np.ndarray:
        """Each trial's onset by the table, and when its baseline and `kept` start and end.

        They are NaN unless the file lacks real times, and the table has them.
        """
        stated = None
        if self.epoched:
            stated = stated_onsets(self.events, self.recording, self._version)
        if stated is None:
            return np.full((len(self.trials.lines), 3), np.nan)
        used = [*kept, *(self.recording.header.baseline or ())]
        return stated[self.events.shown, None] + [0, min(used), max(used)]

    def array(self) -> np.ndarray:
        """The file, memory-mapped, if it is an array."""
        with reading(self.file, _ARRAY, "Write it with numpy.save."):
            return check_array(np.lib.format.open_memmap(self.file, "r"), self.file)

    def rows(self, count: int) -> slice | list[int]:
        """Which of the file's `count` rows are the table's trials."""
        if not self.has_table or count == len(self.trials.lines):
            return slice(None)
        if count == len(self.events.lines):
            return self.events.shown
        found = f"{self.table} has {len(self.trials.lines):,}"
        if self.kind == VOLUMES:
            raise InputError(
                f"{self.file} has {count:,} volumes, but {found} trials. "
                f"{volumes.FIT_A_GLM}"
            )
        turned = self.file.suffix == ".npy" and len(self.trials.lines) in self.array().shape
        raise InputError(
            f"{self.file} has {count:,} rows, but {found}. Give both one row for each "
            "trial, in one order."
            + " Its trials seem to lie along another axis: transpose it."
            * turned
        )


def check_shared(sources: list[Source]) -> None:
    """Refuse a table whose rows do not each belong to one of the files."""
    owners: dict[tuple[Path, int], Path] = {}
    for source in sources:
        for line in source.listed.lines:
            other = owners.setdefault((source.listed.source, line), source.file)
            if other != source.file:
                raise InputError(
                    f"{source.table}, line {line} could belong to {other.name} or to "
                    f"{source.file.name}. Add a column 'file' that names each row's "
                    "responses, give each file its own table, or keep just one file there."
                )
    for table, rows in {each.listed.source: each.listed for each in sources}.items():
        if stray := [line for line in rows.whole if (table, line) not in owners]:
            raise InputError(
                f"{table}, line {stray[0]}: its file, run or session is none of "
                f"{listed(source.file.name for source in sources)}. Add the file, or "
                "remove its rows. If one file holds them all, name the table after it."
            )
