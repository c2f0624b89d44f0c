"""A comparison as tables of plain text."""

from typing import NamedTuple

from hypbrena.runs.results import HEADINGS
from hypbrena.studies.comparison import MEAN, Comparison, Line
from hypbrena.studies.statistics import LEVEL, Difference, Estimate

MISSING = "–"


class Table(NamedTuple):
    """Rows of a name and cells. `headings` has one for the names too."""

    title: str
    headings: list[str]
    rows: list[list[str]]
    notes: list[str]


def tables(comparison: Comparison) -> list[Table]:
    """The means, the paired tests if any, then a table by subject for each metric."""
    found = [means(comparison), _tests(comparison)]
    if comparison.subjects[1:] or any(x.kind == "published" for x in comparison.lines):
        found += [_by_subject(comparison, metric) for metric in comparison.metrics]
    return [table for table in found if table.rows]


def _title(c: Comparison, what: str) -> str:
    ways = f", {'/'.join(map(str, c.n_ways))}-way" if c.n_ways else ""
    return f"{c.title}: {what} ({c.side}, %{ways}{', simulated data' * c.simulated})"


def means(c: Comparison, intervals: bool = True) -> Table:
    """Each line's mean over the subjects."""
    rows = [
        [_name(line), *(_cell(line.scores[m].get(MEAN), intervals) for m in c.metrics)]
        for line in c.lines
        if line.kind == "measured" or any(MEAN in own for own in line.scores.values())
    ]
    legend = ["After ± stands the standard deviation over seeds."] * _has(rows, "±")
    legend += [
        f"In brackets is the {LEVEL:.0%} interval over test images, or their runs or "
        "blocks, and over seeds, for these subjects."
    ] * _has(rows, "[")
    whom = f"mean of {len(c.subjects)} subjects" if c.subjects[1:] else c.subjects[0]
    scored = [x.scores[c.metrics[0]] for x in c.lines if x.kind == "measured"]
    if any(MEAN in own and len(own) <= len(c.subjects) for own in scored):
        whom = "mean of each row's own subjects"
    headings = ["", *(HEADINGS[metric] for metric in c.metrics)]
    return Table(_title(c, whom), headings, rows, [*legend, *c.notes])


def _has(rows: list[list[str]], sign: str) -> bool:
    return any(sign in cell for row in rows for cell in row[1:])


def _tests(c: Comparison) -> Table:
    rows = [
        [x.label, str(x.reference), *(_difference(x.differences[m]) for m in c.metrics)]
        for x in c.lines
        if x.differences
    ]
    legend = (
        f"Difference [{LEVEL:.0%} interval], paired by test image. Each p is two-sided, "
        "and Holm-adjusted within its column."
    )
    headings = ["", "against", *(HEADINGS[metric] for metric in c.metrics)]
    return Table(_title(c, "paired tests"), headings, rows, [legend])


def _by_subject(c: Comparison, metric: str) -> Table:
    columns = [*c.subjects, MEAN]
    rows = [
        [_name(line), *(_cell(line.scores[metric].get(s), False) for s in columns)]
        for line in c.lines
        if line.kind == "measured" or line.scores[metric]
    ]
    return Table(_title(c, f"{HEADINGS[metric]} by subject"), ["", *columns], rows, [])


def _name(line: Line) -> str:
    return line.label + " (published)" * (line.kind == "published")


def _cell(score: Estimate | None, interval: bool) -> str:
    if score is None:
        return MISSING
    text = f"{100 * score.value:.1f}"
    if score.sd is not None:
        text += f" ± {100 * score.sd:.1f}"
    if interval and score.low is not None and score.high is not None:
        text += f" [{100 * score.low:.1f}, {100 * score.high:.1f}]"
    return text


def _difference(found: Difference) -> str:
    value, low, high = (f"{100 * x:+z.1f}" for x in found[:3])
    p = "p < 0.001" if found.p < 0.001 else f"p = {found.p:.3f}"
    return f"{value} [{low}, {high}], {p}"
