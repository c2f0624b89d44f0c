"""Scores: by subject or fold, by label, and over the epochs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hypbrena.report.figures import style
from hypbrena.report.figures.style import CHANCE, COLOURS, INK, PALE
from hypbrena.runs.results import HEADINGS

MOST_LABELS = 120

History = Mapping[str, np.ndarray]

_PANELS = {
    "Training loss": ("loss/",),
    "Validation score (%)": (
        "val/two_way",
        "val/brain_to_image_top1",
        "val/map",
        "val/auc",
    ),
    "Learned scalars": ("curvature", "output_curvature", "temperature"),
    "Mean radius": ("image/radius", "brain/radius"),
}


def by_row(
    rows: Mapping[str, Mapping[str, float]], scores: Mapping[str, Any], mean: str
) -> Figure:
    """A panel a metric, with a bar a row, and the chance and the `mean` of `scores`."""
    metrics = [name for name in scores["mean"] if name in HEADINGS]
    named = [*rows.items()] + [(mean, scores["mean"])] * (len(rows) > 1)
    colours = [PALE] * len(rows) + [COLOURS[0]]
    figure = style.new_figure(1.0 + 0.2 * min(len(named), 64))
    grid = figure.subplots(1, len(metrics), sharey=True, squeeze=False)[0]
    for axes, metric in zip(grid, metrics, strict=True):
        values = [100 * row[metric] for _, row in named]
        bars = axes.barh(range(len(named)), values, 0.7, color=colours)
        if len(named) <= 64:
            axes.bar_label(bars, fmt="%.1f", padding=2, fontsize=7)
        chance = 100 * scores["chance"][metric]
        axes.axvline(chance, **CHANCE | {"color": INK, "zorder": 2}, label="chance")
        style.percent_axis(axes, HEADINGS[metric].replace(" ", "\n"), max(*values, chance))
    style.name_rows(grid[0], [name for name, _ in named], 24)
    style.legend(figure)
    return figure


def by_label(
    precisions: Mapping[str, Sequence[float]], chances: Mapping[str, Sequence[float]]
) -> Figure:
    """Each label's average precisions, one a subject, and those of a random ranking."""
    own = {label: 100 * np.array(values) for label, values in precisions.items()}
    labels = sorted(own, key=lambda label: -np.mean(own[label]))[:MOST_LABELS]
    columns = np.array_split(np.array(labels, object), min(3, 1 + len(labels) // 21))
    figure, grid = style.panels(len(columns), 3, 0.6 + 0.14 * len(columns[0]), sharex=True)
    for axes, names in zip(grid, columns, strict=True):
        means = [np.mean(own[name]) for name in names]
        axes.barh(range(len(names)), means, 0.75, color=PALE, label="mean of subjects")
        if max(map(len, own.values())) > 1:
            dots = [(x, y) for y, name in enumerate(names) for x in own[name]]
            axes.plot(*np.array(dots).T, ".", color=COLOURS[0], label="one subject")
        marks = [
            (100 * np.mean(chances[n]), y) for y, n in enumerate(names) if n in chances
        ]
        if marks:
            axes.plot(*np.array(marks).T, "|", color=INK, markersize=6.5, label="chance")
        style.name_rows(axes, list(names), 24)
        axes.set(xlim=(0, 102), xlabel="Average precision (%)")
        axes.set_ylim(len(columns[0]) - 0.5, -0.5)
    style.legend(figure)
    return figure


def _curve(axes: Axes, history: History, name: str, **look: Any) -> None:
    logged = np.isfinite(history[name])
    values = history[name][logged] * (100 if name.startswith("val/") else 1)
    marker = "." if len(values) < 12 else ""
    axes.plot(history["epoch"][logged], values, marker=marker, **look)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.set_xlabel("Epoch")


def _meaning(name: str) -> str:
    name = name.removeprefix("loss/").removeprefix("val/").removesuffix("/radius")
    return style.short(HEADINGS.get(name, name.replace("_", " ")), 24)


def training(histories: Sequence[History], best_epochs: Sequence[int]) -> Figure:
    """What one run, or each of its folds, logged over the epochs."""
    logged = {
        title: names
        for title, starts in _PANELS.items()
        if (names := [name for name in histories[0] if name.startswith(starts)])
    }
    figure, grid = style.panels(len(logged), 3 if len(logged) == 3 else 2, 1.9, 0.1)
    for axes, (title, names) in zip(grid, logged.items(), strict=True):
        for history, best in zip(histories, best_epochs, strict=True):
            for i, name in enumerate(names):
                _curve(axes, history, name, **style.series(i))
            chosen = axes.axvline(best, **CHANCE)
        axes.set_ylabel(title)
        lines, labels = axes.lines[: len(names)], [_meaning(name) for name in names]
        if axes is grid[0]:
            lines, labels = [*lines, chosen], [*labels, "chosen epoch"]
        axes.legend(lines, labels, fontsize=7, frameon=True, edgecolor="none")
    return figure


def validation(runs: Mapping[str, Sequence[History]]) -> Figure:
    """Several methods' validation curves, with a line for each of a method's runs."""
    first = next(history for own in runs.values() for history in own)
    names = [name for name in _PANELS["Validation score (%)"] if name in first]
    figure, grid = style.panels(len(names), 2, 2.3, 0.2 + 0.05 * len(runs))
    for axes, name in zip(grid, names, strict=True):
        for i, (label, histories) in enumerate(runs.items()):
            width = 1.3 if len(histories) == 1 else 0.7
            look = style.series(i) | {"linewidth": width, "label": label}
            for history in (history for history in histories if name in history):
                _curve(axes, history, name, **look)
        axes.set_ylabel(f"Validation {_meaning(name)} (%)")
    style.legend(figure)
    return figure
