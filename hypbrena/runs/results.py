"""What a finished run's `results.json` says, in tables and sentences."""

import platform
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any, NamedTuple

_PACKAGES = ("hypbrena", "torch", "lightning", "timm", "open_clip_torch", "numpy")

HEADINGS = {
    "brain_to_image_top1": "brain→image top-1",
    "brain_to_image_top5": "brain→image top-5",
    "image_to_brain_top1": "image→brain top-1",
    "image_to_brain_top5": "image→brain top-5",
    "two_way": "two-way",
    "map": "mAP",
    "auc": "AUC",
    "hamming": "Hamming loss",
}


class Table(NamedTuple):
    """One split's scores for people to read: rows of a name and percentages."""

    title: str
    headings: list[str]
    rows: list[list[str]]


def ways(scores: Mapping[str, Any]) -> str:
    """The number of candidates, or its span in folds that could not be scored alike."""
    span = f"- to {scores['largest_n_way']}" if "largest_n_way" in scores else ""
    return f"{scores['n_way']}{span}-way"


def mean_name(scores: Mapping[str, Any]) -> str:
    """What the mean over subjects is called, as it leaves out a base run's."""
    return "mean of the new" if scores.get("data", {}).get("inherited") else "mean"


def table(side: str, scores: Mapping[str, Any]) -> Table:
    """An `Evaluation.summary` of the split `side` as a table."""
    rows = dict(scores["subjects"])
    if len(rows) > 1:
        rows[mean_name(scores)] = scores["mean"]
    if alone := scores.get("without_local"):
        differs = "n_way" in alone and ways(alone) != ways(scores)
        rows[f"global alone, {ways(alone)}" if differs else "global alone"] = alone["mean"]
    rows["chance"] = scores["chance"]
    if "n_way" in scores:
        title = f"{side} accuracy in %, {ways(scores)}"
    else:
        folds = scores.get("labels_by_fold", [scores["labels_scored"]])
        counts = [count for fold in folds for count in fold.values()]
        span = " to ".join(map(str, sorted({min(counts), max(counts)})))
        title = f"{side} scores in %, on the {span} labels that have both classes"
        title += " in a fold" * (len(folds) > 1)
    cells = [
        [name, *(f"{100 * v:.1f}" for v in row.values())] for name, row in rows.items()
    ]
    return Table(title, [HEADINGS[name] for name in scores["mean"]], cells)


def selection(outcome: Mapping[str, Any]) -> str:
    """A sentence on how the weights were chosen."""
    if outcome["protocol"].get("closed_form"):
        return "The model was solved in closed form, with no test data."
    if "folds" in outcome and outcome["protocol"]["selection"] != "last":
        return f"Validation chose the epoch in each of the {outcome['folds']} folds."
    if outcome["protocol"]["selection"] == "last":
        return "No validation ran during training, so these are its last weights."
    return f"Validation chose epoch {outcome['best_epoch']}."


def significance(scores: Mapping[str, Any]) -> str:
    """A sentence on the test's p-value."""
    measure = "two-way accuracy" if "n_way" in scores else "AUC"
    return f"Permutation test of the {measure}: p = {scores['p_value']:.4f}."


def versions() -> dict[str, str]:
    """The releases that a result depends on."""
    return {"python": platform.python_version()} | {p: version(p) for p in _PACKAGES}
