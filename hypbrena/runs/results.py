"""What a finished run says: `results.json`, the score matrices and the rankings."""

import csv
import platform
import shutil
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from data_modules import BrainDataModule
from data_modules.files import atomic
from hypbrena.runs.folder import FORMAT, Run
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
    if outcome["protocol"]["selection"] == "last":
        return "No validation ran during training, so these are its last weights."
    return f"Validation chose epoch {outcome['best_epoch']}."


def versions() -> dict[str, str]:
    """The releases that a result depends on."""
    return {"python": platform.python_version()} | {p: version(p) for p in _PACKAGES}


def write_scores(run: Run, evaluation: Evaluation, data: BrainDataModule) -> None:
    """Write `scores/<subject>.npz`."""
    for subject, scores in evaluation.scores.items():
        rows, labels = evaluation.images[subject].tolist(), {}
        if data.labels:
            labels = {"labels": data.shapes.labels, "truth": data.label_table.present[rows]}
        with atomic(run.path / "scores" / f"{subject}.npz") as draft:
            np.savez(
                draft,
                scores=scores.numpy(force=True),
                images=np.array(data.image_names)[rows],
                simulated=data.simulated,
                format=FORMAT,
                **labels,  # type: ignore[arg-type]
            )


def write_statistics(run: Run, data: BrainDataModule) -> None:
    """Keep the z-scoring statistics, without which the weights cannot read a scan."""
    for subject, entry in data.prepared.items() if data.recipe.z_score else ():
        with atomic(run.path / "statistics" / f"{subject}.npz") as draft:
            shutil.copyfile(entry / "statistics.npz", draft)


def write_rankings(
    path: Path, evaluation: Evaluation, data: BrainDataModule, top: int
) -> None:
    """Write a CSV with each response's best-matching images or likeliest labels."""
    names = [_as_text(name) for name in data.image_names]
    labels = [_as_text(name) for name in data.shapes.labels]
    marks: Sequence[str] = ["simulated"] if data.simulated else []
    with atomic(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        last = ["label", "logit"] if labels else ["image", "score", "rank_of_shown"]
        writer.writerow(["subject", "shown", "rank", *last] + ["data"] * len(marks))
        for subject, scores in evaluation.scores.items():
            shown = [names[i] for i in evaluation.images[subject].tolist()]
            candidates = labels or shown
            values, columns = scores.topk(min(top, len(candidates)))
            for i, row in enumerate(scores):
                own = [] if labels else [int((row >= row[i]).sum())]
                matches = zip(columns[i].tolist(), values[i].tolist(), strict=True)
                writer.writerows(
                    [subject, shown[i], rank, candidates[column], score, *own, *marks]
                    for rank, (column, score) in enumerate(matches, 1)
                )


def _as_text(cell: str) -> str:
    """A cell that a spreadsheet will not take for a formula."""
    return f"'{cell}" if cell.startswith(tuple("=+-@\t\r")) else cell
