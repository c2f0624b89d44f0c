"""Channels' contributions: on the scalp, over time, and by sub-feature."""

import math
from collections.abc import Mapping
from functools import cache
from itertools import pairwise
from typing import Any

import mne
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hypbrena.report.evidence import Relevance
from hypbrena.report.figures import style

MOST_SUBJECTS = 16

_MEANING = "Contribution to\nthe correlation"
"""In two lines, so that it fits beside a single row of maps."""


@cache
def _montage() -> Any:
    return mne.channels.make_standard_montage("spherical_1005")


def on_scalp(relevance: Relevance) -> list[int]:
    """The channels that the 10-05 system places, if they are enough for a map."""
    known = {name.casefold() for name in _montage().ch_names}
    found = {str(name).casefold(): i for i, name in enumerate(relevance.channels)}
    placed = [i for name, i in found.items() if name in known]
    return placed if len(placed) >= 5 else []


def _spans(relevance: Relevance) -> list[str]:
    return [f"{a:zg} to {b:zg} {relevance.unit}" for a, b in pairwise(relevance.edges)]


def _reach(values: Any) -> float:
    return max(float(np.abs(values).max()), 1e-12)


def _heat(axes: Axes, values: np.ndarray, x: np.ndarray, reach: float) -> Any:
    y = np.arange(len(values) + 1) - 0.5
    axes.spines[:].set_visible(False)
    return axes.pcolormesh(x, y, values, cmap="RdBu_r", vmin=-reach, vmax=reach)


def scalp_maps(relevance: Relevance) -> Figure:
    """A map for each time window, all on one scale."""
    placed = on_scalp(relevance)
    values = relevance.values.mean(0)[placed]
    info = mne.create_info(relevance.channels[placed].tolist(), 1, "eeg")
    info.set_montage(_montage(), match_case=False, verbose="error")
    figure, grid = style.panels(values.shape[1], 5, 1.45, 0.1)
    reach = _reach(values)
    look = {"cmap": "RdBu_r", "vlim": (-reach, reach), "contours": 0, "res": 96}
    # Linear interpolation adds no peak of its own, and none is drawn far from a channel.
    look |= {"image_interp": "linear", "extrapolate": "local", "border": 0, "show": False}
    for axes, column, span in zip(grid, values.T, _spans(relevance), strict=True):
        image, _ = mne.viz.plot_topomap(column, info, axes=axes, **look)
        axes.set_title(span, pad=2)
    figure.colorbar(image, ax=grid, label=_MEANING, shrink=0.85, aspect=25)
    return figure


def over_time(relevance: Relevance) -> Figure:
    """Channels by time windows, with the sums over each."""
    values, edges = relevance.values.mean(0), relevance.edges
    height = 0.12 * min(max(len(values), 8), 64)
    figure = style.new_figure(1.3 + height)
    grid = figure.add_gridspec(2, 3, height_ratios=(0.7, height), width_ratios=(30, 5, 1))
    axes = figure.add_subplot(grid[1, 0])
    mesh = _heat(axes, values, edges, _reach(values))
    above = figure.add_subplot(grid[0, 0], sharex=axes)
    above.bar((edges[1:] + edges[:-1]) / 2, values.sum(0), 0.9 * np.diff(edges), fc="#aaa")
    above.tick_params(labelbottom=False)
    above.set_ylabel("Sum")
    beside = figure.add_subplot(grid[1, 1], xlabel="Sum", yticks=[])
    beside.barh(range(len(values)), values.sum(1), fc="#aaa")
    beside.set_ylim(len(values) - 0.5, -0.5)
    style.name_rows(axes, list(relevance.channels), 16)
    time = "Time after onset (ms)" if relevance.unit == "ms" else "Time (samples)"
    axes.set(xlabel=time, ylabel="Channel", xlim=edges[[0, -1]])
    axes.set_xticks(edges[:: math.ceil(len(edges) / 11)])
    figure.colorbar(mesh, figure.add_subplot(grid[1, 2]), label=_MEANING)
    return figure


def by_window(relevance: Relevance) -> Figure:
    """Channels by sub-features, in the four windows that contribute most."""
    values, spans = relevance.by_token.mean(0), _spans(relevance)
    strongest = np.sort(relevance.values.sum((0, 1)).argsort()[-4:])
    return _by_sub_feature({spans[i]: values[:, i] for i in strongest}, relevance)


def by_subject(relevance: Relevance) -> Figure:
    """Channels by sub-features over the whole epoch, for the first subjects."""
    subjects = relevance.subjects[:MOST_SUBJECTS]
    maps = dict(zip(subjects, relevance.by_token.sum(2), strict=False))
    return _by_sub_feature(maps, relevance)


def _by_sub_feature(maps: Mapping[str, np.ndarray], relevance: Relevance) -> Figure:
    tokens, channels = relevance.tokens, list(relevance.channels)
    shown = np.stack(list(maps.values()))
    height = 0.55 + 0.105 * min(max(len(channels), 10), 64)
    figure, grid = style.panels(len(maps), min(4, 2 + len(maps) // 5), height, 0.1)
    titles = style.shortened(list(maps), 30)
    for axes, title, values in zip(grid, titles, shown, strict=True):
        mesh = _heat(axes, values, np.arange(len(tokens) + 1) - 0.5, _reach(shown))
        step = 1 if len(maps) <= 4 or len(tokens) <= 8 else 3
        axes.set_xticks(range(0, len(tokens), step), map(str, tokens[::step]))
        axes.tick_params(length=0, labelsize=6.5)
        axes.set(title=title, xlabel="Sub-feature")
        if (place := axes.get_subplotspec()) and place.is_first_col():
            style.name_rows(axes, channels, 16)
            axes.set_ylabel("Channel")
        else:
            axes.set(yticks=[], ylim=(len(channels) - 0.5, -0.5))
    rows = math.ceil(len(maps) / 4)
    figure.colorbar(mesh, ax=grid, label=_MEANING, shrink=1 / rows**0.5, aspect=25)
    return figure
