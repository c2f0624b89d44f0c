"""Which images are for training, for validation and for testing."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from scipy.cluster.hierarchy import DisjointSet

from data_modules.errors import fault, listed
from data_modules.readers.base import UNUSED, Trials

SPLITS = ("train", "val", "test")

FEWEST_DRAWN = 8

_UNITS = ("run", "block")


def split_images(
    tables: Mapping[str, Trials], val_fraction: float, test_fraction: float, seed: int
) -> dict[str, str]:
    """Give each image one split, which holds for all subjects.

    Splits that the tables state are kept. If they state none, each subject gives the
    lowest-hashing of its images (or concepts, or runs) for testing. Each subject without
    validation images then does the same with its training images. Since the hash is of the
    name and the seed alone, subjects who saw the same images give the same ones.
    """
    split = _stated(tables)
    if not split:
        split = {name: "train" for table in tables.values() for name in table.images}
        split |= draw(tables.values(), split, "test", test_fraction, seed)
    lacking = [t for t in tables.values() if all(split[name] != "val" for name in t.images)]
    return split | draw(lacking, split, "val", val_fraction, seed)


def shuffled(names: Iterable[str], purpose: str, seed: int) -> list[str]:
    """In an order in which a name's place depends on no other name."""
    return sorted(
        names, key=lambda n: hashlib.sha256(f"{seed}/{purpose}/{n}".encode()).digest()
    )


def thinned(images: list[str], sides: list[str], fraction: float, seed: int) -> list[str]:
    """`sides` with only a share of the training images, which holds any smaller share."""
    trials = list(zip(images, sides, strict=True))
    training = shuffled({name for name, side in trials if side == "train"}, "share", seed)
    spare = set(training[max(2, round(fraction * len(training))) :])
    return [UNUSED if side == "train" and name in spare else side for name, side in trials]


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


def _called(tables: Iterable[Trials], unit: str) -> str:
    own = (table.blocks == table.sessions for table in tables if table.blocks)
    return "session" if unit == "block" and all(own) else unit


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


def groups_to_test(
    tables: Collection[Trials], pool: Sequence[str]
) -> tuple[dict[str, str], str]:
    """`whole_groups` for a test split, which must leave enough for the other two."""
    return whole_groups(tables, pool, 0.45)


def draw(
    tables: Collection[Trials],
    split: Mapping[str, str],
    side: str,
    fraction: float,
    seed: int,
    fewest: int = FEWEST_DRAWN,
) -> dict[str, str]:
    """The training images that each table gives to `side`, in whole groups."""
    group, unit = dict[str, str](), "image"
    if any(table.runs or table.blocks for table in tables):
        pool = [name for name in split if split[name] == "train"]
        group, unit = (
            groups_to_test(tables, pool)
            if side == "test"
            else whole_groups(tables, pool, 0.6)
        )
    whole = unit not in ("concept", "image")
    drawn: dict[str, str] = {}
    for table in tables:
        members = defaultdict(set)
        for name, concept in zip(table.images, table.concepts or table.images, strict=True):
            if split[name] == "train":
                members[group[name] if whole else concept].add(name)
        wanted = max(fewest, round(fraction * sum(map(len, members.values()))))
        own: set[str] = set()
        for key in shuffled(members, side, seed):
            if len(own) < wanted:
                own |= members[key]
        drawn |= dict.fromkeys(own, side)
    return drawn


def _stated(tables: Mapping[str, Trials]) -> dict[str, str]:
    """The splits in the tables, which must agree with one another."""
    first: dict[str, tuple[str, Trials]] = {}
    torn: dict[str, str] = {}
    for table in tables.values():
        for name, side in zip(table.images, table.splits or [], strict=False):
            earlier, where = first.get(name, (UNUSED, table))
            if earlier == UNUSED:
                first[name] = side, table
            elif side not in (earlier, UNUSED):
                torn.setdefault(
                    name, f"'{earlier}' in {where.source} and '{side}' in {table.source}"
                )
    if torn:
        name, *others = torn
        fault(
            f"The image {name} (or a file with the same content) is on both sides of the "
            f"split: {torn[name]}. {f'So are {listed(others)}. ' * bool(others)}That would "
            "leak. Give each image one split, in all trials of all subjects."
        )
    split = {name: side for name, (side, _) in first.items()}
    for table in tables.values():
        if first and table.splits is None:
            fault(
                f"{table.source} has no split column, though other subjects' tables "
                "do. Add it there, or remove it from all to have a split drawn."
            )
            split = dict.fromkeys(table.images, "train") | split
    return split


def check_sizes(table: Trials, split: Mapping[str, str]) -> None:
    """Refuse a subject with too few images on some side to tell any apart."""
    sides = [split[name] for name in set(table.images)]
    train, val, test = map(sides.count, SPLITS)
    if min(train, val, test) < 2:
        fault(
            f"{table.source} leaves {train} training, {val} validation and {test} test "
            f"images, but each split needs at least 2 (one that is drawn takes at least "
            f"{FEWEST_DRAWN}). Add images, or change the split column."
        )
