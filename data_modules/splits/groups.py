"""Images that belong on one side of a split: those of a concept, a run or a block."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from scipy.cluster.hierarchy import DisjointSet

from data_modules.preparation.fmri import FEWEST_TRIALS
from data_modules.readers.base import Trials
from data_modules.readers.tables import NO_VALUE

_UNITS = ("run", "block")


class Limits(NamedTuple):
    """The largest share of a subject's images in one group, and their fewest groups.

    With `catches`, an image that most runs show counts as one of those.
    """

    largest: float
    fewest: int = 2
    catches: bool = True


TEST, VALIDATION = Limits(0.45), Limits(0.6)
"""A test split must leave enough for the other two."""


def whole_groups(
    tables: Collection[Trials], pool: Sequence[str], limits: Limits
) -> tuple[dict[str, str], str]:
    """The group that each image of `pool` must stay with, and what such a group is.

    Images of one concept are a group. So are those of one run, or else of one block, if
    that keeps each subject within the `limits`.
    """
    for unit in _UNITS:
        if not any(table.timed and getattr(table, f"{unit}s") for table in tables):
            continue
        group = _linked(tables, pool, unit)
        sizes = [Counter(group[n] for n in set(t.images) if n in group) for t in tables]
        counts = list(map(len, sizes))
        if not limits.catches:
            own = ({name for name, _ in _links(t, unit)} or t.images for t in tables)
            counts = [len({group[n] for n in names if n in group}) for names in own]
        if min(counts) >= limits.fewest and all(
            max(size.values()) <= limits.largest * size.total() for size in sizes
        ):
            return group, _called(tables, unit)
    if any(table.concepts for table in tables):
        return _linked(tables, pool, None), "concept"
    return {name: name for name in pool}, "image"


def tied(table: Trials, images: Sequence[str]) -> list[str]:
    """For each image, the first of those that runs, or else blocks, tie it to.

    If one group would hold most images, as when runs share theirs, each stands alone.
    """
    tables = [replace(table, timed=True, concepts=None)]
    first, _ = whole_groups(tables, images, Limits(0.7))
    return [first[name] for name in images]


def caution(
    table: Trials, sides: Sequence[str], stated: bool, limits: Limits
) -> str | None:
    """What to tell the user if a split, `stated` or drawn, cuts through such groups."""
    count, unit = _torn_units(table, sides)
    remedy = "Give the design more of them, and leave out --data.split_by"
    if count and whole_groups([table], list(set(table.images)), limits)[1] == unit:
        remedy = (
            f"The subjects' {unit}s mix the images in different ways, so fit each alone "
            "with --data.subjects"
        )
    if stated:
        remedy = "Give each to one split, or remove the column 'split'"
    if not count:
        count, unit = _torn_sessions(table, sides), "session"
        remedy = (
            f"Use --data.normalisation session, with {FEWEST_TRIALS} training trials in "
            "each, or give each to one split in a column 'split'"
        )
    if not count:
        return None
    return (
        f"the split puts {count:,} {unit}{'s' * (count > 1)} with images of "
        f"{'their' if count > 1 else 'its'} own into both training and test, so what "
        f"a {unit}'s trials have in common can pass for decoding. {remedy}."
    )


def torn_concepts(tables: Iterable[Trials], split: Mapping[str, str]) -> int:
    """How many concepts are trained on and tested, by any subjects."""
    sides = defaultdict(set)
    for table in tables:
        for name, concept in zip(table.images, table.concepts or [], strict=False):
            sides[concept].add(split[name])
    own = (found for concept, found in sides.items() if concept not in NO_VALUE)
    return sum(found >= {"train", "test"} for found in own)


def _torn_units(table: Trials, sides: Sequence[str]) -> tuple[int, str]:
    """How many runs, or else blocks, with images of their own are trained on and tested."""
    for unit in _UNITS:
        if getattr(table, f"{unit}s") and (torn := _torn(table, sides, unit)):
            return len(torn), _called([table], unit)
    return 0, ""


def _torn_sessions(table: Trials, sides: Sequence[str]) -> int:
    """The same for sessions whose offset the normalisation leaves in their trials."""
    trials = zip(table.sessions, sides, strict=True)
    training = Counter(session for session, side in trials if side == "train")
    offset = {
        name
        for name, session in zip(table.images, table.sessions, strict=True)
        if not table.centred or training[session] < FEWEST_TRIALS
    }
    torn = _torn(table, sides, "session") if offset else []
    return sum(not offset.isdisjoint(images) for images in torn)


def _torn(table: Trials, sides: Sequence[str], unit: str) -> list[set[str]]:
    """The images of each `unit` that is both trained on and tested.

    Those that show the same images count as one, unless that takes in most images.
    """
    pool = sorted(set(table.images))
    group = _linked([replace(table, concepts=None, timed=True)], pool, unit)
    members, found = defaultdict(set), defaultdict(set)
    for name, side in zip(table.images, sides, strict=True):
        members[group[name]].add(name)
        found[group[name]].add("train" if side == "val" else side)
    return [
        images
        for key, images in members.items()
        if len(images) <= 0.6 * len(pool) and found[key] >= {"train", "test"}
    ]


def _called(tables: Iterable[Trials], unit: str) -> str:
    own = (table.blocks == table.sessions for table in tables if table.blocks)
    return "session" if unit == "block" and all(own) else unit


def _linked(
    tables: Iterable[Trials], pool: Sequence[str], unit: str | None
) -> dict[str, str]:
    """For each image, the first name among all that share a concept or a `unit` with it."""
    sets, first = DisjointSet(pool), dict[object, str]()
    for number, table in enumerate(tables):
        concepts = zip(table.images, table.concepts or [], strict=False)
        for scope, links in (
            (None, dict.fromkeys(concepts)),
            (number, _links(table, unit)),
        ):
            for name, label in links:
                if name in sets:
                    sets.merge(name, first.setdefault((scope, label), name))
    return {
        name: key for each in sets.subsets() for key in [min(each)] for name in sorted(each)
    }


def _links(table: Trials, unit: str | None) -> list[tuple[str, str]]:
    """The pairs of an image and its `unit`, less the few images that most also show."""
    labels = getattr(table, f"{unit}s") if unit and table.timed else None
    links = [*dict.fromkeys(zip(table.images, labels or [], strict=False))]
    if not table.catches:
        return links
    runs, sizes = Counter(name for name, _ in links), Counter(run for _, run in links)
    common = {name for name, count in runs.items() if count > max(2, len(sizes) / 2)}
    held = Counter(run for name, run in links if name in common)
    return [(n, run) for n, run in links if n not in common or 2 * held[run] > sizes[run]]
