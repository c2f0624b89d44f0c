"""What is tested: one split, a fold of the images, or a run."""

from collections.abc import Mapping
from dataclasses import replace

from data_modules.errors import InputError
from data_modules.readers.base import Trials
from data_modules.readers.tables import NO_VALUE
from data_modules.splits.draws import Shares, check_sizes, split_images
from data_modules.splits.folds import Folds, fold_limits, image_fold, run_sides
from data_modules.splits.groups import TEST, Limits, whole_groups
from data_modules.splits.kept import keeping


def _with_own_concepts(table: Trials) -> Trials:
    """An image whose concept is marked as missing shares one with no other."""
    pairs = zip(table.images, table.concepts or [], strict=False)
    concepts = [name if concept in NO_VALUE else concept for name, concept in pairs]
    return replace(table, concepts=concepts or None)


def _party(
    tables: Mapping[str, Trials],
    chosen: Mapping[str, Trials],
    shares: Shares,
    limits: Limits,
) -> Mapping[str, Trials]:
    """Those who share a draw: all, unless only the `chosen` can keep their runs whole."""
    own = {subject: tables[subject] for subject in chosen}
    if shares.version < 3 or len(own) == len(tables):
        return tables

    def rank(party: Mapping[str, Trials]) -> int:
        pool = list({name for table in party.values() for name in table.images})
        unit = whole_groups(party.values(), pool, limits)[1]
        return {"run": 2, "block": 1, "session": 1}.get(unit, 0)

    return own if rank(own) > rank(tables) else tables


def plan(
    tables: Mapping[str, Trials],
    chosen: Mapping[str, Trials],
    shares: Shares,
    folds: Folds | None,
    kept: Mapping[str, str] | None = None,
) -> tuple[dict[str, str], dict[str, list[str]], str]:
    """The images' splits, those of the `chosen` subjects' trials, and the protocol.

    Images keep the sides that an earlier run drew for them, which `kept` has.
    """
    if shares.version > 1:
        tables = {subject: _with_own_concepts(table) for subject, table in tables.items()}
    stated = any(table.splits for table in tables.values())
    if folds:
        count = folds.number(chosen)
        if folds.fold and folds.fold > count:
            raise InputError(
                f"--data.fold is {folds.fold}, but there are {count} folds. Set it to a "
                f"number from 1 to {count}."
            )
        aside = "; the data's own split is set aside" * stated
        if folds.kind == "runs":
            planned = {
                subject: run_sides(table, folds.fold, shares.val)
                for subject, table in chosen.items()
                if folds.fold
            }
            protocol = f"leave-one-run-out over {count} runs, on images seen in training"
            return {}, planned, protocol + aside
        tables = _party(tables, chosen, shares, fold_limits(count))
        split, unit = image_fold(tables, count, folds.fold or 1, shares)
        protocol = f"{count}-fold cross-validation by {unit}, on unseen images{aside}"
        if not folds.fold:
            return {}, {}, protocol
    else:
        tables = tables if stated else _party(tables, chosen, shares, TEST)
        split = split_images(tables, shares)
        protocol = "the data's own split, on unseen images"
        if not stated:
            unit = whole_groups(tables.values(), list(split), TEST)[1]
            protocol = f"one split drawn by {unit}, on unseen images"
    if kept:
        split = keeping(kept, split, tables.values(), stated and not folds)
    for table in chosen.values():
        check_sizes(table, split)
    planned = {s: [split[name] for name in table.images] for s, table in chosen.items()}
    return split, planned, protocol
