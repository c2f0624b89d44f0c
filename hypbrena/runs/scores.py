"""A test's score matrices, and the p-value that they give."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from data_modules import BrainDataModule
from data_modules.files import atomic
from data_modules.splits.groups import tied
from hypbrena.runs.folder import FORMAT, Run
from hypbrena.significance import Gallery, auc_gains, p_value, two_way_gains
from hypbrena.tasks import Evaluation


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
                units=tied(data.selection.tables[subject], images.tolist()),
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
