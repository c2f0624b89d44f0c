"""When saved epochs were recorded, by their tables, where their events do not tell."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from data_modules.readers.plain.file_names import entity, session_of
from data_modules.readers.plain.listings import Listing

FASTEST = 0.015
"""Events within so many seconds of each other are numbers, not onsets."""

_SHORTEST_RUN = 20
"""Onsets that step back more often than once in so many rows were sorted or shuffled."""


def by_clock(listings: Sequence[Listing], seconds: np.ndarray) -> Iterator[np.ndarray]:
    """The rows of each recording, among those of all the `listings` at `seconds`."""
    names, parts = list[tuple[str, str]](), list[str]()
    for number, each in enumerate(listings):
        sessions = each.labels("session", session_of(each.file))
        runs = each.labels("run", entity(each.file.name, "run"))
        names += zip(sessions, runs, strict=True)
        parts += (f"{number}/{block}" for block in each.labels("block"))
    groups = defaultdict(list)
    for row in np.flatnonzero(np.isfinite(seconds)):
        groups[names[row]].append(row)
    part = np.array(parts)
    for rows in map(np.array, groups.values()):
        yield from (rows[own] for own in _clocks(seconds[rows], part[rows]))


def _clocks(seconds: np.ndarray, parts: np.ndarray) -> list[np.ndarray]:
    """The rows of each clock. A step back, above all into a new part, may start one."""
    rows, steps = np.arange(len(seconds)), np.diff(seconds)
    inner, gaps = steps[parts[1:] == parts[:-1]], np.diff(np.sort(seconds))
    if not (onward := inner[inner > FASTEST]).size:
        return []
    shuffled = (inner < 0).sum() * _SHORTEST_RUN > len(rows)
    # Laid over one another, separate recordings are denser than any is by itself.
    if np.quantile(gaps, 0.05) > FASTEST if shuffled else gaps.min() > 0.6 * onward.min():
        return [rows]
    ordered = np.quantile(steps, 0.25) > FASTEST
    return np.split(rows, 1 + np.flatnonzero(steps < 0)) if ordered else []
