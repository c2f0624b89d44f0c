"""A DataModule's brain side: from the options to each subject's prepared responses."""

import logging
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from data_modules.cache import digest
from data_modules.errors import InputError, listed
from data_modules.images import ImageFolder
from data_modules.options import DataOptions
from data_modules.preparation import store
from data_modules.preparation.cleaning import Cleaning
from data_modules.preparation.cut_options import Wishes, common_cut
from data_modules.preparation.cutting import Cut
from data_modules.preparation.exported import Exported, Known
from data_modules.readers import recognise
from data_modules.readers.base import Layout
from data_modules.readers.intake import Intake
from data_modules.readers.plain.layout import Plain
from data_modules.roster import Roster, read_roster
from data_modules.selection import Selection, select
from data_modules.splits.draws import Shares
from data_modules.splits.folds import Folds
from data_modules.subjects import select_subjects

log = logging.getLogger(__name__)

_CUTTING = ("channels", "window", "rate", "baseline")
_CLEANING = ("highpass", "lowpass", "notch", "reference", "reject")

_NORMALISATIONS = {
    "session": "{} by session, from training trials",
    "pooled": "{} over all sessions, from training trials",
    "none": "none",
}


@dataclass(eq=False)
class Responses(DataOptions):
    """The chosen subjects' responses, split and prepared.

    Attributes:
        kept_split: The sides that an earlier run drew, which its images then keep. Set it
            before anything is read.
    """

    kept_split: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def selection(self) -> Selection:
        """The chosen subjects' trials and the split."""
        layout, inherited = self.open_layout(), list(self.inherited or ())
        # Before the tables, as reading those of raw EEG means cutting all its epochs.
        folds = self.folds_of(layout, self.fold)
        roster = read_roster(layout, self.subjects, self.held_out, inherited)
        return self.split(roster, folds)

    def folds_of(self, layout: Layout, fold: int | None) -> Folds | None:
        """The cross-validation, if any, at that fold."""
        if self.folds and layout.dataset == "things-eeg":
            raise InputError(
                "THINGS-EEG2 is whitened with its own training recordings, so folds that "
                "test those would leak. Leave out --data.folds."
            )
        return Folds(self.folds, fold) if self.folds else None

    def split(self, roster: Roster, folds: Folds | None) -> Selection:
        """These tables, split as the options say."""
        fractions = self.train_fraction, self.val_fraction, self.test_fraction
        shares = Shares(*fractions, self.split_seed, self.split_version)
        found = select(roster, self.inherited or {}, shares, folds, self.kept_split)
        most = max(len(set(table.sessions)) for table in found.tables.values())
        # THINGS-EEG2's readers merge its four.
        most = 4 if found.layout.dataset == "things-eeg" else most
        if self.sessions and most > self.sessions:
            log.info(
                "--data.sessions applies to NSD's own layouts. This data is used whole."
            )
        if found.has_stated_split and self.test_fraction != DataOptions.test_fraction:
            log.info("The data names its test images, so --data.test_fraction is not used.")
        return found

    @property
    def fold_count(self) -> int:
        """The number of folds, whether or not one is chosen; 1 for a single split."""
        folds = self.selection.folds
        return folds.number(self.selection.tables) if folds else 1

    @property
    def annotations_path(self) -> Path | None:
        """Where the label files are, if the user has said."""
        return Path(self.annotations).expanduser() if self.annotations else None

    def open_layout(self) -> Layout:
        """The reader. A data set's DataModule overrides this to hand it its options."""
        root = Path(self.root).expanduser()
        images = Path(self.images).expanduser() if self.images else None
        layout = recognise(root)(root, images)
        if isinstance(layout, Plain):
            cleaning = Cleaning(*(getattr(self, name) for name in _CLEANING))
            layout.wishes = Wishes(
                self.channels, self.window, self.rate, self.baseline, cleaning
            )
            layout.split_version = self.split_version
            layout.keeps_whole = self.split_by is None
            layout.centres_sessions = self.normalisation == "session"
        return layout

    @cached_property
    def _responses(self) -> dict[str, list[np.ndarray]]:
        return {name: self.selection.responses(name) for name in self.selection.tables}

    @cached_property
    def recipe(self) -> store.Recipe:
        """How all subjects' responses are prepared."""
        recipe = self.make_recipe()
        # A recipe that crops has seen to the channels, the window and the rate.
        names = () if self._cut else (*_CUTTING[3 * bool(recipe.crop) :], *_CLEANING)
        if idle := [
            f"--data.{name}" for name in names if getattr(self, name) not in (None, "all")
        ]:
            lacks = (
                "is preprocessed its own way"
                if recipe.crop
                else "has no channel names or times"
            )
            raise InputError(
                f"This data, in the {self.selection.layout.name} layout, {lacks}. Leave "
                f"out {listed(idle)}, or give recordings that MNE reads."
            )
        return recipe

    @cached_property
    def _cut(self) -> Cut | None:
        """How the chosen subjects' own recordings are cut, if they have such."""
        layout = self.selection.layout
        if not isinstance(layout, Plain):
            return None
        return common_cut({name: layout.intake(name).cut for name in self.selection.tables})

    def make_recipe(self) -> store.Recipe:
        """What a data set's DataModule overrides to prepare responses its own way."""
        cut, scaled = self._cut, self.normalisation != "none"
        whiten = cut.kinds if cut and cut.baseline and scaled else None
        return store.Recipe(
            self._common_shape(),
            self.average,
            self.repeats,
            self.test_repeats,
            z_score=scaled and not whiten,
            whiten=whiten,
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
        layout, names = self.selection.layout, self.selection.tables
        # Asked for together, the subjects' files are read side by side.
        layout.digests([path for name in names for path in layout.sources(name)])
        return {name: self.selection.fingerprint(name) for name in names}

    @cached_property
    def continuations(self) -> dict[str, str]:
        """A digest of the files that responses go on in, for each subject with any."""
        layout, names = self.selection.layout, self.selection.tables
        found = {name: layout.digests(layout.continuations(name)) for name in names}
        return {name: digest(own) for name, own in found.items() if own}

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
                self._fingerprints[name] + self.continuations.get(name, ""),
            )
            for name, table in self.selection.tables.items()
        }

    @cached_property
    def _cautions(self) -> list[str]:
        """`Selection.cautions`, said aloud once for a run."""
        found = self.selection.cautions()
        for caution in found if self.fold in (None, 1) else ():
            log.warning(caution)
        return found

    def describe(self) -> dict[str, Any]:
        """What was found, for the terminal and the results."""
        selection, layout = self.selection, self.selection.layout
        method = "MVNN" if self._cut and self._cut.baseline else "z-scores"
        steps = layout.normalised, _NORMALISATIONS[self.normalisation].format(method)
        more: dict[str, Any] = {"cautions": self._cautions} if self._cautions else {}
        if cut := self._cut:
            times = {"first": cut.times[0], "last": cut.times[-1]}
            more |= {"channels": cut.channels, "times": times, "rate": cut.rate}
        origin = "given" if selection.has_stated_split else "drawn"
        return {
            "layout": layout.name,
            "test_split": "folds" if self.folds else origin,
            "protocol": selection.protocol,
            "normalisation": "; then ".join(filter(None, steps)),
            "inherited": list(selection.inherited),
            "held_out": list(selection.held_out),
            "subjects": {name: self._describe(name) for name in selection.tables},
        } | more

    def export(self, subject: str | int, folder: str | Path) -> None:
        """Write all that `Preparer.load` needs to prepare the subject's new responses."""
        selection = self.selection
        (name,) = select_subjects(subject, list(selection.tables))
        images, sides = selection.tables[name].images, selection.sides[name]
        names = {image: image for image in selection.split} | selection.copies
        splits = None if self.folds == "runs" else selection.split
        stimuli = selection.layout.images
        own = stimuli.folder.name if isinstance(stimuli, ImageFolder) else Known.folder
        Exported(
            name,
            self._responses[name][0].shape[1:],
            selection.layout.intake(name) or Intake(),
            self.recipe,
            store.load_scaling(self.prepared[name], self.recipe),
            Known(splits, names, digest(images), sides, folder=own),
        ).save(Path(folder).expanduser())

    def _describe(self, subject: str) -> dict[str, Any]:
        about: dict[str, Any] = {"response": list(self._responses[subject][0].shape[1:])}
        about |= self.selection.counts(subject) | self.selection.layout.describe(subject)
        if left_out := self.selection.left_out(subject):
            about.setdefault("source", self.selection.layout.sources(subject)[0].name)
            about["trials_left_out"] = about.get("trials_left_out", {}) | left_out
        return about | {"fingerprint": self._fingerprints[subject]}
