"""A finished run as a report reads it: plain files only, with no model and no data."""

import csv
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from data_modules.errors import reading
from hypbrena.ranking import random_average_precision
from hypbrena.report import evidence as stored
from hypbrena.runs.folder import Run
from hypbrena.runs.pooling import Summary, fold_scores, mean_of, with_spans


class Record:
    """A run's folder, whose `results.json` is, or is about to be, `results`."""

    def __init__(self, run: Run, results: Mapping[str, Any] | None = None) -> None:
        self.run, self.name = run, run.name
        self.results = results or run.read(run.results)

    @property
    def side(self) -> str:
        """The split whose scores the figures show: `test`, or else `validation`."""
        return "test" if "mean" in self.results else "validation"

    @cached_property
    def scores(self) -> Mapping[str, Any]:
        """That split's `Evaluation.summary`."""
        return self.scores_on(self.side)

    def scores_on(self, side: str) -> Mapping[str, Any]:
        """The same for either split, with the run's `data` and how its folds differ."""
        scores = {**self._stored(side), "data": self.results["data"]}
        if self.folds:
            scores = with_spans(scores, self.by_fold(side))
        if side == "test":
            # These were pooled from score matrices, even if those are gone now.
            scores.pop("largest_n_way", None)
        return scores

    def by_fold(self, side: str) -> list[Summary]:
        """The scores of `folds`, at the pooled `n_way` if possible."""
        runs = [fold.run for fold in self.folds]
        return fold_scores(runs, side, self._stored(side).get("n_way"))

    def _stored(self, side: str) -> Mapping[str, Any]:
        return self.results if side == "test" else self.results["validation"]

    @property
    def subjects(self) -> list[str]:
        """Those whom its mean is over: not the ones inherited from a base run."""
        inherited = self.results["data"].get("inherited", ())
        return [name for name in self.scores["subjects"] if name not in inherited]

    @cached_property
    def folds(self) -> list["Record"]:
        """The folds of a cross-validated run, as far as they are there."""
        numbers = range(1, self.results.get("folds", 0) + 1)
        runs = (self.run.fold(number) for number in numbers)
        return [Record(run) for run in runs if run.results.exists()]

    @cached_property
    def history(self) -> dict[str, np.ndarray]:
        """The columns of `metrics.csv`, with NaN where nothing was logged."""
        path = self.run.metrics
        if not path.exists():
            return {}
        with reading(path, "a run's log", "Restore it, or delete it to go without curves."):
            rows = list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))
            names = [name for name in rows[0] if name != "data"]
            return {n: np.array([row[n] or "nan" for row in rows], float) for n in names}

    @property
    def has_curves(self) -> bool:
        """Whether it was trained for several epochs."""
        return len(self.history.get("epoch", ())) > 1

    @property
    def has_evidence(self) -> bool:
        """Whether the run has kept what needs the model and the data."""
        return (self.run.path / stored.EVIDENCE).exists()

    @cached_property
    def evidence(self) -> stored.Evidence:
        """What it has kept. With no `report.npz`, the scores still give examples."""
        if self.has_evidence:
            return stored.read_evidence(self.run.path)
        subject = self.subjects[0]
        path = self.run.scores(subject)
        if "n_way" not in self.results or not path.exists():
            return stored.Evidence()
        with reading(path, "a run's scores", "Restore it."), np.load(path) as file:
            examples = stored.choose_examples(subject, file["scores"], file["images"])
        return stored.Evidence(examples=examples)

    def label_chances(self) -> dict[str, dict[str, float]]:
        """`average_precision` of a random ranking, as far as the test scores are there."""
        runs = [record.run for record in self.folds or [self]]
        paths = {name: [run.scores(name) for run in runs] for name in self.subjects}
        return {
            name: mean_of([_label_chances(path) for path in own if path.exists()])
            for name, own in paths.items()
            if self.side == "test"
        }


def _label_chances(path: Path) -> dict[str, float]:
    """For the labels that have both classes."""
    with reading(path, "a run's scores", "Restore it."), np.load(path) as file:
        shares = zip(file["labels"].tolist(), file["truth"].mean(0), strict=True)
        n = len(file["truth"])
    return {label: random_average_precision(x, n) for label, x in shares if 0 < x < 1}
