"""The results of a cross-validated run, from those of its folds."""

from collections.abc import Mapping, Sequence
from statistics import fmean, median_low
from typing import Any

import numpy as np
import torch

from hypbrena.metrics import NWayRetrieval, chance
from hypbrena.runs.folder import Run
from hypbrena.runs.scores import permutation_test


def pool(folds: Sequence[Run]) -> dict[str, Any]:
    """The content of `results.json`. What cannot be pooled is the first fold's."""
    outcomes = [fold.read(fold.results) for fold in folds]
    first = outcomes[0]
    alike = ("simulated", "protocol", "parameters", "data", "seeds", "device", "precision")
    pooled = {key: first[key] for key in (*alike, "versions", "fingerprint")} | {
        "folds": len(folds),
        "best_epoch": median_low(each["best_epoch"] for each in outcomes),
        "validation": _averaged([each["validation"] for each in outcomes]),
        "choices": {},
        "bounds_reached": sorted({b for each in outcomes for b in each["bounds_reached"]}),
    }
    if "mean" not in first:
        return pooled
    test = _averaged(outcomes)
    if "n_way" in test:
        n_way, draws = test["n_way"], first["draws"]
        own = {name: _retrieval(folds, name, n_way, draws) for name in test["subjects"]}
        test |= {"subjects": own, "chance": chance(n_way), "draws": draws}
    counted = [name for name in test["subjects"] if name not in first["data"]["inherited"]]
    test["mean"] = _mean([test["subjects"][name] for name in counted])
    return pooled | test | {"p_value": permutation_test(folds, counted)}


def _retrieval(folds: Sequence[Run], name: str, n_way: int, draws: int) -> dict[str, float]:
    """One subject's means over all folds' queries, each ranked within its own fold."""
    metric = NWayRetrieval(n_way, draws, sync_on_compute=False)
    for fold in folds:
        with np.load(fold.scores(name)) as stored:
            metric.update(torch.from_numpy(stored["scores"]))
    return {key: float(value) for key, value in metric.compute().items()}


def _mean(rows: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Each key's mean over the rows that have it."""
    keys = dict.fromkeys(key for row in rows for key in row)
    return {key: fmean(row[key] for row in rows if key in row) for key in keys}


def _averaged(summaries: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The mean of several `Evaluation.summary`."""

    def by_subject(key: str) -> dict[str, dict[str, float]]:
        return {s: _mean([each[key][s] for each in summaries]) for s in summaries[0][key]}

    first = summaries[0]
    mean: dict[str, Any] = {"subjects": by_subject("subjects")}
    for key in filter(first.get, ("mean", "chance")):
        mean[key] = _mean([each[key] for each in summaries])
    if "without_local" in first:
        mean["without_local"] = _averaged([each["without_local"] for each in summaries])
    if "n_way" in first:
        mean["n_way"] = min(each["n_way"] for each in summaries)
    if "average_precision" in first:
        mean["average_precision"] = precisions = by_subject("average_precision")
        mean["labels_scored"] = {name: len(own) for name, own in precisions.items()}
    return mean
