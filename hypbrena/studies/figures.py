"""Methods and settings side by side."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hypbrena.report.figures import style
from hypbrena.report.figures.style import CHANCE, COLOURS, GREY, INK, PALE
from hypbrena.runs.results import HEADINGS
from hypbrena.studies.comparison import MEAN, Comparison, Line

_SHOWN = ("brain_to_image_top1", "brain_to_image_top5", "image_to_brain_top1")
_BARS = {
    "measured": {"color": PALE},
    "published": {"color": "white", "edgecolor": GREY, "hatch": "////", "linewidth": 0.6},
}
_ABSENT = {"measured": "not finished", "published": "not given"}
_AXES = {
    "train fraction": "Share of training images",
    "top k": "Sub-features used, k",
    "local": "Local loss's weight",
}


def _words(option: str) -> str:
    return style.short(option.rpartition(".")[2].replace("_", " "))


def _level(axis: str, value: str | float) -> str:
    """A level's name, after that of its axis if it is a number, a list or a switch."""
    text = value if isinstance(value, str) else f"{value:g}"
    bare = re.match(r"[-.\d[]|(true|false|null|none)\b", text, re.IGNORECASE)
    return f"{_words(axis)} {text}" if bare else text


def _metrics(comparison: Comparison) -> list[str]:
    return [name for name in comparison.metrics if name in _SHOWN] or comparison.metrics


def _percent(lines: Sequence[Line], metric: str, column: str = MEAN) -> np.ndarray:
    """The lines' values, lower and upper bounds, (3, lines), with NaN for the unknown."""
    found = (line.scores.get(metric, {}).get(column) for line in lines)
    rows = [(e.value, e.low, e.high) if e else (None,) * 3 for e in found]
    return 100 * np.array(rows, float).reshape(-1, 3).T


def _lines(comparison: Comparison, *kinds: str) -> list[Line]:
    return [line for line in comparison.lines if line.kind in kinds]


def _name(line: Line) -> str:
    return line.label + " (published)" * (line.kind == "published")


def bars(comparison: Comparison) -> Figure:
    """A bar for each line, with its interval, in a panel for each of the main metrics."""
    metrics, lines = _metrics(comparison), _lines(comparison, "measured")
    lines += [
        line
        for line in _lines(comparison, "published")
        if any(MEAN in line.scores[metric] for metric in metrics)
    ]
    figure = style.new_figure(1.0 + 0.21 * min(len(lines), 64))
    grid = figure.subplots(1, len(metrics), sharey=True, squeeze=False)[0]
    y = np.arange(len(lines))
    for axes, metric in zip(grid, metrics, strict=True):
        values, low, high = _percent(lines, metric)
        for kind, look in _BARS.items():
            if (own := np.array([line.kind == kind for line in lines])).any():
                axes.barh(y[own], values[own], 0.7, **look)  # type: ignore[arg-type]
        if np.isfinite(low).any():
            axes.hlines(y, low, high, INK, linewidth=0.9, label="95 % interval")
        ends = np.fmax(values, high)
        for row, line in enumerate(lines) if len(lines) <= 64 else ():
            beside = {"xytext": (4, 0), "textcoords": "offset points", "va": "center"}
            if np.isfinite(values[row]):
                axes.annotate(f"{values[row]:.1f}", (ends[row], row), size=7, **beside)
            else:
                axes.annotate(_ABSENT[line.kind], (0, row), size=7, color=GREY, **beside)
        chances = _percent(_lines(comparison, "chance"), metric)[0]
        for chance in chances:
            axes.axvline(chance, **CHANCE | {"color": INK, "zorder": 2}, label="chance")
        style.percent_axis(axes, HEADINGS[metric], np.nanmax([*ends, *chances]))
    style.name_rows(grid[0], [_name(line) for line in lines], 60)
    style.legend(figure)
    return figure


