"""Images that belong on one side of a split: those of a concept, a run or a block."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from scipy.cluster.hierarchy import DisjointSet

from data_modules.readers.base import Trials

_UNITS = ("run", "block")


def whole_groups(
    tables: Collection[Trials], pool: Sequence[str], largest: float, fewest: int = 2
) -> tuple[dict[str, str], str]:
    """The group that each image of `pool` must stay with, and what such a group is.

    Images of one concept are a group. So are those of one run, or else of one block, if
    the design allows it: each subject must be left with `fewest` groups, of which none has
    more than the share `largest` of their images.
    """
    for unit in _UNITS:
        if not any(table.timed and getattr(table, f"{unit}s") for table in tables):
            continue
        group = _linked(tables, pool, unit)
        sizes = [Counter(group[n] for n in set(t.images) if n in group) for t in tables]
        if all(
            len(size) >= fewest and max(size.values()) <= largest * size.total()
            for size in sizes
        ):
            return group, _called(tables, unit)
    if any(table.concepts for table in tables):
        return _linked(tables, pool, None), "concept"
    return {name: name for name in pool}, "image"


def groups_to_test(
    tables: Collection[Trials], pool: Sequence[str]
) -> tuple[dict[str, str], str]:
    """`whole_groups` for a test split, which must leave enough for the other two."""
    return whole_groups(tables, pool, 0.45)


def torn_units(table: Trials, sides: Sequence[str]) -> tuple[int, str]:
    """How many runs, or else blocks, with images of their own are trained on and tested.

    Those that show the same images count as one, unless that takes in most images.
    """
    table, pool = replace(table, concepts=None, timed=True), sorted(set(table.images))
    for unit in _UNITS:
        if not getattr(table, f"{unit}s"):
            continue
        group = _linked([table], pool, unit)
        sizes, found = Counter(group.values()), defaultdict(set)
        for name, side in zip(table.images, sides, strict=True):
            found[group[name]].add("train" if side == "val" else side)
        small = (key for key, size in sizes.items() if size <= 0.6 * len(pool))
        if count := sum(found[key] >= {"train", "test"} for key in small):
            return count, _called([table], unit)
    return 0, ""


def _called(tables: Iterable[Trials], unit: str) -> str:
    own = (table.blocks == table.sessions for table in tables if table.blocks)
    return "session" if unit == "block" and all(own) else unit


def _linked(
    tables: Iterable[Trials], pool: Sequence[str], unit: str | None
) -> dict[str, str]:
    """For each image, the first name among all that share a concept or a `unit` with it."""
    sets, first = DisjointSet(pool), dict[object, str]()
    for number, table in enumerate(tables):
        own = getattr(table, f"{unit}s") if unit and table.timed else None
        for scope, labels in ((None, table.concepts), (number, own)):
            for name, label in zip(table.images, labels or [], strict=False):
                if name in sets:
                    sets.merge(name, first.setdefault((scope, label), name))
    return {
        name: key for each in sets.subsets() for key in [min(each)] for name in sorted(each)
    }
