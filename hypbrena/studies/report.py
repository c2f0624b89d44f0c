"""The report of a study, or of several runs and studies side by side."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from hypbrena.report.figures import scores
from hypbrena.report.page import Page
from hypbrena.report.record import Record
from hypbrena.report.sections import add_evidence
from hypbrena.runs.folder import Run
from hypbrena.studies import figures
from hypbrena.studies.comparison import Comparison, compare, compare_runs, run_labels
from hypbrena.studies.folder import Study
from hypbrena.studies.tables import tables

IN_DETAIL = 4
"""How many of the runs that are named get their own figures too."""

_MOST_CURVES = 7, 10
"""The most rows whose validation curves share a figure, and the most runs of each."""


def write_joint_report(
    studies: Sequence[Path], runs: Sequence[Path], path: Path, stimuli: bool = True
) -> None:
    """Write one page to `path` for these studies' folders and these finished runs."""
    read = [Study.read(folder) for folder in studies]
    titles = [study.title for study in read] + [f"{len(runs)} runs side by side"] * (
        len(runs) > 1
    )
    page = Page("; ".join(titles), simulated=False)
    for study in read:
        _add_study(page, study, stimuli)
    if runs:
        records = {label: [Record(Run(run))] for run, label in run_labels(runs).items()}
        for comparison in compare_runs(runs):
            labels = (line.label for line in comparison.lines if line.kind == "measured")
            _add_comparison(page, comparison, {label: records[label] for label in labels})
        for label in list(records)[:IN_DETAIL]:
            _add_detail(page, label, records[label], stimuli)
    page.write(path)


def _slug(title: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", title.lower()))[:60]


def _finished(runs: Sequence[Path]) -> list[Record]:
    return [Record(run) for run in map(Run, dict.fromkeys(runs)) if run.results.exists()]


def _add_study(page: Page, study: Study, stimuli: bool) -> None:
    page.add("paragraph", study.description)
    featured = None
    for part in study.parts:
        if comparison := compare(study, part):
            rows = {row.label: own for row in part.rows if (own := _finished(row.runs))}
            _add_comparison(page, comparison, rows, part.numeric)
            label = part.detail if part.detail and part.detail in rows else next(iter(rows))
            featured = featured or (label, rows[label])
        else:
            page.add("heading", part.title)
            page.add("notice", "None of these runs has finished.")
    if featured and not study.tuning:
        _add_detail(page, *featured, stimuli)


def _add_comparison(
    page: Page,
    comparison: Comparison,
    rows: Mapping[str, Sequence[Record]],
    numeric: str | None = None,
) -> None:
    title = "Scores" if comparison.title == page.title else comparison.title
    page.section(title, _slug(title), comparison.simulated)
    ways = f", {'/'.join(map(str, comparison.n_ways))}-way" * bool(comparison.n_ways)
    what = f"{comparison.side.capitalize()} scores{ways}"
    bands = " Bands are 95 % intervals." * bool(numeric and comparison.side == "test")
    overall = partial(figures.curves, axis=numeric) if numeric else figures.bars
    page.figure(
        "means", f"{what}, as means over subjects and seeds.{bands}", overall, comparison
    )
    for i, table in enumerate(tables(comparison)):
        name = table.title.removeprefix(f"{comparison.title}: ")
        page.table(name, table.headings, table.rows, i > 0, table.notes)
    if len(subjects := comparison.subjects) > 1:
        each: Callable[[Comparison], object] = figures.by_subject
        if numeric and len(subjects) <= 12:
            each = partial(figures.curves, axis=numeric, subjects=subjects)
        page.figure("subjects", f"{what}, by subject.", each, comparison)
    most_rows, most_runs = _MOST_CURVES
    if len(rows) <= most_rows:
        histories = {
            label: [run.history for run in _trained(records)[:most_runs]]
            for label, records in rows.items()
        }
        if any(histories.values()):
            caption = f"Validation scores by epoch, for up to {most_runs} runs of each row."
            page.figure("validation", caption, scores.validation, histories)


def _trained(records: Sequence[Record]) -> list[Record]:
    return [run for record in records for run in record.folds or [record] if run.has_curves]


def _add_detail(page: Page, label: str, records: Sequence[Record], stimuli: bool) -> None:
    page.section(f"In detail: {label}", _slug(label), records[0].results["simulated"])
    add_evidence(page, records, stimuli)
