"""When saved epochs were recorded, by their tables, where their events do not tell."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from data_modules.readers.plain.file_names import label, session_of
from data_modules.readers.plain.listings import Listing

FASTEST = 0.015
"""Events within so many seconds of each other are numbers, not onsets."""


def _is_one_clock(seconds: np.ndarray) -> bool:
    """Whether onsets, in any order, are those of one recording.

    Those of several that each start anew would here and there almost coincide.
    """
    gaps = np.diff(np.sort(seconds))
    return bool(len(gaps) and gaps.min() > max(FASTEST, np.median(gaps) / 4))


def by_clock(listings: Sequence[Listing], seconds: np.ndarray) -> Iterator[np.ndarray]:
    """The rows of each recording, among those of all the `listings` at `seconds`."""
    runs, names = defaultdict(list), list[tuple[str, ...]]()
    for each in listings:
        unnamed = [session_of(each.file) or ""] * len(each.lines)
        columns = (each.columns.get(key, unnamed) for key in ("session", "run"))
        names += zip(*(map(label, cells) for cells in columns), strict=True)
    for row in np.flatnonzero(np.isfinite(seconds)):
        runs[names[row]].append(row)
    for rows in map(np.array, runs.values()):
        if _is_one_clock(seconds[rows]):
            yield rows
        # Otherwise a clock restarts with each step back, unless those are all too common.
        elif len(steps := np.diff(seconds[rows])) and np.quantile(steps, 0.25) > FASTEST:
            yield from np.split(rows, 1 + np.flatnonzero(steps < 0))
