"""Reading a subject's new files into the form that the run's reader gave."""

import logging
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from data_modules.errors import InputError, listed
from data_modules.readers.intake import Intake
from data_modules.readers.nsd.volumes import hdf5_betas, read_session
from data_modules.readers.plain.file_names import naming, session_of
from data_modules.readers.plain.listings import Listing, as_trials
from data_modules.readers.plain.recordings import Recording
from data_modules.readers.plain.sources import Source, check_array, check_shared
from data_modules.readers.plain.subject_files import (
    ARRAY,
    RECORDING,
    VOLUMES,
    Part,
    find_parts,
    kind_of,
    table_for,
)
from data_modules.readers.things_eeg import single_files

log = logging.getLogger(__name__)


class NewTrials(NamedTuple):
    """Blocks of responses with their files, and what is known of each trial."""

    blocks: list[np.ndarray]
    sources: list[Path]
    images: list[str] | None
    sessions: list[str]
    splits: list[str] | None
    faults: list[str]


def conformed(
    array: np.ndarray, source: Path, intake: Intake, shape: tuple[int, ...]
) -> np.ndarray:
    """`array` cut to the run's regions and in its units, if its trials have `shape`."""
    if intake.columns is not None and array.shape[1:] == intake.columns.shape:
        array = array[:, intake.columns]
    if array.shape[1:] != shape:
        what = "voxels" if len(shape) == 1 else "channels and times"
        raise InputError(
            f"{source} has the shape {array.shape}. Expected (trials, "
            f"{', '.join(map(str, shape))}): the {what} that this subject was trained on, "
            "in their order. Check that the file and the subject go together."
        )
    if intake.divisor != 1 and array.dtype.kind == "i":
        return array.astype(np.float32) / intake.divisor
    return array


def in_model_order(array: np.ndarray, source: Path, intake: Intake) -> np.ndarray:
    """Epochs with the channels in use, from all or those in the subject's files' order."""
    if not (intake.cut and intake.recorded):
        return array
    channels, times = intake.cut.channels, intake.cut.times
    used = [name for name in intake.recorded if name in channels]
    for names in (intake.recorded, used):
        if array.shape[1:] == (len(names), len(times)):
            return array[:, [names.index(name) for name in channels]]
    raise InputError(
        f"{source} has the shape {array.shape}. Expected (trials, {len(used)}, "
        f"{len(times)}): the channels {listed(used, 64)} in that order, from {times[0]:g} "
        f"to {times[-1]:g} s. MNE's epochs need no such care, as they are read by name."
    )


def from_mne(
    epochs: Any, intake: Intake
) -> tuple[np.ndarray, list[str], dict[str, list[str]]]:
    """MNE's `Epochs` as the reader would give them, with their faults and metadata."""
    import mne

    source = Path(f"The {type(epochs).__name__} object")
    if not isinstance(epochs, mne.BaseEpochs):
        raise InputError(
            f"{source} has no single trials. Cut a recording with mne.Epochs, or save it "
            "and name that file with its table of onsets."
        )
    with mne.use_log_level("error"):
        recording = Recording(source, epochs.copy().load_data())
    if intake.cut:
        values, timing = intake.cut.apply(recording, None)
        return values, timing.faults, recording.metadata
    if not intake.axes:
        raise InputError(
            f"{source} is read by its channels' names, but this subject was trained on "
            "responses that have none. Give an array like those, such as from get_data()."
        )
    ours, theirs = intake.axes.times, epochs.times
    if not np.allclose(theirs[[0, -1]], [ours[0], ours[-1]], 0, 0.6 / intake.axes.rate):
        raise InputError(
            f"{source} runs from {theirs[0]:g} to {theirs[-1]:g} s at {recording.rate:g} "
            f"Hz, but this subject was trained on {intake.axes.summary()}. Crop and "
            "resample it to those times."
        )
    values = recording.header.get_data(recording.named(intake.axes.channels))
    return values, [""] * len(values), recording.metadata


def _hdf5(file: Path, intake: Intake) -> np.ndarray:
    """A session of raw NSD, or MindEye2's betas."""
    with hdf5_betas(file) as betas:
        if betas.ndim != 4 or not intake.grid:
            return check_array(betas[()], file)
        if (grid := betas.shape[:0:-1]) != intake.grid.mask.shape:
            raise InputError(
                f"{file} is on the grid {grid}, but the subject's mask is on "
                f"{intake.grid.mask.shape}. Check that the file is this subject's."
            )
    return read_session(file, intake.grid.mask)


