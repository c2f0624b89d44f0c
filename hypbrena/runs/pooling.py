"""The results of a cross-validated run, from those of its folds."""

from collections.abc import Mapping, Sequence
from statistics import fmean, median_low
from typing import Any

import numpy as np

from data_modules.errors import reading
from hypbrena.ranking import accuracies, chance, ranks
from hypbrena.runs.folder import Run

Summary = dict[str, Any]
"""As `Evaluation.summary` gives it."""


def pool(folds: Sequence[Run]) -> dict[str, Any]:
    """The content of `results.json`. What cannot be pooled is the first fold's."""
    # This needs torch, which a report goes without.
    from hypbrena.runs.scores import permutation_test

    outcomes = [fold.read(fold.results) for fold in folds]
    first, inherited = outcomes[0], outcomes[0]["data"]["inherited"]
    alike = ("simulated", "protocol", "parameters", "data", "seeds", "device", "precision")
    pooled = {key: first[key] for key in (*alike, "versions", "fingerprint")} | {
        "folds": len(folds),
        "best_epoch": median_low(each["best_epoch"] for each in outcomes),
        "validation": _averaged(fold_scores(folds, "validation"), inherited),
        "choices": {},
        "bounds_reached": sorted({b for each in outcomes for b in each["bounds_reached"]}),
    }
    if "mean" not in first:
        return pooled
    queries = {}
    if "n_way" in first:
        pooled["draws"] = first["draws"]
        sizes = [each["data"]["subjects"] for each in outcomes]
        queries = {s: [own[s]["test_images"] for own in sizes] for s in first["subjects"]}
    test = _averaged(fold_scores(folds, "test"), inherited, queries)
    counted = [name for name in test["subjects"] if name not in inherited]
    return pooled | test | {"p_value": permutation_test(folds, counted)}


def fold_scores(folds: Sequence[Run], side: str, n_way: int | None = None) -> list[Summary]:
    """Each fold's scores of a split, among `n_way` candidates or the smallest fold's.

    If a fold has not stored what that takes, all keep their own `n_way`.
    """
    outcomes = [fold.read(fold.results) for fold in folds]
    summaries = [each if side == "test" else each["validation"] for each in outcomes]
    if "n_way" not in summaries[0]:
        return summaries
    n_way = n_way or min(each["n_way"] for each in summaries)
    global_alone = []
    for fold, each in zip(folds, summaries, strict=True):
        if side == "test" and "ranks" not in each:
            each |= _stored_ranks(fold, list(each["subjects"]))
        if "without_local" in each:
            each["without_local"]["n_way"] = each["n_way"]
            global_alone.append(each["without_local"])
    draws, inherited = (
        summaries[0].get("draws", 0),
        outcomes[0]["data"].get("inherited", ()),
    )
    for parts in (summaries, global_alone):
        for part in parts if all("ranks" in part for part in parts) else ():
            subjects = {s: _scores(own, n_way, draws) for s, own in part["ranks"].items()}
            part |= _with_mean(subjects, inherited) | {"n_way": n_way}
            part |= {"chance": chance(n_way)} if "chance" in part else {}
    return summaries


def with_spans(pooled: Mapping[str, Any], summaries: Sequence[Summary]) -> Summary:
    """The pooled scores, and how the folds differ in their candidates or labels."""
    found, first = dict(pooled), summaries[0]
    if "n_way" in first:
        found["n_way"] = pooled.get("n_way", min(each["n_way"] for each in summaries))
        if (largest := max(each["n_way"] for each in summaries)) > found["n_way"]:
            found["largest_n_way"] = largest
    if "labels_scored" in first:
        found["labels_by_fold"] = [each["labels_scored"] for each in summaries]
    if "without_local" in pooled:
        own = [each["without_local"] for each in summaries]
        found["without_local"] = with_spans(pooled["without_local"], own)
    return found


def _stored_ranks(fold: Run, subjects: Sequence[str]) -> Summary:
    """From a fold's score matrices, if they are there."""
    found = {}
    for name, path in zip(subjects, map(fold.scores, subjects), strict=True):
        if not path.exists():
            return {}
        with reading(path, "a run's scores", "Restore it."), np.load(path) as stored:
            found[name] = ranks(stored["scores"])
    return {"ranks": found}


def _scores(found: Any, n_way: int, draws: int) -> dict[str, float]:
    means = accuracies(np.asarray(found), n_way, draws).mean(1)
    return dict(zip(chance(n_way), means.tolist(), strict=True))


def mean_of(
    rows: Sequence[Mapping[str, float]], weights: Sequence[int] | None = None
) -> dict[str, float]:
    """Each key's mean over the rows that have it. With `weights`, all must."""
    keys = dict.fromkeys(key for row in rows for key in row)
    return {key: fmean([row[key] for row in rows if key in row], weights) for key in keys}


def _with_mean(subjects: dict[str, dict[str, float]], inherited: Sequence[str]) -> Summary:
    counted = [own for name, own in subjects.items() if name not in inherited]
    return {"subjects": subjects, "mean": mean_of(counted)}


def _averaged(
    summaries: Sequence[Summary],
    inherited: Sequence[str],
    weights: Mapping[str, Sequence[int]] = {},
) -> Summary:
    """The mean over the folds, which weigh alike unless a subject has `weights`."""

    def by_subject(key: str) -> dict[str, dict[str, float]]:
        rows = {s: [each[key][s] for each in summaries] for s in summaries[0][key]}
        return {s: mean_of(own, weights.get(s)) for s, own in rows.items()}

    first, mean = summaries[0], _with_mean(by_subject("subjects"), inherited)
    if "chance" in first:
        mean["chance"] = mean_of([each["chance"] for each in summaries])
    if "without_local" in first:
        own = [each["without_local"] for each in summaries]
        mean["without_local"] = _averaged(own, inherited, weights)
    if "average_precision" in first:
        mean["average_precision"] = precisions = by_subject("average_precision")
        mean["labels_scored"] = {name: len(own) for name, own in precisions.items()}
    return with_spans(mean, summaries)
