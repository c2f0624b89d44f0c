"""Tables of trials and of events: which image each row showed, and when."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from data_modules.errors import InputError, fault
from data_modules.readers.base import UNUSED, Trials
from data_modules.readers.plain.file_names import entity, label, naming, session_of, stem
from data_modules.readers.tables import read_table, report_empty

SPLIT_WORDS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}

_COLUMNS = ("image", "stim_file", "split", "session", "concept", "run", "block", "file")
_TIMES = ("onset", "sample")
_GROUPS = ("run", "block")
_OPTIONAL = ("split", "concept", *_GROUPS)


@dataclass(frozen=True)
class Listing:
    """The rows of a table that concern one file of responses.

    Attributes:
        source: The table.
        file: The responses.
        lines: Each row's line in the table.
        columns: The cells by column. `image` is empty for an event that showed none.
        whole: The lines of all the table's rows, whichever file they concern.
    """

    source: Path
    file: Path
    lines: list[int]
    columns: dict[str, list[str]]
    whole: list[int]

    @classmethod
    def read(cls, path: Path, file: Path, named: bool = True) -> Self:
        """The table's rows for `file`. Unless `named`, onsets or sessions will do."""
        instead = ("stim_file", *(() if named else (*_TIMES, "session")))
        every = (*_COLUMNS, *_TIMES)
        lines, columns = read_table(path, "image", every, every, instead)
        whole = cls(path, file, lines, columns, lines)
        if (key := "image" if "image" in columns else "stim_file") in columns:
            if not columns.keys() & _TIMES:
                whole.filled(key)
            columns["image"] = ["" if x.casefold() == "n/a" else x for x in columns[key]]
        return whole if whole.named_after_file else whole._own_rows()

    @classmethod
    def of_metadata(cls, file: Path, metadata: dict[str, list[str]]) -> Self:
        """The table that epochs carry with them. Its lines count the epochs."""
        lines = list(range(1, len(metadata["image"]) + 1))
        columns = {key: metadata[key] for key in (*_COLUMNS, *_TIMES) if key in metadata}
        return cls(file, file, lines, columns, lines)

    @property
    def named_after_file(self) -> bool:
        """Whether the table is that file's alone."""
        table, file = self.source, self.file
        return table.parent == file.parent and stem(table.name) == stem(file.name)

    def _own_rows(self) -> Self:
        """A table for several files says which each row is from, by name or by run."""
        run = entity(self.file.name, "run")
        files, runs = (self.columns.get(key, []) for key in ("file", "run"))
        own = naming(self.file, files)
        rows = [i for i, cell in enumerate(files) if cell in own] or [
            i for i, cell in enumerate(runs) if run and _bare(cell, "run") == run
        ]
        if (session := session_of(self.file)) and "session" in self.columns:
            cells = self.columns["session"]
            pool = rows or range(len(cells))
            rows = [i for i in pool if _bare(cells[i], "ses|session") == session] or rows
        return self.take(rows) if rows else self

    def take(self, rows: Iterable[int]) -> Self:
        """Only these rows."""
        rows = list(rows)
        columns = {name: [cells[i] for i in rows] for name, cells in self.columns.items()}
        return replace(self, lines=[self.lines[i] for i in rows], columns=columns)

    @property
    def images(self) -> Sequence[str | int]:
        """Each row's image, or its line if the table names none."""
        return self.columns.get("image", self.lines)

    @property
    def shown(self) -> list[int]:
        """The rows that showed an image."""
        return [i for i, x in enumerate(self.images) if x]

    def filled(self, name: str) -> list[str]:
        """A column that may have no gaps; empty if there is no such column."""
        cells = self.columns.get(name, [])
        if "" in cells:
            empty = [n for n, cell in zip(self.lines, cells, strict=True) if not cell]
            report_empty(self.source, name, empty)
        return cells

    def groups(self, name: str) -> list[str]:
        """A column such as `run`; empty if it is absent, or no row fills it in."""
        cells = self.columns.get(name, [])
        return cells if any(cells) else []

    def labels(self, name: str, default: str | None = None) -> list[str]:
        """Each row's session, run or block in one spelling, or else `default`."""
        return list(map(label, self.groups(name))) or [default or ""] * len(self.lines)

    def check_groups(self) -> None:
        """Refuse a row without its run or block, which a split could not keep whole."""
        for name in filter(self.groups, _GROUPS):
            self.filled(name)

    @property
    def clock(self) -> str | None:
        """The column that gives the rows' times."""
        return next((name for name in _TIMES if name in self.columns), None)

    def seconds(self, rate: float) -> np.ndarray | None:
        """Each row's time, NaN where that is no number; None if the table has no times."""
        if not (name := self.clock):
            return None
        cells = self.columns[name]
        points = any("." in cell and "," not in cell for cell in cells)
        # Beside decimal points, or in whole numbers, a comma may separate thousands.
        comma = "." if name == "onset" and not points else ","
        values = np.array([_number(cell.replace(",", comma)) for cell in cells])
        return values if name == "onset" else values / rate

    def _at(self, row: int | np.integer) -> str:
        return f"{self.source}, line {self.lines[row]}: the {self.clock}"

    def samples(self, rate: float) -> np.ndarray:
        """Each row's time as a sample at `rate`."""
        if (seconds := self.seconds(rate)) is None:
            raise InputError(
                f"{self.source} has no column named 'onset', which the continuous "
                f"recording {self.file.name} needs. Add one, in seconds from its start."
            )
        cells, values = self.filled(str(self.clock)), (seconds * rate).round()
        known = np.abs(values) < 2**40
        for row in np.flatnonzero(~known & (np.array(cells) != ""))[:1]:
            fault(f"{self._at(row)} is '{cells[row]}'. Write a plain number, such as 12.5.")
        # While faults are only noted, such a row counts as outside the recording.
        values = np.where(known, values, -(2**40) - np.arange(len(values))).astype(int)
        _, first, own = np.unique(values, return_index=True, return_inverse=True)
        for row in np.flatnonzero(first[own] != np.arange(len(values)))[:1]:
            fault(
                f"{self._at(row)} {cells[row]} is also that of line "
                f"{self.lines[first[own[row]]]}. Give each image its own onset, and each "
                "recording its own table or a column 'file'."
            )
        return values

    def check_within(self, onsets: np.ndarray, rate: float, samples: int) -> None:
        """Refuse the rows' `onsets` if one is after the recording's end."""
        for row in np.flatnonzero(onsets > samples)[:1]:
            raise InputError(
                f"{self._at(row)} is {self.columns[str(self.clock)][row]}, but "
                f"{self.file.name} ends after {samples / rate:g} s ({samples:,} samples). "
                "Give onsets in seconds from the start of that recording."
            )

    def splits(self) -> list[str]:
        """Each row's stated split."""
        cells = self.filled("split")
        for word in dict.fromkeys(
            c for c in cells if c and c.casefold() not in SPLIT_WORDS
        ):
            fault(
                f"{self.source}, line {self.lines[cells.index(word)]}: the split is "
                f"'{word}'. Write train, val or test."
            )
        return [SPLIT_WORDS.get(cell.casefold(), UNUSED) for cell in cells]


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return math.nan


