"""Which row of a table each saved epoch is. Equal counts alone do not tell."""

import operator
from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np

from data_modules.errors import InputError
from data_modules.names import bare
from data_modules.readers.plain.listings import Listing
from data_modules.readers.plain.recordings import Recording
from data_modules.readers.plain.row_order import out_of_order, sorted_by
from data_modules.readers.plain.table_clocks import by_clock
from data_modules.splits import Since

_JITTER = 0.1
"""The seconds by which a table and the triggers may differ on a gap between trials."""


def paired(listing: Listing, recording: Recording, version: int) -> Listing:
    """The row of each epoch; or the whole table, if its length fits no reading.

    Of the readings that the counts allow, one must agree with the images in the epochs'
    metadata and with the codes and times of their events, as far as those are known.
    `version` is that of the split's rules, so that a stored run keeps its pairing.
    """
    readings = list(_by_count(listing, recording))
    seconds = listing.seconds(recording.event_rate)
    if seconds is None:
        late = [""] * len(readings)
    elif _is_eeglab(recording):
        readings += [_as_recorded(listing, rows, seconds, version) for rows in readings]
        late = [""] * len(readings)
    else:
        by_time = partial(_by_time, listing, recording, seconds, version)
        late = list(map(by_time, readings))
        if all(late):
            found = [r for r in _by_onset(listing, recording, seconds) if not by_time(r)]
            readings, late = readings + found, late + [""] * len(found)
        if all(late) and _evenly_spaced(recording):
            late = [""] * len(readings)
    if not readings:
        return listing
    objections = [
        _by_name(listing, recording, rows)
        or _by_code(listing, recording, rows, version)
        or no
        for rows, no in zip(readings, late, strict=True)
    ]
    if all(objections):
        raise InputError(
            f"{listing.source} does not fit the epochs in {recording.path.name}: "
            f"{objections[0]}. Give the table a row for each saved epoch or for each "
            "event that they were cut at, in their order. If a column is the wrong one, "
            "remove it."
        )
    fitting = [rows for rows, no in zip(readings, objections, strict=True) if not no]
    return listing.take(_settled(listing, recording, fitting))


def stated_onsets(events: Listing, recording: Recording, version: int) -> np.ndarray | None:
    """The seconds in the epochs' `paired` rows, if their events are not the real times."""
    if (seconds := events.seconds(recording.event_rate)) is None:
        return None
    if events.source == recording.path:
        doubted = _metadata_counts(recording, seconds, version)
    elif _is_eeglab(recording):
        return seconds
    else:
        doubted = _evenly_spaced(recording)
    rows = np.arange(len(seconds))
    made_up = doubted and _by_time(events, recording, seconds, version, rows)
    return seconds if made_up else None


def _metadata_counts(recording: Recording, seconds: np.ndarray, version: int) -> bool:
    """The metadata's times may mean anything, so they replace only doubtful events."""
    if _numbered(recording):
        return version >= Since.SORTED_TABLES
    if version < Since.EVERY_ONSET or not seems_made_up(recording):
        return False
    # The events' own times in smaller units would hide the overlaps that the events show.
    gaps = np.diff(recording.header.events[:, 0]) / recording.event_rate
    scale = np.diff(seconds) / gaps
    scale = scale[np.isfinite(scale)]
    return not (np.allclose(scale, scale[:1], rtol=0.1) and (scale >= 1).all())


def seems_made_up(recording: Recording) -> bool:
    """Whether all its events keep one beat to the sample, as real ones seldom do."""
    gaps = _gaps(recording)
    return not len(gaps) or not (gaps % max(1, np.median(gaps))).any()


def _is_eeglab(recording: Recording) -> bool:
    """Its events are places in the file, and say nothing of when they were recorded."""
    return recording.path.suffix.casefold() == ".set"


def _evenly_spaced(recording: Recording) -> bool:
    """Such events were made up if they fit no reading, as `EpochsArray`'s are."""
    return len(set(_gaps(recording))) < 2 or _numbered(recording)


def _numbered(recording: Recording) -> bool:
    """Whether its events count the epochs. Dropping or joining some leaves holes."""
    return bool(len(gaps := _gaps(recording)) and np.median(gaps) == 1)


def _gaps(recording: Recording) -> np.ndarray:
    return np.diff(np.sort(recording.header.events[:, 0]))


def _as_recorded(
    listing: Listing, rows: np.ndarray, seconds: np.ndarray, version: int
) -> np.ndarray:
    """`rows`, with each run's in the order of their onsets."""
    ordered = rows.copy()
    for own in by_clock([listing.take(rows)], seconds[rows], version):
        ordered[own] = rows[own][seconds[rows[own]].argsort()]
    return ordered


def _pools(listing: Listing) -> tuple[np.ndarray, np.ndarray]:
    """Epochs may have been cut at all rows, or at those that showed an image."""
    return np.arange(len(listing.lines)), np.array(listing.shown, int)


