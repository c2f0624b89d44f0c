"""A subject's new responses, prepared as a finished run prepared its own."""

import logging
import re
from collections.abc import Sequence, Sized
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from data_modules.cache import digest
from data_modules.errors import InputError, first_line, listed
from data_modules.names import FOLDERS, Spellings
from data_modules.preparation import store
from data_modules.preparation.exported import Exported
from data_modules.preparation.units import check_units
from data_modules.readers.new_responses import (
    NewTrials,
    conformed,
    from_mne,
    in_model_order,
    read_new,
)
from data_modules.readers.plain.file_names import label
from data_modules.readers.plain.listings import SPLIT_WORDS
from data_modules.readers.plain.recordings import as_cell
from data_modules.readers.plain.sources import NO_IMAGE, check_array
from data_modules.readers.plain.subject_files import files_in, kind_of
from data_modules.subjects import (
    is_same,
    is_subject,
    perhaps_subjects,
    select_subjects,
    subject_in,
)

log = logging.getLogger(__name__)


class Prepared(NamedTuple):
    """Responses for a model, (rows, *shapes.response) in float32, and each row's name."""

    responses: np.ndarray
    names: list[str]


class Preparer:
    """Turns one subject's responses into a model's input. It needs no data set or cache.

    Trials of one image are averaged as in evaluation, and come in order of its name.
    Trials with no image each stand alone, as `row 1`, `row 2` and so on. A session that
    training did not have, or none, gets the statistics pooled over sessions.

    Attributes:
        subject: The subject's name.
        shape: The shape of one trial in an array of the voxels or channels in use.
        copies: The name that the run uses for each file that repeats another's content.
    """

    def __init__(self, exported: Exported, others: Sequence[str] = ()) -> None:
        """`others` are the run's other subjects, whose files are refused."""
        self._others = others
        self._own, self.subject, self.shape = exported, exported.subject, exported.shape
        self.copies = {k: v for k, v in exported.known.names.items() if k != v}
        folders = *FOLDERS, exported.known.folder
        self._spellings = Spellings(exported.known.names, Path("the run"), folders)

    @classmethod
    def load(
        cls,
        folder: str | Path,
        subject: str | int | None = None,
        shape: Sequence[int] | None = None,
    ) -> Self:
        """Open what a DataModule's `export` wrote.

        Args:
            folder: Where it was written.
            subject: Such as 1 or `sub-01`. It may be left out if there is only one.
            shape: The model's `shapes.response`. With it, a folder that has z-scoring
                statistics alone serves arrays.
        """
        folder = Path(folder).expanduser()
        present = sorted(path.stem for path in folder.glob("[!.]*.npz"))
        if not present:
            raise InputError(
                f"{folder} holds no subject's preparation, without which a model cannot "
                "read new responses. Restore the run's own files, or fit it again."
            )
        try:
            (name,) = select_subjects(subject, present)
        except (InputError, ValueError):
            raise InputError(
                f"The subject is {subject or 'not named'}, but the run has "
                f"{listed(present, 20)}. Name one of those."
            ) from None
        exported = Exported.read(folder, name, tuple(shape) if shape else None)
        return cls(exported, [other for other in present if other != name])

    def read(
        self, file: str | Path, table: str | Path | None = None, split: str | None = None
    ) -> Prepared:
        """Prepare a file of responses.

        Args:
            file: An array, NIfTI betas, epochs, a continuous recording, a file in the
                format of the run's public data set, or a subject's folder with its tables.
            table: The file's trials or events. A continuous recording needs one, and
                otherwise takes the one that is named after it.
            split: Keep only the trials that are `train`, `val` or `test`: by the run's
                own split, or for other images by the table's column.
        """
        if split is not None and split.casefold() not in SPLIT_WORDS:
            raise InputError(f"The split is '{split}'. Write train, val or test.")
        split = split and SPLIT_WORDS[split.casefold()]
        listing = Path(table).expanduser() if table else None
        place = self._own_part(Path(file).expanduser())
        new = read_new(place, listing, self._own.intake, self.shape, split)
        return self._finish(new, split)

    def _own_part(self, place: Path) -> Path:
        """`place` or, of a data set, this subject's folder. No other's may mix in."""
        files = [place]
        if place.is_dir():
            files = [f for f in files_in(place) if kind_of(f) or f.suffix == ".pt"]
            below = {folder for f in files for folder in f.relative_to(place).parents}
            own = [f for f in below if is_subject(f.name) and is_same(f.name, self.subject)]
            if len(own) == 1:
                return place / own[0]
        named = sorted(set(filter(None, map(subject_in, files))))
        if not named and (alike := perhaps_subjects(place, files, self.subject)):
            raise InputError(
                f"{place} holds responses under {listed(alike)}, which could be "
                f"subjects. If so, name {self.subject}'s own file or folder. If all are "
                f"{self.subject}'s, put them in a folder of that name."
            )
        strangers = [name for name in named if not is_same(name, self.subject)]
        if strangers and (named[1:] or any(is_same(named[0], s) for s in self._others)):
            raise InputError(
                f"{place} holds responses of {listed(named)}, but the subject is "
                f"{self.subject}. Name one subject's own file or folder, and that subject."
            )
        if strangers:
            log.warning(f"{place} names {named[0]}, but is read as {self.subject}'s.")
        return place

    def prepare(
        self,
        responses: Any,
        images: Sequence[str] | None = None,
        sessions: Sequence[str | int] | None = None,
    ) -> Prepared:
        """Prepare an array or MNE's `Epochs`, with each trial's image and session if known.

        `Epochs` are read as a file of them is, and their metadata may name both. For a run
        on recordings, an array holds epochs that are cut but not yet whitened, with the
        channels in the order of the subject's first file: all, or just those in use.
        """
        source, intake = Path("The Epochs object"), self._own.intake
        if hasattr(responses, "ch_names"):
            array, faults, noted = from_mne(responses, intake)
            images = noted.get("image") if images is None else images
            sessions = noted.get("session") if sessions is None else sessions
        else:
            source, array = Path("The array"), _as_array(responses)
            alone = array.ndim == len(self.shape) and array.shape[-1:] == self.shape[-1:]
            array = check_array(array[None] if alone else array, source)
            array, faults = in_model_order(array, source, intake), [""] * len(array)
        for name, given in (("images", images), ("sessions", sessions)):
            _check_each(name, given, len(array))
        if images is not None:
            images = list(map(as_cell, images))
            faults = [f if i else NO_IMAGE for f, i in zip(faults, images, strict=True)]
        new = NewTrials(
            [conformed(array, source, intake, self.shape)],
            [source],
            images,
            [""] * len(array) if sessions is None else [label(str(s)) for s in sessions],
            None,
            faults,
        )
        return self._finish(new, None)

    def _name(self, written: str) -> str:
        """The run's name for an image, which a table may write after the images' folder."""
        name = self._spellings.find(written)
        return self._own.known.names[name] if name else written

    def _sessions(self, written: list[str]) -> np.ndarray:
        """The run's names for sessions, of which `ses-01` and `1` are the same."""
        scalings = filter(None, (self._own.scaling, self._own.intake.whitening))
        known = [str(name) for scaling in scalings for name in scaling.sessions]
        names = {}
        for name in set(written) - set(known):
            if len(alike := {own for own in known if _bare(own) == _bare(name)}) == 1:
                names[name] = alike.pop()
        return np.array([names.get(name, name) for name in written])

    def _sides(self, images: list[str], stated: list[str] | None) -> list[str]:
        known = self._own.known
        if digest(images) == known.trials:
            return known.sides
        if known.splits is None and not known.names.keys().isdisjoint(images):
            raise InputError(
                "The run was split by run, not by image, so it knows the split only of "
                f"{self.subject}'s trials all together. Name that folder, or name no split."
            )
        pairs = zip(images, stated or [""] * len(images), strict=True)
        return [(known.splits or {}).get(name, side) for name, side in pairs]

    def _finish(self, new: NewTrials, split: str | None) -> Prepared:
        own, recipe = self._own, self._own.recipe
        sessions, usable = self._sessions(new.sessions), np.array(new.faults) == ""
        spelled = {name: self._name(name) for name in set(new.images or ())}
        images = [spelled[name] for name in new.images or ()]
        if split:
            usable &= (
                np.array(self._sides(images, new.splits)) == split if images else False
            )
        if not len(rows := np.flatnonzero(usable)):
            faults = listed(sorted(set(filter(None, new.faults))))
            raise InputError(
                f"{new.sources[0]} has no usable trials"
                + (f": they are {faults}." if all(new.faults) else "")
                + f" in the split '{split}'. Name no split, or give a table with the "
                "columns 'image' and 'split'." * (not all(new.faults))
            )
        blocks = new.blocks
        if whitening := own.intake.whitening:
            blocks = [whitening.apply(np.concatenate(blocks), sessions)]
        values = store.joined(blocks, new.sources, recipe)
        if images:
            most = recipe.test_repeats if split in (None, "test") else recipe.repeats
            groups = [each[:most] for each in store.repeats(np.array(images), rows)]
            names = [images[each[0]] for each in groups]
        else:
            groups = list(rows[:, None])
            names = [f"row {row + 1}" for row in rows]
        ends = np.cumsum([len(block) for block in new.blocks])
        parts = np.split(rows, rows.searchsorted(ends))
        for source, part in zip(new.sources, parts[:-1], strict=False):
            if len(part):
                check_units(own, values, sessions, part, source)
        chunks = store.model_chunks(values, sessions, groups, own.scaling, recipe.shape)
        return Prepared(np.concatenate(list(chunks)), names)


def _bare(session: str) -> str:
    return label(re.sub(r"^ses(sion)?[-_ ]?", "", session))


def _as_array(responses: Any) -> np.ndarray:
    try:
        return np.asarray(responses)
    except (RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"The responses do not make one array ({first_line(error)}). Give numbers "
            "that NumPy can read, in the same shape for every trial."
        ) from error


def _check_each(name: str, given: object, trials: int) -> None:
    """Refuse images or sessions that are not one for each trial."""
    if isinstance(given, Sized) and not isinstance(given, str):
        if len(given) != trials:
            raise InputError(
                f"There are {trials:,} responses, but {len(given):,} {name}. Give one "
                "for each."
            )
    elif given is not None:
        raise InputError(f"`{name}` is {given!r}. Give a list, with one for each response.")