def _bare(cell: str, key: str) -> str:
    return entity(cell, key) or label(cell)


def as_trials(
    listings: Sequence[Listing], names: Callable[[Listing], list[str]], session: str
) -> Trials:
    """One table for all of a subject's files. `session` is for rows that name none."""
    joined: dict[str, list[str]] = {k: [] for k in ("image", "session", *_OPTIONAL)}
    for number, listing in enumerate(listings):
        count = len(listing.lines)
        sessions = list(map(label, listing.filled("session")))
        sessions = sessions or [session_of(listing.file) or session] * count
        # Each file is a run at least, and each run a block.
        runs, blocks = (listing.labels(name, "1") for name in _GROUPS)
        places = [f"{number}/{s}/{r}" for s, r in zip(sessions, runs, strict=True)]
        joined["image"] += names(listing)
        joined["session"] += sessions
        joined["split"] += listing.splits()
        joined["concept"] += [cell.casefold() for cell in listing.filled("concept")]
        joined["run"] += places
        joined["block"] += map("{}/{}".format, places, blocks)
    for name in ("split", "concept"):
        lacking = [each.source for each in listings if name not in each.columns]
        if joined[name] and lacking:
            raise InputError(
                f"{lacking[0]} has no column '{name}', though the subject's other tables "
                "do. Add it there, or remove it from all."
            )
    images, tables = joined["image"], {each.source for each in listings}
    if not listings[1:] and not listings[0].groups("run"):
        joined["run"] = []
    if not any(each.groups("block") for each in listings):
        joined["block"] = []
    split, concept, run, block = (joined[name] or None for name in _OPTIONAL)
    source = listings[0].source if len(tables) == 1 else listings[0].source.parent
    return Trials(source, images, split, joined["session"], concept, run, block)


def without_partial_groups(trials: Trials, listings: Sequence[Listing]) -> Trials:
    """As splits up to version 3 saw them: with no runs, or blocks, if a row lacks one."""
    if any("" in each.columns.get("run", ()) for each in listings):
        trials = replace(trials, runs=None)
    if any("" in each.columns.get("block", [""]) for each in listings):
        trials = replace(trials, blocks=None)
    return trials
