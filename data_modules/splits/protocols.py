"""What is tested: one split, a fold of the images, or a run."""

from collections.abc import Collection, Container, Mapping
from dataclasses import replace

from data_modules.errors import InputError
from data_modules.readers.base import Trials
from data_modules.readers.tables import NO_VALUE
from data_modules.splits import Since
from data_modules.splits.draws import Shares, check_sizes, split_images
from data_modules.splits.folds import Folds, fold_limits, image_fold, run_sides
from data_modules.splits.groups import TEST, VALIDATION, Limits, whole_groups
from data_modules.splits.kept import keeping


def _with_own_concepts(table: Trials) -> Trials:
    """An image whose concept is marked as missing shares one with no other."""
    pairs = zip(table.images, table.concepts or [], strict=False)
    concepts = [name if concept in NO_VALUE else concept for name, concept in pairs]
    return replace(table, concepts=concepts or None)


def _torn_by_others(
    tables: Mapping[str, Trials], chosen: Container[str], limits: Limits, stated: bool
) -> bool:
    """Whether a draw among all would cut through runs that the `chosen` could keep whole.

    Of a `stated` split, only the validation images are drawn, and only where it has none.
    """
    drawing = {s: t for s, t in tables.items() if not (stated and t.states_validation)}
    own = [table for subject, table in drawing.items() if subject in chosen]
    if len(own) == len(drawing) or not any(table.timed for table in own):
        return False

    def groups(party: Collection[Trials]) -> tuple[dict[str, str], str]:
        pool = {name for table in party for name in table.images}
        for table in party if stated else ():
            sides = zip(table.images, table.splits or [], strict=False)
            pool -= {name for name, side in sides if side != "train"}
        return whole_groups(party, list(pool), limits)

    mine, unit = groups(own)
    if unit in ("concept", "image"):
        return False
    shared, _ = groups(drawing.values())
    return any(shared.get(name) != shared.get(first) for name, first in mine.items())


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
    if shares.version >= Since.SHARED_GROUPS:
        tables = {subject: _with_own_concepts(table) for subject, table in tables.items()}
    stated = any(table.splits for table in tables.values())

    def party(limits: Limits, stated: bool) -> Mapping[str, Trials]:
        may_differ = shares.version >= Since.OWN_SPLITS
        alone = may_differ and _torn_by_others(tables, chosen, limits, stated)
        return {subject: tables[subject] for subject in chosen} if alone else tables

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
        tables = party(fold_limits(count, shares.version), stated=False)
        split, unit = image_fold(tables, count, folds.fold or 1, shares)
        protocol = f"{count}-fold cross-validation by {unit}, on unseen images{aside}"
        if not folds.fold:
            return {}, {}, protocol
    else:
        # This also checks that all subjects' tables agree.
        split = split_images(tables, shares)
        if (fewer := party(VALIDATION if stated else TEST, stated)) is not tables:
            tables, split = fewer, split_images(fewer, shares)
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
