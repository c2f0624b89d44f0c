"""What a finished run says: `results.json` and the score matrices."""

from __future__ import annotations

import platform
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from data_modules.files import atomic
from hypbrena.runs.folder import FORMAT, Run
from hypbrena.significance import Gallery, auc_gains, p_value, two_way_gains

if TYPE_CHECKING:
    # They import torch, which reading a run's results does not need.
    from data_modules import BrainDataModule
    from hypbrena.tasks import Evaluation

_PACKAGES = ("hypbrena", "torch", "lightning", "geoopt", "timm", "open_clip_torch", "numpy")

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


def table(side: str, scores: Mapping[str, Any]) -> Table:
    """An `Evaluation.summary` of the split `side` as a table."""
    rows = dict(scores["subjects"])
    if len(rows) > 1:
        rows["mean"] = scores["mean"]
    if "without_local" in scores:
        rows["global alone"] = scores["without_local"]["mean"]
    rows["chance"] = scores["chance"]
    if "n_way" in scores:
        title = f"{side} accuracy in %, {scores['n_way']}-way"
    else:
        counts = "/".join(map(str, sorted(set(scores["labels_scored"].values()))))
        title = f"{side} scores in %, on the {counts} labels that have both classes"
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


def record_test(run: Run, evaluation: Evaluation, data: BrainDataModule) -> dict[str, Any]:
    """Write `scores/<subject>.npz`, and give what `results.json` says of the test."""
    for subject, scores in evaluation.scores.items():
        rows, labels = evaluation.images[subject].tolist(), {}
        if data.labels:
            labels = {"labels": data.shapes.labels, "truth": data.label_table.present[rows]}
        with atomic(run.scores(subject)) as draft:
            np.savez(
                draft,
                scores=scores.numpy(force=True),
                images=(images := np.array(data.image_names)[rows]),
                blocks=_blocks(data, subject, images.tolist()),
                simulated=data.simulated,
                format=FORMAT,
                **labels,  # type: ignore[arg-type]
            )
    counted = [name for name in evaluation.scores if name not in (data.inherited or ())]
    return evaluation.summary() | {"p_value": permutation_test([run], counted)}


def _blocks(data: BrainDataModule, subject: str, images: Sequence[str]) -> list[int]:
    """Numbers that images share if their test trials are in the same runs and blocks."""
    table, sides = data.selection.tables[subject], data.selection.sides[subject]
    parts = zip(*filter(None, (table.sessions, table.runs, table.blocks)), strict=True)
    places = defaultdict(set)
    for image, side, part in zip(table.images, sides, parts, strict=True):
        if side == "test":
            places[image].add(part)
    numbers: dict[frozenset[object], int] = {}
    return [numbers.setdefault(frozenset(places[name]), len(numbers)) for name in images]


def permutation_test(folds: Sequence[Run], subjects: Iterable[str]) -> float:
    """The p-value of these subjects' stored test scores, in one run or its folds."""

    def galleries(run: Run) -> Iterator[Gallery]:
        for path in filter(Path.exists, map(run.scores, subjects)):
            with np.load(path) as stored:
                scores, truth = stored["scores"], stored.get("truth")
                gains = two_way_gains(scores) if truth is None else auc_gains(scores, truth)
                yield Gallery(tuple(stored["images"]), tuple(stored["blocks"]), gains)

    return p_value([galleries(run) for run in folds])
