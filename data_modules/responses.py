"""A DataModule's brain side: from the options to each subject's prepared responses."""

import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from data_modules.errors import InputError, listed
from data_modules.folds import Folds
from data_modules.options import DataOptions
from data_modules.preparation import store
from data_modules.readers import recognise
from data_modules.readers.base import Layout
from data_modules.selection import Selection, Shares, select

log = logging.getLogger(__name__)

_NORMALISATIONS = {
    "session": "z-scores by session, from training trials",
    "pooled": "z-scores over all sessions, from training trials",
    "none": "none",
}


@dataclass(eq=False)
class Responses(DataOptions):
    """The chosen subjects' responses, split and prepared."""

    @cached_property
    def selection(self) -> Selection:
        """The chosen subjects' trials and the split."""
        layout = self.open_layout()
        if self.sessions and not layout.limits_sessions:
            log.info(
                "--data.sessions applies to NSD's own layouts. This data is used whole."
            )
        shares = Shares(
            self.train_fraction, self.val_fraction, self.test_fraction, self.split_seed
        )
        folds = Folds(self.folds, self.fold) if self.folds else None
        if folds and layout.dataset == "things-eeg":
            raise InputError(
                "THINGS-EEG2 is whitened with its own training recordings, so folds that "
                "test those would leak. Leave out --data.folds."
            )
        inherited = self.inherited or {}
        return select(layout, self.subjects, self.held_out, inherited, shares, folds)

    @property
    def fold_count(self) -> int:
        """The number of folds, whether or not one is chosen; 1 for a single split."""
        folds = self.selection.folds
        return folds.number(self.selection.tables) if folds else 1

    def open_layout(self) -> Layout:
        """The reader. A data set's DataModule overrides this to hand it its options."""
        root = Path(self.root).expanduser()
        images = Path(self.images).expanduser() if self.images else None
        return recognise(root)(root, images)

    @cached_property
    def _responses(self) -> dict[str, list[np.ndarray]]:
        return {name: self.selection.responses(name) for name in self.selection.tables}

    @cached_property
    def recipe(self) -> store.Recipe:
        """How all subjects' responses are prepared."""
        return self.make_recipe()

    def make_recipe(self) -> store.Recipe:
        """What a data set's DataModule overrides to prepare responses its own way."""
        return store.Recipe(
            self._common_shape(),
            self.average,
            self.repeats,
            self.test_repeats,
            z_score=self.normalisation != "none",
            pooled=self.normalisation == "pooled",
        )

    def _common_shape(self) -> tuple[int, ...]:
        """The shape that all subjects' responses are brought to."""
        own = {name: blocks[0].shape[1:] for name, blocks in self._responses.items()}
        largest = max(own.values())
        found = listed(f"{name} {shape}" for name, shape in own.items())
        if any(len(shape) > 1 for shape in own.values()):
            if len(set(own.values())) > 1:
                raise InputError(
                    f"The subjects' responses differ in shape: {found}. Give them the "
                    "same channels and times, or train them one at a time."
                )
            return largest
        if self.voxels and self.voxels < largest[0]:
            raise InputError(
                f"--data.voxels is {self.voxels:,}, which would discard data: the "
                f"responses are {found}. Set it to at least {largest[0]}, or to null. With "
                "--base, train the base run again with that number."
            )
        return (self.voxels,) if self.voxels else largest

    @cached_property
    def _fingerprints(self) -> dict[str, str]:
        return {name: self.selection.fingerprint(name) for name in self.selection.tables}

    @cached_property
    def prepared(self) -> dict[str, Path]:
        """Each subject's entry in the store of prepared responses."""
        return {
            name: store.prepare(
                self._responses[name],
                self.selection.layout.sources(name),
                table,
                self.selection.sides[name],
                self.recipe,
                self._fingerprints[name],
            )
            for name, table in self.selection.tables.items()
        }

    def describe(self) -> dict[str, Any]:
        """What was found, for the terminal and the results."""
        selection, layout = self.selection, self.selection.layout
        steps = layout.normalised, _NORMALISATIONS[self.normalisation]
        origin = "given" if selection.has_stated_split else "drawn"
        return {
            "layout": layout.name,
            "test_split": "folds" if self.folds else origin,
            "protocol": selection.protocol,
            "normalisation": "; then ".join(filter(None, steps)),
            "inherited": list(selection.inherited),
            "held_out": list(selection.held_out),
            "subjects": {name: self._describe(name) for name in selection.tables},
        }

    def _describe(self, subject: str) -> dict[str, Any]:
        about: dict[str, Any] = {"response": list(self._responses[subject][0].shape[1:])}
        about |= self.selection.counts(subject) | self.selection.layout.describe(subject)
        if left_out := self.selection.left_out(subject):
            about.setdefault("source", self.selection.layout.sources(subject)[0].name)
            about["trials_left_out"] = about.get("trials_left_out", {}) | left_out
        return about | {"fingerprint": self._fingerprints[subject]}
