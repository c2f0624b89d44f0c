"""Runs side by side: the numbers behind a table."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from data_modules.errors import listed
from hypbrena.runs.folder import Run
from hypbrena.runs.results import HEADINGS
from hypbrena.studies import published
from hypbrena.studies.folder import Part, Row, Study
from hypbrena.studies.resampling import Resampled, resample
from hypbrena.studies.statistics import (
    Difference,
    Estimate,
    Sample,
    difference,
    estimate,
    holm,
)

MEAN = "mean"


@dataclass
class Line:
    """A line of a table.

    Attributes:
        label: Its name.
        kind: `measured`, `published` or `chance`.
        scores: By metric, then by subject or `MEAN`. What is not known is left out.
        levels: As in `Row`.
        reference: The label of the line that it is tested against.
        differences: By metric, its mean less that line's. `p` is Holm-adjusted over
            the table's lines.
    """

    label: str
    kind: str
    scores: dict[str, dict[str, Estimate]]
    levels: dict[str, str | float] = field(default_factory=dict)
    reference: str | None = None
    differences: dict[str, Difference] = field(default_factory=dict)


@dataclass
class Comparison:
    """Lines that share their metrics. `side` is `test` or `validation`."""

    title: str
    side: str
    simulated: bool
    metrics: list[str]
    subjects: list[str]
    n_ways: list[int]
    lines: list[Line]
    notes: list[str]


class _Measured:
    """A row's finished runs, by subject and seed."""

    def __init__(self, row: Row, outcomes: Mapping[Path, Any], side: str) -> None:
        self.runs = [run for run in dict.fromkeys(row.runs) if run in outcomes]
        self.cells: dict[str, dict[int, tuple[Any, Resampled | None]]] = defaultdict(dict)
        self.summaries = []
        for run in self.runs:
            outcome = outcomes[run]
            self.summaries.append(outcome if side == "test" else outcome["validation"])
            unseen = outcome["data"].get("held_out") if side == "validation" else None
            scored = self.summaries[-1]["subjects"]
            # A fold that leaves a subject out validates on the others.
            scored = dict.fromkeys(unseen, self.summaries[-1][MEAN]) if unseen else scored
            for subject, scores in scored.items():
                if subject not in outcome["data"].get("inherited", ()):
                    n_way = outcome.get("n_way", 0)
                    shifts = resample(run, subject, n_way) if side == "test" else None
                    self.cells[subject][outcome["seeds"]["model"]] = scores, shifts
        self.subjects = row.subjects or list(self.cells)
        self.n_ways = {each["n_way"] for each in self.summaries if "n_way" in each}
        self.images = {
            subject: {own.images for _, own in cells.values() if own}
            for subject, cells in self.cells.items()
        }

    def sample(self, metric: str, column: str) -> Sample | None:
        """Over the seeds that all of the column's subjects have finished."""
        subjects = self.subjects if column == MEAN else [column]
        seeds = sorted(set.intersection(*(set(self.cells.get(s, ())) for s in subjects)))
        if not seeds:
            return None
        cells = [[self.cells[subject][seed] for subject in subjects] for seed in seeds]
        values = np.mean([[scores[metric] for scores, _ in own] for own in cells], 1)
        if not all(found for own in cells for _, found in own):
            return Sample(values)
        shifts = [[found.shifts[metric] for _, found in own if found] for own in cells]
        images = frozenset().union(*(found.images for _, found in cells[0] if found))
        return Sample(values, np.mean(shifts, 1), len(images))

    def scores(self, metrics: Sequence[str]) -> dict[str, dict[str, Estimate]]:
        columns = [*self.cells, MEAN]
        return {
            metric: {c: estimate(s) for c in columns if (s := self.sample(metric, c))}
            for metric in metrics
        }


def _finished(runs: Sequence[Path]) -> dict[Path, Any]:
    found = (Run(path) for path in dict.fromkeys(runs))
    return {run.path: run.read(run.results) for run in found if run.results.exists()}


