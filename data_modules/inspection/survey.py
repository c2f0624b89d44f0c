"""A data set's description with all its problems, by the checks that a run makes.

A run stops at the first fault. Here each subject and each step is tried by itself, and
the later steps go on with whatever could be read.
"""

from collections import Counter
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from data_modules.errors import InputError, fault, listed, noting
from data_modules.inspection.images import try_images
from data_modules.inspection.values import Reliability, scan, split_half
from data_modules.labels import NoLabels, read_labels
from data_modules.progress import track
from data_modules.readers.base import SPLITS, Trials
from data_modules.readers.plain.layout import Plain
from data_modules.readers.plain.sources import Source
from data_modules.readers.plain.subject_files import ARRAY, Part, kind_of
from data_modules.responses import Responses
from data_modules.roster import Roster
from data_modules.selection import Selection
from data_modules.subjects import select_subjects


@dataclass
class Subject:
    """What could be found out about one subject.

    Attributes:
        shape: The shape of the responses: trials, then voxels or channels and times.
        counts: `Selection.counts`.
        left_out: `Selection.left_out`.
        about: `Layout.describe`.
        channels: The channels in use, if they have names.
        repeats: The fewest and the most trials of an image, in each split.
    """

    shape: tuple[int, ...] = ()
    counts: dict[str, int] = field(default_factory=dict)
    left_out: dict[str, int] = field(default_factory=dict)
    about: dict[str, Any] = field(default_factory=dict)
    channels: list[str] = field(default_factory=list)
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
        self._crops: dict[str, tuple[list[int], tuple[int, int]] | None] = {}

        for name in present if self.layout.shares_training_images else self.subjects:
            self._read(name)
        shown = {s: set(table.images) for s, table in self._tables.items()}
        used = {image for name in self.subjects for image in shown.get(name, ())}
        names = sorted(set().union(*shown.values()))
        identities = try_images(self.layout.images, names, used, self.problems)
        if self._tables.keys() & self.subjects.keys():
            with noting(self.problems):
                # An image that cannot be read stands for itself.
                self._split({name: identities.get(name, name) for name in names})
        for name in track(self._blocks, len(self._blocks), "Reading the responses"):
            with noting(self.problems):
                self._values(name)
        with noting(self.problems):
            self._labels(sorted(used & identities.keys()))
        self.problems = list(dict.fromkeys(self.problems))

    def _read(self, name: str) -> None:
        missing: list[Path] = []
        found: list[str] = []
        with noting(found):
            self._tables[name] = self.layout.trials(name)
        if name in self.subjects:
            with noting(found):
                if not (missing := self.layout.missing([name])):
                    self._read_responses(name)
        self.problems += found
        if unnamed := [p for p in missing if not any(str(p) in each for each in found)]:
            self.problems.append(
                f"{name} lacks {listed(unnamed, 50)}. Add what is missing under that name, "
                "or leave the subject out with --data.subjects."
            )

    def _read_responses(self, name: str) -> None:
        file = self.layout.sources(name)[0]
        try:
            blocks = self.layout.responses(name)
            if table := self._tables.get(name):
                table.check_rows(file, blocks)
                self.subjects[name].about = self.layout.describe(name)
        except InputError as error:
            if not (isinstance(self.layout, Plain) and kind_of(file) == ARRAY):
                raise
            # A bare array's values can be looked at without a table that fits it.
            fault(str(error))
            blocks = [Source(Part(ARRAY, file, None)).array()]
        self._blocks[name] = blocks
        self.subjects[name].shape = (sum(map(len, blocks)), *blocks[0].shape[1:])

    def _split(self, identities: dict[str, str]) -> None:
        chosen = [name for name in self.subjects if name in self._tables]
        roster = Roster(self.layout, dict(self._tables), identities, chosen, [])
        data, every = self._data, self._data.folds and not self._data.fold
        folds = data.folds_of(self.layout, 1 if every else data.fold)
        data.selection = selection = data.split(roster, folds)
        self.notes += selection.cautions()
        self._tables |= selection.tables
        self.protocol = selection.protocol
        if copies := [f"{new} = {old}" for new, old in selection.copies.items()]:
            self.notes.append(f"Files with the same bytes count as one: {listed(copies)}.")
        for name, table in selection.tables.items():
            with noting(self.problems):
                self._count(name, replace(selection, tables={name: table}))
        for fold in range(2, data.fold_count + 1) if every else ():
            with noting(self.problems):
                self._try(data.split(roster, data.folds_of(self.layout, fold)))
        whole = {
            name: table
            for name, table in selection.tables.items()
            if self.subjects[name].shape[:1] == (len(table.images),)
        }
        if whole:
            data.selection = replace(selection, tables=whole)
            self._crops = dict.fromkeys(whole, data.recipe.crop)

    def _try(self, selection: Selection) -> None:
        for name, table in selection.tables.items():
            with noting(self.problems):
                replace(selection, tables={name: table}).counts(name)

    def _count(self, name: str, selection: Selection) -> None:
        subject, sides = self.subjects[name], selection.sides[name]
        subject.counts, subject.left_out = selection.counts(name), selection.left_out(name)
        trials = Counter(zip(sides, selection.tables[name].images, strict=True))
        for side in SPLITS:
            if repeats := [count for (its, _), count in trials.items() if its == side]:
                subject.repeats[side] = min(repeats), max(repeats)
        self._sides[name] = sides

    def _values(self, name: str) -> None:
        subject, blocks = self.subjects[name], self._blocks[name]
        crop, axes = self._crops.get(name), self.layout.axes(name)
        if axes:
            subject.channels = (
                [axes.channels[i] for i in crop[0]] if crop else axes.channels
            )

        def cropped(trials: np.ndarray) -> np.ndarray:
            return trials[:, crop[0], slice(*crop[1])] if crop else trials

        known = len(self._sides.get(name, ())) == subject.shape[0]
        sides = self._sides[name] if known else ["train"] * subject.shape[0]
        training = np.array(sides) == "train"
        constant = scan(blocks, self.layout.sources(name), cropped, training)
        if len(flat := np.flatnonzero(constant.reshape(len(constant), -1).all(1))):
            kind = "voxels are constant" if constant.ndim == 1 else "channels are flat"
            flat = np.take(crop[0], flat) if crop else flat
            which = listed(axes.channels[i] if axes else i for i in flat)
            self.notes.append(
                f"{name}: {len(flat):,} of {len(constant):,} {kind}, and tell nothing: "
                f"{which}{' (counted from 0)' * (not axes)}."
            )
        if known:
            table = self._tables[name]
            subject.reliability = split_half(blocks, table, cropped, training)

    def _labels(self, images: list[str]) -> None:
        with suppress(NoLabels):
            self.labels = read_labels(
                self.layout, images, self._data.annotations_path
            ).names