def _by_count(listing: Listing, recording: Recording) -> Iterator[np.ndarray]:
    """Each epoch's row, in every way that the counts allow, the likeliest first."""
    epochs = recording.header
    asked = np.array(["IGNORED" not in reasons for reasons in epochs.drop_log])
    places = (
        # MNE remembers each epoch's place among all events, even those that it dropped.
        (len(asked), epochs.selection),
        (asked.sum(), (asked.cumsum() - 1)[epochs.selection]),
        (len(epochs), np.arange(len(epochs))),
    )
    for count, place in places:
        yield from (rows[place] for rows in _pools(listing) if len(rows) == count)


def _by_onset(
    listing: Listing, recording: Recording, seconds: np.ndarray
) -> Iterator[np.ndarray]:
    """Each epoch's row in a table that has another order."""
    events = recording.header.events[:, 0]
    for rows in _pools(listing):
        if len(rows) == len(events) and np.isfinite(seconds[rows]).all():
            yield rows[seconds[rows].argsort()][events.argsort().argsort()]


def _by_name(listing: Listing, recording: Recording, rows: np.ndarray) -> str:
    """The first epoch whose metadata names another of the table's images than its row."""
    written, noted = listing.columns.get("image", []), recording.metadata.get("image", [])
    if not noted:
        return ""
    known = {name: bare(name) for name in set(written) if name}
    names = set(known.values())
    for epoch, (row, name) in enumerate(zip(rows, noted, strict=False), 1):
        if bare(name) in names and bare(name) != known.get(written[row]):
            return (
                f"the metadata of epoch {epoch} has the image {name}, but line "
                f"{listing.lines[row]} has {written[row] or 'none'}"
            )
    return ""


def _by_code(listing: Listing, recording: Recording, rows: np.ndarray, version: int) -> str:
    """That a sorted table's images are not where event codes with their counts are.

    Rejected epochs leave a code fewer than its image has rows, or none.
    """
    listed = np.array(listing.images)
    if version < Since.SORTED_TABLES or not sorted_by(listed):
        return ""
    images, codes = listed[rows], recording.header.events[:, 2]
    pool = images
    if version >= Since.SORTED_BY_ANYTHING:
        pool = listed[listing.shown] if all(images) else listed
    ours, theirs = (sorted(Counter(each).values(), reverse=True) for each in (pool, codes))
    enough = len(set(images)) / 2 < len(theirs) <= len(ours)
    own_codes = enough and all(map(operator.le, theirs, ours))
    wrong = own_codes and len(set(zip(images, codes, strict=True))) > len(theirs)
    return "the table is sorted by image, but by their codes the epochs are not" * wrong


def _by_time(
    listing: Listing,
    recording: Recording,
    seconds: np.ndarray,
    version: int,
    rows: np.ndarray,
) -> str:
    """The first two epochs that lie further apart, or closer, than their rows.

    Only gaps are compared, since a table's clock may start anywhere, and anew in each run.
    """
    order = recording.header.events[:, 0].argsort()
    gaps = np.diff(recording.header.events[order, 0]) / recording.event_rate
    stated = np.diff(seconds[rows := rows[order]])
    if not len(gaps):
        return ""
    wrong = np.abs(gaps - stated) > min(_JITTER, np.median(gaps) / 2) + gaps / 1000
    onward = np.diff(rows) > 0
    wrong &= ~(onward & (stated < 0)) | ((stated < 0).mean() > 0.25)
    for name in listing.columns.keys() & {"session", "run", "block"}:
        cells = np.array(listing.columns[name])[rows]
        changed = cells[1:] != cells[:-1]
        # In a table sorted by image, nearly every row has another run than the last.
        in_runs = changed.sum() < max(len(set(cells)), len(cells) / 2)
        if in_runs or version < Since.SORTED_TABLES:
            wrong &= ~(onward & changed)
    if not wrong.any():
        return ""
    i = wrong.argmax()
    return (
        f"epochs {order[i] + 1} and {order[i + 1] + 1} are {gaps[i]:g} s apart, but the "
        f"onsets in lines {listing.lines[rows[i]]} and {listing.lines[rows[i + 1]]} are "
        f"{stated[i]:g} s apart"
    )


def _settled(
    listing: Listing, recording: Recording, fitting: list[np.ndarray]
) -> np.ndarray:
    """The first reading, unless the same rows in another order fit as well."""
    first, codes = fitting[0], recording.header.events[:, 2]
    images = np.array(listing.images)
    rivals = {
        tuple(images[rows]): rows
        for rows in reversed(fitting)
        if np.array_equal(np.sort(rows), np.sort(first))
    }
    if len(rivals) > 1:
        # The repeats of an image have one event code.
        rivals = {
            shown: rows
            for shown, rows in rivals.items()
            if len(set(zip(shown, codes, strict=True))) == len(set(shown))
        }
    if len(rivals) != 1 and _is_eeglab(recording):
        raise out_of_order(listing)
    if len(rivals) != 1:
        raise InputError(
            f"The epochs in {recording.path} were reordered after they were cut, so "
            f"{listing.source.name} may list them as saved or as recorded. Add a column "
            "'onset' to it, or a column 'image' to the epochs' metadata."
        )
    return next(iter(rivals.values()))