def compare(study: Study, part: Part) -> Comparison | None:
    """A part of a study, from the runs that have finished. None if none has."""
    outcomes = _finished([run for row in part.rows for run in row.runs])
    if not outcomes:
        return None
    tested = not study.tuning and all(MEAN in outcome for outcome in outcomes.values())
    side = "test" if tested else "validation"
    metrics = list(next(iter(outcomes.values()))["validation"][MEAN])
    notes = list(study.notes)
    measured = {row.label: _Measured(row, outcomes, side) for row in part.rows}
    lines = []
    for row in part.rows:
        own, planned = measured[row.label], len(set(row.runs))
        scores = own.scores(metrics) if own.runs else {metric: {} for metric in metrics}
        lines.append(Line(row.label, "measured", scores, row.levels, row.reference))
        if len(own.runs) < planned:
            notes.append(f"{row.label}: only {len(own.runs)} of {planned} runs finished.")
    notes += _test(lines, measured, metrics) if tested else _best(lines)
    notes += _twins(part.rows)
    subjects = sorted({subject for own in measured.values() for subject in own.cells})
    if tested and part.published:
        table = published.table(part.published)
        if obstacle := table.obstacle(outcomes):
            notes.append(f"Published values are left out, as {obstacle}.")
        else:
            lines += [
                Line(label, "published", scores)
                for label, scores in table.scores(metrics, subjects, MEAN).items()
            ]
            notes.append(f"Published values are from {table.source}.")
    n_ways = sorted(set().union(*(own.n_ways for own in measured.values())))
    lines += _chance([s for own in measured.values() for s in own.summaries], subjects)
    simulated = any(outcome["simulated"] for outcome in outcomes.values())
    return Comparison(part.title, side, simulated, metrics, subjects, n_ways, lines, notes)


def _test(
    lines: Sequence[Line], measured: Mapping[str, _Measured], metrics: Sequence[str]
) -> list[str]:
    """Fill in the lines' differences, and say which cannot be had."""
    pairs, unlike = [], []
    for line in lines:
        own, other = measured[line.label], measured.get(line.reference or "")
        if other and own.runs and other.runs and own.runs != other.runs:
            if (own.images, own.n_ways) == (other.images, other.n_ways):
                pairs.append((line, own, other))
            else:
                unlike.append(line.label)
    for metric in metrics:
        found = []
        for line, own, other in pairs:
            a, b = own.sample(metric, MEAN), other.sample(metric, MEAN)
            if a and b and a.images and b.images:
                found.append((line, difference(a, b)))
        for (line, each), p in zip(found, holm([d.p for _, d in found]), strict=True):
            line.differences[metric] = each._replace(p=p)
    reason = "the subjects, test images or numbers of candidates differ"
    return [f"No paired test for {listed(unlike)}: {reason}."] if unlike else []


def _best(lines: Sequence[Line]) -> list[str]:
    """By the score that chooses a run's epoch."""
    metric = "two_way" if "two_way" in lines[0].scores else "map"
    means = {
        x.label: x.scores[metric][MEAN].value for x in lines if MEAN in x.scores[metric]
    }
    best = max(means, key=means.__getitem__, default=None)
    return [f"The best {HEADINGS[metric]} score is that of {best}."] * (len(means) > 1)


def _twins(rows: Sequence[Row]) -> list[str]:
    alike = defaultdict(list)
    for row in rows:
        alike[tuple(row.runs)].append(row.label)
    return [
        f"These rows have the same settings, and so the same runs: {'; '.join(labels)}."
        for labels in alike.values()
        if len(labels) > 1
    ]


def _chance(summaries: Sequence[Any], subjects: Sequence[str]) -> list[Line]:
    """A line for each number of candidates."""
    levels = defaultdict(list)
    for summary in summaries:
        levels[summary.get("n_way")].append(summary["chance"])
    lines = []
    for n_way, own in levels.items():
        means = {name: Estimate(float(np.mean([c[name] for c in own]))) for name in own[0]}
        # For labels, chance differs between subjects, and only its mean is stored.
        columns = [*subjects, MEAN] if n_way else [MEAN]
        scores = {name: dict.fromkeys(columns, mean) for name, mean in means.items()}
        label = "chance" if len(levels) == 1 else f"chance, {n_way}-way"
        lines.append(Line(label, "chance", scores))
    return lines


def compare_runs(runs: Sequence[Path]) -> list[Comparison]:
    """Finished runs, each against the first of its kind: retrieval or labels."""
    paths = list(dict.fromkeys(Path(os.path.abspath(run)) for run in runs))  # noqa: PTH100
    shared = Path(os.path.commonpath([path.parent for path in paths]))
    kinds, comparisons = defaultdict(list), []
    for run in map(Run, paths):
        kinds["n_way" in run.read(run.results)["validation"]].append(run.path)
    for retrieval, own in kinds.items():
        labels = [path.relative_to(shared).as_posix() for path in own]
        rows = [
            Row(label, [path], reference=labels[0])
            for label, path in zip(labels, own, strict=True)
        ]
        part = Part("Retrieval" if retrieval else "Labels", rows)
        comparisons.append(compare(Study(shared, part.title, [part]), part))
    return [comparison for comparison in comparisons if comparison]