def curves(comparison: Comparison, axis: str, subjects: Sequence[str] = ()) -> Figure:
    """Scores along a numeric axis: a curve for each combination of the other axes.

    The panels are the main metrics, or with `subjects` the first metric of each.
    """
    groups, level = defaultdict(list), []
    for line in _lines(comparison, "measured"):
        if isinstance(line.levels.get(axis), int | float):
            others = (_level(name, x) for name, x in line.levels.items() if name != axis)
            groups[", ".join(others)].append(line)
        else:
            level.append(line)
    ticks = sorted({float(line.levels[axis]) for own in groups.values() for line in own})
    metrics = _metrics(comparison)
    shown = [(metrics[0], s) for s in subjects] or [(name, MEAN) for name in metrics]
    extra = 0.25 + 0.06 * len([*groups, *level])
    figure, grid = style.panels(len(shown), 4, 2.1, extra, sharey=bool(subjects))
    titles = style.shortened(subjects, 24) or [""] * len(shown)
    for axes, title, (metric, column) in zip(grid, titles, shown, strict=True):
        _scale(axes, ticks)
        for i, (name, own) in enumerate(groups.items()):
            own.sort(key=lambda line: line.levels[axis])
            x = [float(line.levels[axis]) for line in own]
            values, low, high = _percent(own, metric, column)
            axes.plot(x, values, marker="o", label=name, **style.series(i))
            axes.fill_between(
                x, low, high, color=style.series(i)["color"], alpha=0.15, lw=0
            )
        for i, line in enumerate(level, len(groups)):
            value, colour = _percent([line], metric, column)[0, 0], style.series(i)["color"]
            axes.axhline(value, color=colour, ls="--", lw=1, label=_name(line))
        for chance in _percent(_lines(comparison, "chance"), metric, column)[0]:
            axes.axhline(chance, **CHANCE, label="chance")
        axes.set_xlabel(_AXES.get(_words(axis), _words(axis)))
        axes.set_title(title)
        if axes.get_yticklabels():
            axes.set_ylabel(f"{HEADINGS[metric]} (%)")
        axes.grid(axis="y")
    style.legend(figure)
    return figure


def _scale(axes: Axes, ticks: Sequence[float]) -> None:
    """Levels that span decades get a logarithmic axis, with room for a 0."""
    sizes = [abs(tick) for tick in ticks if tick]
    if sizes and max(sizes) > 20 * min(sizes):
        axes.set_xscale("symlog", linthresh=min(sizes), linscale=0.5)
        axes.minorticks_off()
    else:
        axes.locator_params("x", nbins=5, integer=all(x.is_integer() for x in ticks))
        return
    ticks = ticks[:: math.ceil(len(ticks) / 6)]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])


def by_subject(comparison: Comparison) -> Figure:
    """The first metric of each measured line, for each subject."""
    metric, subjects = comparison.metrics[0], comparison.subjects
    lines = _lines(comparison, "measured")
    values = np.stack([_percent(lines, metric, subject)[0] for subject in subjects], 1)
    if len(lines) <= len(COLOURS) and len(subjects) <= 12:
        figure = style.new_figure(2.4 + 0.06 * len(lines))
        axes, width = figure.add_subplot(ylabel=f"{HEADINGS[metric]} (%)"), 0.8 / len(lines)
        for i, (line, own) in enumerate(zip(lines, values, strict=True)):
            centres = np.arange(len(subjects)) + (i + 0.5) * width - 0.4
            axes.bar(centres, own, 0.92 * width, color=COLOURS[i], label=_name(line))
        axes.grid(axis="y")
        style.legend(figure)
    else:
        figure = style.new_figure(1.3 + 0.2 * min(len(lines), 64))
        axes = figure.add_subplot()
        edges = (np.arange(n + 1) - 0.5 for n in values.T.shape)
        mesh = axes.pcolormesh(*edges, values, cmap="Blues", vmin=0)
        figure.colorbar(mesh, label=f"{HEADINGS[metric]} (%)", aspect=25, pad=0.02)
        style.name_rows(axes, [_name(line) for line in lines])
        for y, x in np.argwhere(np.isfinite(values)).tolist() if values.size <= 400 else ():
            colour = "white" if values[y, x] > 0.6 * np.nanmax(values) else INK
            axes.text(
                x, y, f"{values[y, x]:.1f}", ha="center", va="center", c=colour, size=7
            )
    names = style.shortened(subjects, 16)
    crowded = sum(map(len, names)) > 64
    axes.set_xticks(range(len(names)), names, rotation=90 * crowded)
    axes.set_xlabel("Subject")
    return figure
