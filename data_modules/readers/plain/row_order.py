"""Whether a table was sorted after the trials were recorded, by its own rows alone."""

import numpy as np

from data_modules.errors import InputError
from data_modules.readers.plain.listings import Listing
from data_modules.readers.plain.table_clocks import (
    DENSER,
    FASTEST,
    LONGEST_TRIAL,
    gaps_within,
    joined,
)
from data_modules.splits import Since


def check_unsorted(listing: Listing, version: int) -> None:
    """Refuse rows that their onsets show to be sorted, for a file that has no times."""
    if listing.clock != "onset" or (seconds := listing.seconds(1)) is None:
        return
    rows = [i for i in listing.shown if np.isfinite(seconds[i])]
    if not rows or np.ptp(seconds[rows]) <= LONGEST_TRIAL:
        return
    labels = np.array([listing.labels(name) for name in ("session", "run", "block")])
    parts = joined(*labels[:, rows])
    order = parts.argsort(kind="stable")
    own = np.split(seconds[rows][order], 1 + np.flatnonzero(np.diff(parts[order])))
    back = sum((np.diff(each) < 0).sum() for each in own)
    images = np.array(listing.images)[rows]
    if back > max(2, len(set(images)) / 2 if sorted_by(images) else len(rows) / 4):
        raise out_of_order(listing)
    if version < Since.SORTED_BY_ANYTHING:
        return
    if sum(map(_taken_apart, own)) > len(own) / 2 or _merged(seconds[rows], parts):
        raise out_of_order(listing)


def _taken_apart(seconds: np.ndarray) -> bool:
    """Whether the rising stretches of these onsets take turns on one clock.

    Those of separate clocks would together be denser than any is by itself.
    """
    stretches = np.r_[0, np.diff(seconds) < 0].cumsum()
    turns = np.count_nonzero(np.diff(stretches[seconds.argsort()]))
    own = gaps_within(seconds, stretches)
    if not own.size or turns < 2 * (stretches[-1] + 1):
        return False
    return bool(np.diff(np.sort(seconds)).min() > max(FASTEST, DENSER * own.min()))


def _merged(seconds: np.ndarray, parts: np.ndarray) -> bool:
    """Whether runs with their own clocks were sorted by onset alone, so that some meet."""
    gaps, changes = np.diff(seconds), np.count_nonzero(np.diff(parts))
    mixed = gaps.min() >= 0 and changes > max(2 * len(set(parts)), len(parts) / 2)
    return bool(mixed and gaps.min() <= max(FASTEST, np.median(gaps) / 10))


def out_of_order(listing: Listing) -> InputError:
    """The error for rows that may be in the responses' order, or in another."""
    return InputError(
        f"The onsets in {listing.source} are out of order, and {listing.file.name} does "
        "not tell when its trials were recorded. If onsets start anew in each run, add a "
        "column 'run'. Sort the table by run and onset if the responses are in that "
        "order, or remove the onsets if they are in the table's."
    )


def sorted_by(labels: np.ndarray) -> bool:
    """Whether at least half of the rows have their predecessor's label."""
    return bool(2 * (labels[1:] == labels[:-1]).sum() >= len(labels))
