"""Which images are for training, for validation and for testing."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping

from data_modules.errors import InputError
from data_modules.readers.base import UNUSED, Trials

SPLITS = ("train", "val", "test")

FEWEST_DRAWN = 8


def split_images(
    tables: Mapping[str, Trials], val_fraction: float, test_fraction: float, seed: int
) -> dict[str, str]:
    """Give each image one split, which holds for all subjects.

    Splits that the tables state are kept. If they state none, each subject gives the
    lowest-hashing of its images (or concepts) for testing. Each subject without validation
    images then does the same with its training images. Since the hash is of the name and
    the seed alone, subjects who saw the same images give the same ones.
    """
    split = _stated(tables)
    if not split:
        split = {name: "train" for table in tables.values() for name in table.images}
        split |= _draw(tables.values(), split, "test", test_fraction, seed)
    lacking = [t for t in tables.values() if all(split[name] != "val" for name in t.images)]
    return split | _draw(lacking, split, "val", val_fraction, seed)


def _shuffled(names: Iterable[str], purpose: str, seed: int) -> list[str]:
    """In an order in which a name's place depends on no other name."""
    return sorted(
        names, key=lambda n: hashlib.sha256(f"{seed}/{purpose}/{n}".encode()).digest()
    )


def thinned(split: Mapping[str, str], fraction: float, seed: int) -> dict[str, str]:
    """`split` with only a share of its training images, which holds any smaller share."""
    training = _shuffled((name for name in split if split[name] == "train"), "share", seed)
    return {
        **split,
        **dict.fromkeys(training[max(2, round(fraction * len(training))) :], UNUSED),
    }


def _draw(
    tables: Iterable[Trials],
    split: Mapping[str, str],
    side: str,
    fraction: float,
    seed: int,
) -> dict[str, str]:
    """The training images that each table gives to `side`, in whole concepts."""
    drawn: dict[str, str] = {}
    for table in tables:
        members = defaultdict(set)
        for name, concept in zip(table.images, table.concepts or table.images, strict=True):
            if split[name] == "train":
                members[concept].add(name)
        wanted = max(FEWEST_DRAWN, round(fraction * sum(map(len, members.values()))))
        own: set[str] = set()
        for concept in _shuffled(members, side, seed):
            if len(own) < wanted:
                own |= members[concept]
        drawn |= dict.fromkeys(own, side)
    return drawn


def _stated(tables: Mapping[str, Trials]) -> dict[str, str]:
    """The splits in the tables, which must agree with one another."""
    first: dict[str, tuple[str, Trials]] = {}
    for table in tables.values():
        for name, side in zip(table.images, table.splits or [], strict=False):
            earlier, where = first.setdefault(name, (side, table))
            if earlier != side:
                raise InputError(
                    f"The image {name} (or a file with the same content) is on both "
                    f"sides of the split: '{earlier}' in {where.source} and '{side}' in "
                    f"{table.source}. That would leak. Give each image one split, in "
                    "all trials of all subjects."
                )
    for table in tables.values():
        if first and table.splits is None:
            raise InputError(
                f"{table.source} has no split column, though other subjects' tables "
                "do. Add it there, or remove it from all to have a split drawn."
            )
    return {name: side for name, (side, _) in first.items()}


def check_sizes(table: Trials, split: Mapping[str, str]) -> None:
    """Refuse a subject with too few images on some side to tell any apart."""
    sides = [split[name] for name in set(table.images)]
    train, val, test = map(sides.count, SPLITS)
    if min(train, val, test) < 2:
        raise InputError(
            f"{table.source} leaves {train} training, {val} validation and {test} test "
            f"images, but each split needs at least 2 (one that is drawn takes at least "
            f"{FEWEST_DRAWN}). Add images, or change the split column."
        )
