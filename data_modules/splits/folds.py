"""Cross-validation: by image, or leaving one run out."""

from collections import Counter
from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from data_modules.errors import InputError, listed
from data_modules.readers.base import UNUSED, Trials
from data_modules.splits import Since
from data_modules.splits.draws import FEWEST_DRAWN, Shares, draw, shuffled
from data_modules.splits.groups import Limits, whole_groups


class Folds(NamedTuple):
    """The number of folds, or `runs`, and the one to test, from 1."""

    kind: int | Literal["runs"]
    fold: int | None

    def number(self, tables: Mapping[str, Trials]) -> int:
        """How many folds there are."""
        if self.kind != "runs":
            return self.kind
        counts = {subject: len(_runs(table)) for subject, table in tables.items()}
        if len(set(counts.values())) > 1:
            found = listed(f"{subject} has {n}" for subject, n in counts.items())
            raise InputError(
                f"--data.folds runs needs equally many runs in each subject, but {found}. "
                "Choose subjects with the same number with --data.subjects."
            )
        return max(counts.values())


def _runs(table: Trials) -> list[str]:
    """The runs, in the order of their first trials."""
    runs = list(dict.fromkeys(table.runs or []))
    if len(runs) < 3:
        raise InputError(
            "--data.folds runs needs at least 3 runs, to train, validate and test on, but "
            f"{table.source} names {len(runs)}. Set --data.folds to a number to "
            "cross-validate by image or, in the plain layout, add a column 'run'."
        )
    return runs


def run_sides(table: Trials, fold: int, val_fraction: float) -> list[str]:
    """Each trial's split: run `fold` is tested, and the runs after it validate."""
    runs = _runs(table)
    test, *others = runs[fold - 1 :] + runs[: fold - 1]
    count = min(max(1, round(val_fraction * len(others))), len(others) - 1)
    side = {test: "test"} | dict.fromkeys(others[:count], "val")
    return [side.get(run, "train") for run in table.runs or []]


def fold_limits(count: int, version: int) -> Limits:
    """The groups that so many folds can keep whole."""
    return Limits(min(0.6, 2 / count), count, catches=version < Since.RUNS_FOR_FOLDS)


def image_fold(
    tables: Mapping[str, Trials], count: int, fold: int, shares: Shares
) -> tuple[dict[str, str], str]:
    """Each image's split in one of `count` folds, and the unit that folds keep whole.

    The largest group goes first, each to the fold that has fewest of its viewers' images.
    """
    split = {name: "train" for table in tables.values() for name in table.images}
    for table in tables.values():
        sides = zip(table.images, table.splits or [], strict=False)
        split |= {name: side for name, side in sides if side == UNUSED}
    pool = [name for name, side in split.items() if side == "train"]
    group, unit = whole_groups(tables.values(), pool, fold_limits(count, shares.version))
    sizes = [
        Counter(group[name] for name in set(table.images) if name in group)
        for table in tables.values()
    ]
    for table, size in zip(tables.values(), sizes, strict=True):
        if count > (most := min(len(size), size.total() // 2)):
            raise InputError(
                f"--data.folds is {count}, but {table.source} has {size.total()} images in "
                f"{len(size)} groups that stay whole, and each fold must test 2 images. "
                f"Set it to at most {most}."
            )
    seen = {key: np.array([size[key] for size in sizes]) for key in set(group.values())}
    load, tested = np.zeros((count, len(sizes)), int), set()
    order = shuffled(seen, "fold", shares.seed)
    for key in sorted(order, key=lambda key: -seen[key].sum()):
        load[emptiest := (load @ seen[key]).argmin()] += seen[key]
        if emptiest == fold - 1:
            tested.add(key)
    split |= {name: "test" for name in pool if group[name] in tested}
    # A small experiment cannot spare the usual number in each fold.
    left = min(size.total() for size in sizes) * (count - 1) // count
    fewest = max(2, min(FEWEST_DRAWN, left // 4))
    return split | draw(tables.values(), split, "val", shares, fewest), unit
