"""A row's scores, gathered from its runs over subjects and seeds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hypbrena.studies.folder import Row
from hypbrena.studies.resampling import Resampled, over_subjects, resample
from hypbrena.studies.statistics import Estimate, Sample, estimate

MEAN = "mean"


class Measured:
    """A row's finished runs, by subject and seed."""

    def __init__(self, row: Row, outcomes: Mapping[Path, Any], side: str) -> None:
        self.runs = [run for run in dict.fromkeys(row.runs) if run in outcomes]
        self.cells: dict[str, dict[int, tuple[Any, Resampled | None]]] = defaultdict(dict)
        self.chance: dict[str, list[dict[str, float]]] = defaultdict(list)
        self.n_ways: set[int] = set()
        for run in self.runs:
            outcome = outcomes[run]
            summary = outcome if side == "test" else outcome["validation"]
            self.n_ways |= {summary["n_way"]} if "n_way" in summary else set()
            unseen = outcome["data"].get("held_out") if side == "validation" else None
            scored = summary["subjects"]
            # A fold that leaves a subject out validates on the others.
            scored = dict.fromkeys(unseen, summary[MEAN]) if unseen else scored
            for subject, scores in scored.items():
                inherited = subject in outcome["data"].get("inherited", ())
                if not inherited and subject in (row.subjects or scored):
                    n_way = outcome.get("n_way", 0)
                    shifts = resample(run, subject, n_way) if side == "test" else None
                    self.cells[subject][outcome["seeds"]["model"]] = scores, shifts
                    self.chance[subject].append(summary["chance"])
        self.subjects = row.subjects or list(self.cells)
        self.images = {
            subject: {(own.images, own.units) for _, own in cells.values() if own}
            for subject, cells in self.cells.items()
        }

    def sample(self, metric: str, column: str) -> Sample | None:
        """Over the seeds that all of the column's subjects have finished."""
        subjects = sorted(self.subjects) if column == MEAN else [column]
        seeds = sorted(set.intersection(*(set(self.cells.get(s, ())) for s in subjects)))
        if not seeds:
            return None
        cells = [[self.cells[subject][seed] for subject in subjects] for seed in seeds]
        values = np.mean([[scores[metric] for scores, _ in own] for own in cells], 1)
        if not all(found for own in cells for _, found in own):
            return Sample(values)
        return over_subjects(values, [[x for _, x in own if x] for own in cells], metric)

    def scores(self, metrics: Sequence[str]) -> dict[str, dict[str, Estimate]]:
        columns = [*self.cells, MEAN]
        return {
            metric: {c: estimate(s) for c in columns if (s := self.sample(metric, c))}
            for metric in metrics
        }