def _values(source: Source, intake: Intake) -> tuple[np.ndarray, list[str] | None]:
    """A file's trials, and the fault of each if they can have any."""
    if source.kind == ARRAY:
        is_npy = kind_of(source.file) == ARRAY
        array = source.array() if is_npy else _hdf5(source.file, intake)
        return in_model_order(array, source.file, intake), None
    if source.kind == VOLUMES and intake.grid:
        return intake.grid.betas(source.file), None
    if source.kind == RECORDING and intake.cut:
        epochs, timing = intake.cut.apply(source.recording, source.onsets)
        return epochs, timing.faults
    own = VOLUMES if intake.grid else RECORDING if intake.cut else ARRAY
    raise InputError(
        f"{source.file} is one of the {source.kind}, but the run keeps only what it takes "
        f"to read this subject's {own}. Give the responses in that form."
    )


def _check_meant(listing: Listing) -> None:
    """Refuse onsets that are another recording's, which would fit this one unnoticed."""
    cells = listing.columns.get("file", [])
    others = sorted(cell for cell in set(cells) if kind_of(Path(cell)) == RECORDING)
    if others and not listing.named_after_file and not naming(listing.file, cells):
        raise InputError(
            f"{listing.source} has the onsets of {listed(others, 3)}, and not of "
            f"{listing.file.name}. Name that file's table, or remove the column 'file'."
        )


def _sources(place: Path, table: Path | None) -> list[Source]:
    kind = kind_of(place)
    if place.is_dir() and kind != RECORDING:
        if table:
            raise InputError(
                f"{place} is a folder, whose own tables are used. Name no table, or name "
                "one file of responses."
            )
        sources = [Source(part) for part in find_parts(place)]
        check_shared(sources)
        return sources
    if not kind and place.suffix.lower() not in (".hdf5", ".h5", ".mat"):
        raise InputError(
            f"{place} is no known kind of responses. Expected a .npy array, NIfTI betas, "
            "or epochs or a recording that MNE reads."
        )
    source = Source(Part(kind or ARRAY, place, table), named=False)
    if source.continuous and not table:
        source.table = table_for(place, [], choose=True)
        if not source.table:
            raise InputError(
                f"{place} is a continuous recording. Name a table with a column 'onset', "
                "in seconds from its start."
            )
        log.info(f"Using the table {source.table}")
    if source.table and (own := len(source.listed.lines)) < len(source.listed.whole):
        log.info(f"Using the {own:,} rows of {source.table} that name {place.name}'s run.")
    elif source.table and source.continuous:
        _check_meant(source.listed)
    return [source]


def _from_things(
    files: list[Path], intake: Intake, shape: tuple[int, ...], split: str | None
) -> NewTrials:
    new = NewTrials([], [], images := list[str](), [], None, [])
    wanted = [f for f in files if (single_files.side_of(f) == "test") == (split == "test")]
    for file in wanted if split and wanted else files:
        epochs, shown = single_files.read_file(file, intake)
        new.blocks.append(conformed(epochs, file, intake, shape))
        new.sources.append(file)
        new.sessions.extend([session_of(file) or ""] * len(shown))
        new.faults.extend([""] * len(shown))
        images += shown
    return new


def read_new(
    place: Path,
    table: Path | None,
    intake: Intake,
    shape: tuple[int, ...],
    split: str | None,
) -> NewTrials:
    """The trials in a file or a subject's folder, of which only `split` may be needed."""
    if not place.exists():
        raise InputError(f"{place} is missing. Name a file of responses.")
    if intake.axes and (files := single_files.own_files(place)):
        if table:
            raise InputError(f"{place} names its own images. Leave out the table.")
        return _from_things(files, intake, shape, split)
    sources, blocks, faults = _sources(place, table), [], []
    for source in sources:
        values, own = _values(source, intake)
        rows = source.rows(len(values))
        blocks.append(conformed(values[rows], source.file, intake, shape))
        faults += np.array(own or [""] * len(values))[rows].tolist()
    if counts := Counter(filter(None, faults)):
        log.info(f"Left out: {listed(f'{n:,} {why}' for why, n in counts.items())}.")
    files = [source.file for source in sources]
    if not sources[0].has_table:
        sessions = [session_of(place) or ""] * len(faults)
        return NewTrials(blocks, files, None, sessions, None, faults)
    listings = [source.trials for source in sources]
    # As in training, a file with no session beside files that have one is from the first.
    others = any(session_of(each.file) or "session" in each.columns for each in listings)
    trials = as_trials(listings, lambda own: own.columns.get("image", []), "1" * others)
    return NewTrials(
        blocks, files, trials.images or None, trials.sessions, trials.splits, faults
    )
