"""Which images are for training, for validation and for testing."""

import hashlib
from collections.abc import Iterable, Mapping

from data_modules.errors import InputError
from data_modules.readers.base import Trials

SPLITS = ("train", "val", "test")

FEWEST_DRAWN = 8


def split_images(
    tables: Mapping[str, Trials], val_fraction: float, test_fraction: float, seed: int
) -> dict[str, str]:
    """Give each image one split, which holds for all subjects.

    Splits that the tables state are kept. If they state none, each subject gives the
    lowest-hashing of its images for testing. Each subject without validation images
    then does the same with its training images. Since the hash is of the name and the
    seed alone, subjects who saw the same images give the same ones.
    """
    split = _stated(tables)
    if not split:
        split = {name: "train" for table in tables.values() for name in table.images}
        for table in tables.values():
            split |= _draw(table.images, "test", test_fraction, seed)
    drawn: dict[str, str] = {}
    for table in tables.values():
        if not any(split[name] == "val" for name in table.images):
            training = (name for name in table.images if split[name] == "train")
            drawn |= _draw(training, "val", val_fraction, seed)
    return split | drawn


def _draw(names: Iterable[str], side: str, fraction: float, seed: int) -> dict[str, str]:
    ranked = sorted(
        set(names),
        key=lambda name: hashlib.sha256(f"{seed}/{side}/{name}".encode()).digest(),
    )
    count = max(FEWEST_DRAWN, round(fraction * len(ranked)))
    return dict.fromkeys(ranked[:count], side)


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
