"""Runs side by side: the numbers behind a table."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

from data_modules.cache import digest
from data_modules.errors import listed
from data_modules.places import is_local
from hypbrena.runs.folder import Run
from hypbrena.runs.results import HEADINGS
from hypbrena.studies import published
from hypbrena.studies.folder import Part, Row, Study
from hypbrena.studies.measured import MEAN, Measured
from hypbrena.studies.mismatches import Pair, mismatches
from hypbrena.studies.statistics import Difference, Estimate, difference, holm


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
    notes = [*study.notes, *part.notes]
    measured = {row.label: Measured(row, outcomes, side) for row in part.rows}
    lines = []
    for row in part.rows:
        own, planned = measured[row.label], len(set(row.runs))
        scores = own.scores(metrics) if own.runs else {metric: {} for metric in metrics}
        lines.append(Line(row.label, "measured", scores, row.levels, row.reference))
        if len(own.runs) < planned:
            notes.append(f"{row.label}: only {len(own.runs)} of {planned} runs finished.")
    notes += _test(lines, measured, metrics) if tested else _best(lines)
    notes += _few_units(measured.values())
    notes += _twins(part.rows) + _cautions(part.rows, outcomes)
    subjects = sorted({subject for own in measured.values() for subject in own.cells})
    if tested and part.published:
        table = published.table(part.published)
        if obstacle := table.obstacle(outcomes, part.replaced):
            notes.append(f"Published values are left out, as {obstacle}.")
        else:
            lines += [
                Line(label, "published", scores)
                for label, scores in table.scores(metrics, subjects, MEAN).items()
            ]
            notes.append(f"Published values are from {table.source}.")
    n_ways = sorted(set().union(*(own.n_ways for own in measured.values())))
    lines += _chance(measured.values(), metrics)
    simulated = any(outcome["simulated"] for outcome in outcomes.values())
    return Comparison(part.title, side, simulated, metrics, subjects, n_ways, lines, notes)


def _test(
    lines: Sequence[Line], measured: Mapping[str, Measured], metrics: Sequence[str]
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
            if a and b and a.units and b.units:
                found.append((line, difference(a, b)))
        for (line, each), p in zip(found, holm([d.p for _, d in found]), strict=True):
            line.differences[metric] = each._replace(p=p)
    reason = "the subjects, test images, their blocks or the numbers of candidates differ"
    return [f"No paired test for {listed(unlike)}: {reason}."] if unlike else []


def _few_units(rows: Iterable[Measured]) -> list[str]:
    """Why intervals are wide, where whole runs or blocks are resampled."""
    tests = (test for row in rows for own in row.images.values() for test in own)
    fewest = min((len(units) for images, units in tests if units != images), default=None)
    return [
        f"A subject's test images lie in as few as {fewest} runs or blocks, which makes "
        "intervals wide. With --data.folds, all are tested."
    ] * (fewest is not None and fewest < 8)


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


def _cautions(rows: Sequence[Row], outcomes: Mapping[Path, Any]) -> list[str]:
    cautioned = {run for run, found in outcomes.items() if found["data"].get("cautions")}
    labels = [row.label for row in rows if not cautioned.isdisjoint(row.runs)]
    return [
        f"These rows' scores may be too high: {'; '.join(labels)}. Their splits cut "
        "through runs, blocks, sessions or concepts, as their runs' reports explain."
    ] * bool(labels)


def _chance(rows: Iterable[Measured], metrics: Sequence[str]) -> list[Line]:
    """A line for the rows with the same numbers of candidates, with each subject's own."""
    levels: dict[str, dict[str, list[dict[str, float]]]] = defaultdict(dict)
    for row in rows:
        for subject, own in row.chance.items():
            ways = "/".join(map(str, sorted(row.n_ways)))
            levels[ways].setdefault(subject, []).extend(own)
    lines = []
    for ways, subjects in levels.items():
        scores = {}
        for metric in metrics:
            means = {s: fmean(c[metric] for c in own) for s, own in subjects.items()}
            # For labels, chance differs between subjects, and a run stores only its mean.
            columns = (means if ways else {}) | {MEAN: fmean(means.values())}
            scores[metric] = {name: Estimate(mean) for name, mean in columns.items()}
        label = "chance" if len(levels) == 1 else f"chance, {ways}-way"
        lines.append(Line(label, "chance", scores))
    return lines


def run_labels(runs: Sequence[Path]) -> dict[Path, str]:
    """Each run's path from the folder that all share."""
    paths = {run: Path(os.path.abspath(run)) for run in runs}  # noqa: PTH100
    shared = os.path.commonpath([path.parent for path in paths.values()])
    return {run: path.relative_to(shared).as_posix() for run, path in paths.items()}


def compare_runs(runs: Sequence[Path]) -> list[Comparison]:
    """Finished runs, each against the first of its kind: retrieval or labels."""
    kinds: dict[str, dict[str, Run]] = defaultdict(dict)
    for path, label in run_labels(runs).items():
        run = Run(path)
        kinds["Retrieval" if run.retrieves() else "Labels"][label] = run
    comparisons = []
    for title, own in kinds.items():
        first = next(iter(own))
        rows = [Row(label, [run.path], reference=first) for label, run in own.items()]
        stored = {k: _settings(r) for k, r in own.items() if r.identity.exists()}
        pairs = (
            Pair(k, found, stored.get(first, found), _immaterial(own[k], own[first]))
            for k, found in stored.items()
        )
        part = Part(title, rows, notes=mismatches(pairs))
        comparisons.append(compare(Study(Path(), title, [part]), part))
    return [comparison for comparison in comparisons if comparison]


def _settings(run: Run) -> dict[str, Any]:
    """With a local backbone told by its content."""
    settings = run.settings() | {"data.split_version": run.split_version()}
    if is_local(name := str(settings.get("data.backbone"))):
        settings["data.backbone"] = f"{name}<files {digest(run.backbone())[:8]}>"
    return settings


def _immaterial(*runs: Run) -> list[str]:
    """The rules of a draw make no difference where they have given the same trials."""
    one, other = (run.read(run.results)["data"]["subjects"] for run in runs)
    same = (one[s]["fingerprint"] == other[s]["fingerprint"] for s in one.keys() & other)
    return ["data.split_version"] * all(same)
