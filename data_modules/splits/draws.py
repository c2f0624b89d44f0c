"""Which images are for training, for validation and for testing."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from data_modules.errors import fault, listed
from data_modules.readers.base import SPLITS, UNUSED, Trials
from data_modules.splits import VERSION, Since
from data_modules.splits.groups import TEST, VALIDATION, whole_groups

FEWEST_DRAWN = 8


class Shares(NamedTuple):
    """The shares of images to draw for each use, and the seed and rules of those draws."""

    train: float
    val: float
    test: float
    seed: int
    version: int = VERSION


def split_images(tables: Mapping[str, Trials], shares: Shares) -> dict[str, str]:
    """Give each image one split, which holds for all subjects.

    Splits that the tables state are kept. If they state none, the subjects give the
    lowest-hashing of their images (or concepts, or runs) for testing. Those without
    validation images then do the same with their training images. Since the hash is of the
    name and the seed alone, subjects who saw the same images give the same ones.
    """
    split = _stated(tables)
    if not split:
        split = {name: "train" for table in tables.values() for name in table.images}
        split |= draw(tables.values(), split, "test", shares)
    lacking = [t for t in tables.values() if all(split[name] != "val" for name in t.images)]
    return split | draw(lacking, split, "val", shares)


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


def draw(
    tables: Collection[Trials],
    split: Mapping[str, str],
    side: str,
    shares: Shares,
    fewest: int = FEWEST_DRAWN,
) -> dict[str, str]:
    """The training images that the tables give to `side`, in whole groups."""
    pool = [name for name in split if split[name] == "train"]
    fraction, limits = (shares.test, TEST) if side == "test" else (shares.val, VALIDATION)
    group, unit = whole_groups(tables, pool, limits)
    whole = unit not in ("concept", "image")
    seen = [defaultdict[str, set[str]](set) for _ in tables]
    for table, members in zip(tables, seen, strict=True):
        for name, concept in zip(table.images, table.concepts or table.images, strict=True):
            if split[name] == "train":
                members[group[name] if whole else concept].add(name)

    def take(party: list[defaultdict[str, set[str]]]) -> set[str]:
        order = shuffled(set().union(*party), side, shares.seed)
        return _take(party, order, fraction, fewest)

    if unit == "image" or shares.version < Since.SHARED_GROUPS:
        drawn = [name for own in seen for name in take([own])]
    else:
        groups = {group[name] for name in take(seen)}
        drawn = [name for name in pool if group[name] in groups]
    return dict.fromkeys(drawn, side)


def _take(
    seen: Sequence[Mapping[str, set[str]]], order: list[str], fraction: float, fewest: int
) -> set[str]:
    """The images of the first groups in `order`, given each subject's images by group.

    A group is taken while those who saw it lack their share between them, or one has under
    2 images. So a subject with few images does not decide how many the others give.
    """
    wanted = [max(fewest, round(fraction * sum(map(len, own.values())))) for own in seen]
    taken = [set[str]() for _ in seen]
    for key in order:
        viewers = [i for i, own in enumerate(seen) if key in own]
        lacking = sum(wanted[i] - len(taken[i]) for i in viewers)
        if lacking > 0 or any(len(taken[i]) < 2 for i in viewers):
            for i in viewers:
                taken[i] |= seen[i][key]
    return set().union(*taken)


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
