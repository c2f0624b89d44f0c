"""Keeping the split of an earlier run, which more subjects in the data would change."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace

from data_modules.readers.base import SPLITS, Trials
from data_modules.splits.groups import TEST, whole_groups


def keeping(
    kept: Mapping[str, str], split: dict[str, str], tables: Collection[Trials], stated: bool
) -> dict[str, str]:
    """`split` with the sides in `kept`. A new image follows its concept, or else its run.

    If the tables' split is `stated`, only validation images that were drawn can change.
    """
    sides = ("train", "val") if stated else SPLITS
    drawing = [t for t in tables if not (stated and t.states_validation)]
    free = {name for table in drawing for name in table.images if split[name] in sides}
    kept = {name: side for name, side in kept.items() if name in free and side in sides}
    if kept.items() <= split.items():
        return split
    moved: dict[str, str] = {}
    for linking in (tables, [replace(table, timed=False) for table in tables]):
        group, _ = whole_groups(linking, list(split), TEST)
        found = defaultdict(set)
        for name, side in kept.items():
            found[group[name]].add(side)
        moved |= {n: min(found[group[n]]) for n in free if len(found[group[n]]) == 1}
    return split | moved | kept
