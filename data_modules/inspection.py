"""A data set's description with all its problems, by the checks that a run makes.

A run stops at the first fault. Here each subject and each step is tried by itself, and
the later steps go on with whatever could be read.
"""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from data_modules.errors import listed, noting
from data_modules.images import ImageBrick, ImageFolder
from data_modules.inspection_values import Reliability, scan, split_half
from data_modules.labels import NoLabels, read_labels
from data_modules.progress import track
from data_modules.readers.base import Layout, Trials
from data_modules.responses import Responses
from data_modules.selection import Selection
from data_modules.splits import SPLITS
from data_modules.subjects import select_subjects

_SAMPLED = 32
"""How many rows are tried of NSD's 39 GB array of images."""


@dataclass
class Subject:
    """What could be found out about one subject.

    Attributes:
        shape: The shape of the responses: trials, then voxels or channels and times.
        counts: `Selection.counts`.
        left_out: `Selection.left_out`.
        repeats: The fewest and the most trials of an image, in each split.
    """

    shape: tuple[int, ...] = ()
    counts: dict[str, int] = field(default_factory=dict)
    left_out: dict[str, int] = field(default_factory=dict)
    repeats: dict[str, tuple[int, int]] = field(default_factory=dict)
    reliability: Reliability | None = None


class Inspection:
    """Looks through the data that `data`'s options name. No backbone is loaded.

    Attributes:
        layout: The reader.
        subjects: The chosen subjects.
        protocol: `Selection.protocol`, if a split could be made.
        labels: The labels' names; empty if there are none.
        problems: What would stop a run.
        notes: What would not, but is worth knowing.
    """

    def __init__(self, data: Responses) -> None:
        self._data, self.layout = copy(data), data.open_layout()
        present = self.layout.subjects()
        self.subjects = {s: Subject() for s in select_subjects(data.subjects, present)}
        self.protocol = ""
        self.labels: list[str] = []
        self.problems: list[str] = []
        self.notes: list[str] = []
        self._tables: dict[str, Trials] = {}
        self._blocks: dict[str, list[np.ndarray]] = {}
        self._sides: dict[str, list[str]] = {}
        self._crop: tuple[list[int], tuple[int, int]] | None = None

        for name in present if self.layout.shares_training_images else self.subjects:
            self._read(name)
        identities = self._images()
        if self._tables.keys() & self.subjects.keys():
            with noting(self.problems):
                self._split(identities)
        for name in track(self._blocks, len(self._blocks), "Reading the responses"):
            with noting(self.problems):
                self._values(name)
        with noting(self.problems):
            self._labels([name for name in self._shown() if name in identities])
        self.problems = list(dict.fromkeys(self.problems))

    def _read(self, name: str) -> None:
        missing: list[Path] = []
        found: list[str] = []
        with noting(found):
            self._tables[name] = self.layout.trials(name)
        if name in self.subjects:
            with noting(found):
                if not (missing := self.layout.missing([name])):
                    blocks = self._blocks[name] = self.layout.responses(name)
                    self.subjects[name].shape = (
                        sum(map(len, blocks)),
                        *blocks[0].shape[1:],
                    )
                    if table := self._tables.get(name):
                        table.check_rows(self.layout.sources(name)[0], blocks)
        self.problems += found
        if unnamed := [p for p in missing if not any(str(p) in each for each in found)]:
            self.problems.append(
                f"{name} lacks {listed(unnamed, 50)}. Add what is missing under that name, "
                "or leave the subject out with --data.subjects."
            )

    def _shown(self) -> list[str]:
        chosen = (table for name, table in self._tables.items() if name in self.subjects)
        return sorted({name for table in chosen for name in table.images})

    def _images(self) -> dict[str, str]:
        """Try the chosen subjects' images, and give the digests of all that are there."""
        images, tried = self.layout.images, set(self._shown())
        names = sorted({name for table in self._tables.values() for name in table.images})
        if isinstance(images, ImageFolder):
            # The reader has reported those that are missing.
            names = [name for name in names if (images.folder / name).is_file()]
        if isinstance(images, ImageBrick) and names:
            with noting(self.problems):
                images.check_reaches(names)
                for name in names[:: -(1 + len(names) // _SAMPLED)]:
                    images.check(name)
            return {name: name for name in names}

        def look(name: str) -> list[str]:
            with noting(found := list[str]()):
                (identities[name],) = images.identities([name])
                if name in tried:
                    images.check(name)
            return found

        identities: dict[str, str] = {}
        with ThreadPoolExecutor() as pool:
            for found in track(pool.map(look, names), len(names), "Reading the images"):
                self.problems += found
        return identities

    def _split(self, identities: dict[str, str]) -> None:
        data, readable = self._data, _Readable(self.layout, self._tables, identities)
        data.subjects = [name for name in self.subjects if name in self._tables]
        data.open_layout = lambda: readable  # type: ignore[assignment, method-assign, return-value]
        selection = replace(data.selection, layout=self.layout)
        self._tables |= selection.tables
        self.protocol = selection.protocol
        if copies := [f"{new} = {old}" for new, old in selection.copies.items()]:
            self.notes.append(f"Files with the same bytes count as one: {listed(copies)}.")
        for name, table in selection.tables.items():
            with noting(self.problems):
                self._count(name, replace(selection, tables={name: table}))
        whole = {
            name: table
            for name, table in selection.tables.items()
            if self.subjects[name].shape[:1] == (len(table.images),)
        }
        if whole:
            data.selection = replace(selection, tables=whole)
            self._crop = data.recipe.crop

    def _count(self, name: str, selection: Selection) -> None:
        subject, sides = self.subjects[name], selection.sides[name]
        subject.counts, subject.left_out = selection.counts(name), selection.left_out(name)
        trials = Counter(zip(sides, selection.tables[name].images, strict=True))
        for side in SPLITS:
            if repeats := [count for (its, _), count in trials.items() if its == side]:
                subject.repeats[side] = min(repeats), max(repeats)
        self._sides[name] = sides

    def _cropped(self, trials: np.ndarray) -> np.ndarray:
        return trials[:, self._crop[0], slice(*self._crop[1])] if self._crop else trials

    def _values(self, name: str) -> None:
        subject, blocks = self.subjects[name], self._blocks[name]
        known = len(self._sides.get(name, ())) == subject.shape[0]
        sides = self._sides[name] if known else ["train"] * subject.shape[0]
        training = np.array(sides) == "train"
        constant = scan(blocks, self.layout.sources(name), self._cropped, training)
        if len(flat := np.flatnonzero(constant.reshape(len(constant), -1).all(1))):
            kind = "voxels are constant" if constant.ndim == 1 else "channels are flat"
            axes = self.layout.axes(name)
            flat = np.take(self._crop[0], flat) if self._crop else flat
            which = listed(axes.channels[i] if axes else i for i in flat)
            self.notes.append(
                f"{name}: {len(flat):,} of {len(constant):,} {kind}, and tell nothing: "
                f"{which}{' (counted from 0)' * (not axes)}."
            )
        if known:
            table = self._tables[name]
            subject.reliability = split_half(blocks, table, self._cropped, training)

    def _labels(self, images: list[str]) -> None:
        place = self._data.annotations
        try:
            table = read_labels(
                self.layout, images, Path(place).expanduser() if place else None
            )
        except NoLabels:
            return
        self.labels = table.names


class _Readable:
    """A layout, cut down to the tables that could be read and the digests already taken."""

    def __init__(
        self, layout: Layout, tables: dict[str, Trials], identities: dict[str, str]
    ) -> None:
        self._layout, self._tables, self._identities = layout, tables, identities
        self.images, self.trials = self, tables.__getitem__

    def __getattr__(self, name: str) -> Any:
        return getattr(self._layout, name)

    def subjects(self) -> list[str]:
        return list(self._tables)

    def missing(self, subjects: list[str]) -> list[Path]:
        return []

    def identities(self, names: list[str]) -> list[str]:
        return [self._identities.get(name, name) for name in names]
