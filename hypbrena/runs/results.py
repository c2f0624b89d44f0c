"""What a finished run says: `results.json`, the score matrices and the rankings."""

import csv
import platform
import shutil
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from data_modules import BrainDataModule
from data_modules.files import atomic
from hypbrena.metrics import chance
from hypbrena.runs.folder import FORMAT, Run
from hypbrena.tasks import Evaluation
from hypbrena.tasks.base import mean

_PACKAGES = (
    "hypbrena",
    "torch",
    "lightning",
    "geoopt",
    "timm",
    "open_clip_torch",
    "numpy",
)

HEADINGS = {
    "brain_to_image_top1": "brain→image top-1",
    "brain_to_image_top5": "brain→image top-5",
    "image_to_brain_top1": "image→brain top-1",
    "image_to_brain_top5": "image→brain top-5",
    "two_way": "two-way",
}


def summary(evaluation: Evaluation) -> dict[str, Any]:
    """One split's scores as `results.json` holds them."""
    scores = {
        "n_way": evaluation.n_way,
        "subjects": evaluation.subjects,
        "mean": evaluation.mean,
        "chance": chance(evaluation.n_way),
    }
    if without := evaluation.without_local:
        scores["without_local"] = {"subjects": without, "mean": mean(without)}
    return scores


def table(scores: Mapping[str, Any]) -> list[list[str]]:
    """A `summary` as rows of a name and percentages, in the order of `HEADINGS`."""
    rows = dict(scores["subjects"])
    if len(rows) > 1:
        rows["mean"] = scores["mean"]
    if "without_local" in scores:
        rows["global alone"] = scores["without_local"]["mean"]
    rows["chance"] = scores["chance"]
    return [
        [name, *(f"{100 * row[metric]:.1f}" for metric in HEADINGS)]
        for name, row in rows.items()
    ]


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
        with atomic(run.path / "scores" / f"{subject}.npz") as draft:
            np.savez(
                draft,
                scores=scores.numpy(force=True),
                images=np.array(data.image_names)[evaluation.images[subject].tolist()],
                simulated=data.simulated,
                format=FORMAT,
            )


def write_statistics(run: Run, data: BrainDataModule) -> None:
    """Keep the z-scoring statistics, without which the weights cannot read a scan."""
    for subject, entry in data.prepared.items() if data.recipe.z_score else ():
        with atomic(run.path / "statistics" / f"{subject}.npz") as draft:
            shutil.copyfile(entry / "statistics.npz", draft)


def write_rankings(
    path: Path, evaluation: Evaluation, data: BrainDataModule, top: int
) -> None:
    """Write a CSV with each response's best-matching images, and the right one's rank."""
    names = [_as_text(name) for name in data.image_names]
    marks: Sequence[str] = ["simulated"] if data.simulated else []
    with atomic(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        header = ["subject", "shown", "rank_of_shown", "rank", "image", "score"]
        writer.writerow(header + ["data"] * len(marks))
        for subject, scores in evaluation.scores.items():
            gallery = [names[i] for i in evaluation.images[subject].tolist()]
            ranks = (scores >= scores.diagonal()[:, None]).sum(1).tolist()
            values, columns = scores.topk(min(top, len(gallery)))
            for row, shown in enumerate(gallery):
                matches = zip(columns[row].tolist(), values[row].tolist(), strict=True)
                writer.writerows(
                    [subject, shown, ranks[row], rank, gallery[column], score, *marks]
                    for rank, (column, score) in enumerate(matches, 1)
                )


def _as_text(cell: str) -> str:
    """A cell that a spreadsheet will not take for a formula."""
    return f"'{cell}" if cell.startswith(tuple("=+-@\t\r")) else cell
