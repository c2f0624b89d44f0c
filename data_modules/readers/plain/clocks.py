"""What a file's sample numbers count from: by itself, and beside other files."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from data_modules.errors import InputError
from data_modules.readers.base import Timing
from data_modules.readers.plain.listings import Listing
from data_modules.readers.plain.recordings import Recording
from data_modules.readers.plain.table_clocks import DENSER, by_clock
from data_modules.splits import Since

UNTIMED = "epochs with no onset, among epochs that overlap"

_APART = 2**42
"""More samples than any recording has."""

_FEWEST, _MOST = 8, 256
"""So many samples are compared at a time."""


def onsets_in(listing: Listing, recording: Recording) -> np.ndarray:
    """Each row's sample in a continuous recording, from 0.

    MNE's events and annotations count from when the amplifier was started, which may be
    `first_samp` samples before the file's first. A table may have been written from those.
    """
    raw, given = recording.header, listing.samples(recording.rate)
    first, timed = int(raw.first_samp), "onset" in listing.columns
    starts = [0]
    if first:
        plain, late = _fits(given, recording, triggers=not timed)
        if plain != late and max(plain, late) > 0.5:
            starts = [first if late > plain else 0]
        elif given.min() >= first and given.max() - first <= raw.n_times:
            if not timed:
                starts = [first] if given.max() > raw.n_times else [0, first]
            else:
                # Onsets may lag their triggers, and so fit most of a rhythm by chance.
                plain, late = _fits(given, recording, triggers=True)
                starts = [first if plain < late == 1 else 0]
    if len(starts) > 1:
        raise InputError(
            f"{listing.source} gives samples, and {recording.path.name} starts at sample "
            f"{first:,} (its first_samp). They may count from the file's first sample, or "
            "include first_samp as those of mne.find_events do. Add a column 'onset': "
            f"sample / {recording.rate:g} in the first case, and (sample - {first}) / "
            f"{recording.rate:g} in the second."
        )
    listing.check_within(given - starts[0], recording.rate, raw.n_times)
    return given - starts[0]


def _fits(given: np.ndarray, recording: Recording, triggers: bool) -> list[float]:
    """The share of samples that are at a mark, as they are and less `first_samp`."""
    marks = recording.marks(triggers)
    near = np.concatenate([marks - 1, marks, marks + 1])
    starts = 0, recording.header.first_samp
    return [float(np.isin(given - start, near).mean()) for start in starts]


def origins(recordings: Sequence[Recording], spans: Sequence[np.ndarray]) -> list[int]:
    """What puts each file's `spans` on one axis, where only those of one recording meet."""
    own = [int(each.header.first_samp) if each.continuous else 0 for each in recordings]
    sets, read = DisjointSet(range(len(own))), cache(Recording.stretch)
    # Spans of no length merely number their epochs.
    timed = [i for i, each in enumerate(spans) if np.diff(each).any()]
    for i, j in combinations(timed, 2):
        a, b = recordings[i], recordings[j]
        dates = {each.header.info["meas_date"] for each in (a, b)}
        if sets.connected(i, j) or a.event_rate != b.event_rate or len(dates - {None}) > 1:
            continue
        if (None not in dates and _interleaved(a, b)) or _share_samples(a, b, read):
            sets.merge(i, j)
    return [start + sets[i] * _APART for i, start in enumerate(own)]


def as_stated(
    timing: Timing,
    listings: Sequence[Listing],
    by_file: Sequence[np.ndarray],
    rate: float,
    version: int,
) -> Timing:
    """`timing`, with epochs that have `Source.stated_times` on axes of their own.

    Where those overlap, an epoch whose onset is missing may overlap any, and is unusable.
    """
    spans, stated, rapid = timing.spans.copy(), np.concatenate(by_file), False
    clocks = by_clock(listings, stated[:, 0], version, strict=True)
    for number, rows in enumerate(clocks, 1):
        own = stated[rows, 1:] - stated[rows].min()
        spans[rows] = np.round(own * rate).astype(int) - number * _APART
        starts, ends = np.sort(spans[rows], 0).T
        rapid |= bool((starts[1:] <= ends[:-1]).any())
    if not rapid or version < Since.EVERY_ONSET:
        return Timing(spans, timing.faults)
    gaps = (np.isnan(times[:, 0]) & ~np.isnan(times).all() for times in by_file)
    each = zip(timing.faults, np.concatenate(list(gaps)), strict=True)
    return Timing(spans, [fault or UNTIMED * bool(gap) for fault, gap in each])


def _interleaved(a: Recording, b: Recording) -> bool:
    """Whether two files' events make one sequence, no denser than each is by itself.

    A date alone would not do, as anonymised runs all have the same.
    """
    if a.continuous or b.continuous:
        return False
    events = [np.sort(each.header.events[:, 0]) for each in (a, b)]
    within = min(np.diff(each).min() for each in events)
    return bool(np.diff(np.sort(np.concatenate(events))).min() > DENSER * within)


def _share_samples(a: Recording, b: Recording, read: Callable[..., np.ndarray]) -> bool:
    """Whether two files hold the same signal where their samples have the same numbers."""
    names = tuple(name for name in a.sensors if name in b.sensors)
    if a.rate != b.rate or not names:
        return False
    (ours, length), (theirs, their_length) = a.stretches, b.stretches
    order = theirs.argsort()
    after = np.searchsorted(theirs[order], ours)
    i = np.tile(np.arange(len(ours)), 2)
    j = order[np.r_[after - 1, after].clip(0, len(order) - 1)]
    shift = theirs[j] - ours[i]
    begin = shift.round().clip(0)
    shared = np.minimum(length, shift.round() + their_length) - begin
    # Decimated epochs have the same samples only if they are a whole number apart.
    usable = np.flatnonzero((shared >= _FEWEST) & np.isclose(shift, shift.round(), 0, 0.1))
    for k in usable[:: 1 + len(usable) // 3]:
        count = int(min(shared[k], _MOST))
        x = read(a, names, i[k], int(begin[k]), count)
        y = read(b, names, j[k], int(begin[k] - shift[k].round()), count)
        # Steps are free of each epoch's baseline, and of most drift.
        x, y = np.diff(x), np.diff(y)
        sizes = np.linalg.norm(x, axis=1) * np.linalg.norm(y, axis=1)
        if ((x * y).sum(1) > 0.95 * sizes).sum() <= np.count_nonzero(sizes) / 2:
            return False
    return bool(len(usable))
