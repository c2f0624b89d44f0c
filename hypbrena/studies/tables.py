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
    c = comparison
    ways = f", {'/'.join(map(str, c.n_ways))}-way" if c.n_ways else ""
    setting = f"{c.side}, %{ways}{', simulated data' * c.simulated}"
    headings = [HEADINGS.get(metric, metric) for metric in c.metrics]

    def table(what: str, columns: list[str], rows: list[list[str]], *notes: str) -> Table:
        return Table(f"{c.title}: {what} ({setting})", ["", *columns], rows, list(notes))

    means = [
        [_name(line), *(_cell(line.scores[m].get(MEAN), True) for m in c.metrics)]
        for line in c.lines
        if line.kind == "measured" or any(MEAN in own for own in line.scores.values())
    ]
    legend = "Mean ± standard deviation over seeds, where there are several"
    if c.side == "test":
        legend += f" [{LEVEL:.0%} interval over test images and seeds, for these subjects]"
    whom = f"mean of {len(c.subjects)} subjects" if c.subjects[1:] else c.subjects[0]
    found = [table(whom, headings, means, f"{legend}.", *c.notes)]
    if tests := [
        [
            line.label,
            str(line.reference),
            *(_difference(line.differences[metric]) for metric in c.metrics),
        ]
        for line in c.lines
        if line.differences
    ]:
        legend = (
            f"Difference [{LEVEL:.0%} interval], paired by test image. Each p is two-sided, "
            "and Holm-adjusted within its column."
        )
        found.append(table("paired tests", ["against", *headings], tests, legend))
    columns = [*c.subjects, MEAN]
    for metric, heading in zip(c.metrics, headings, strict=True):
        rows = [
            [_name(line), *(_cell(line.scores[metric].get(s), False) for s in columns)]
            for line in c.lines
            if line.kind == "measured" or line.scores[metric]
        ]
        if c.subjects[1:] or any(line.kind == "published" for line in c.lines):
            found.append(table(f"{heading} by subject", columns, rows))
    return found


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
