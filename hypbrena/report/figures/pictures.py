"""Figures with the stimuli in them. Each is one axes, in which a picture's side is 1."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from hypbrena.report.evidence import Examples, Places
from hypbrena.report.figures import style
from hypbrena.report.figures.style import COLOURS

Thumbnails = Mapping[str, np.ndarray]

_PITCH = 1.06


def _board(width: float, top: float, bottom: float, extra: float = 0) -> Axes:
    figure = style.new_figure((style.WIDTH - extra) * (bottom - top) / width + 0.1)
    axes = figure.add_subplot(xlim=(-0.04, width), ylim=(bottom, top), aspect=1)
    axes.set_axis_off()
    axes.set_autoscale_on(False)
    return axes


def _paste(
    axes: Axes, picture: np.ndarray | None, x: float, y: float, side: float = 1
) -> None:
    """A picture with its upper left corner there, or a grey square in its place."""
    if picture is None:
        axes.add_patch(Rectangle((x, y), side, side, fc="#e4e4e4"))
    else:
        axes.imshow(picture, extent=(x, x + side, y + side, y))


def _figure(axes: Axes) -> Figure:
    assert isinstance(axes.figure, Figure)
    return axes.figure


def retrievals(examples: Examples, thumbnails: Thumbnails) -> Figure:
    """Each query and its best matches, in both directions. The right one is framed."""
    _, queries, matches = examples.found.shape
    half = 8.0
    axes = _board(2 * half - 0.3, -0.85, queries * _PITCH)
    for side, title in enumerate(("Brain → image", "Image → brain")):
        columns = side * half + np.array([0, *(1.25 + _PITCH * np.arange(matches))])
        last = columns[-1] + 1.45
        axes.text((columns[0] + last) / 2, -0.55, title, ha="center", size=10)
        headings = ["Query", *map(str, range(1, matches + 1)), "Rank"]
        for x, heading in zip([*(columns + 0.5), last], headings, strict=True):
            axes.text(x, -0.12, heading, ha="center")
        for row, shown in enumerate(examples.shown[side]):
            y, names = row * _PITCH, [shown, *examples.found[side, row]]
            for column, (x, name) in enumerate(zip(columns, names, strict=True)):
                _paste(axes, thumbnails.get(name), x, y)
                if column and name == shown:
                    for colour, width in (("white", 4), (COLOURS[2], 2.4)):
                        frame = Rectangle((x + 0.03, y + 0.03), 0.94, 0.94, fill=False)
                        axes.add_patch(frame).set(ec=colour, lw=width)
            axes.text(last, y + 0.5, examples.ranks[side, row], ha="center", va="center")
    return _figure(axes)


def attention(places: Places, thumbnails: Thumbnails) -> Figure:
    """Each image, and beside it each sub-feature's attention over its patches."""
    columns, pitch = math.ceil(len(places.tokens) / 2), 1.3
    large, block = pitch + 1, 2 * pitch + 0.15
    left = large + 0.2
    axes = _board(left + 8 * _PITCH, -0.3, len(places.images) * block - 0.4, 0.7)
    for i, name in enumerate(places.images):
        picture, top = thumbnails.get(name), i * block
        _paste(axes, picture, 0, top, large)
        grey = None if picture is None else picture[::2, ::2].mean(-1).astype(np.uint8)
        for j, (token, own) in enumerate(
            zip(places.tokens, places.attention[i], strict=True)
        ):
            x, y = left + j % columns * _PITCH, top + j // columns * pitch
            extent = (x, x + 1, y + 1, y)
            if grey is not None:
                axes.imshow(grey, extent=extent, cmap="gray", vmin=0, vmax=255)
            heat = axes.imshow(
                own / max(own.max(), 1e-30), "inferno", vmin=0, extent=extent
            )
            heat.set(alpha=1 if grey is None else 0.6, clim=(0, 1))
            label = f"{token}: {100 * places.weights[i, j]:.1f} %"
            axes.text(x + 0.5, y - 0.06, label, ha="center", size=6.5)
    meaning = "Attention, as a share of the map's largest"
    _figure(axes).colorbar(heat, ax=axes, label=meaning, shrink=0.4, aspect=20, pad=0.01)
    return _figure(axes)


def cells(places: Places, thumbnails: Thumbnails) -> Figure:
    """Each image under its grid of tokens, and below it the cells' perceptual weights."""
    side = math.isqrt(len(places.tokens))
    first, weights = len(places.tokens) - side**2, 100 * places.weights
    below = _PITCH if thumbnails else 0
    axes = _board(4 * _PITCH, -0.02, below + 1.16, 0.8)
    steps, top = np.linspace(0, 1, side + 1), weights[:, first:].max()
    for i, name in enumerate(places.images):
        x, own = i * _PITCH, weights[i, first:].reshape(side, side)
        if thumbnails:
            _paste(axes, thumbnails.get(name), x, 0)
        extent = (x, x + 1, below + 1, below)
        heat = axes.imshow(own, "Blues", vmin=0, vmax=max(top, 1e-9), extent=extent)
        for y in {0, below}:
            lines = {"colors": "white", "linewidths": 3 / side}
            axes.vlines(x + steps, y, y + 1, **lines)  # type: ignore[arg-type]
            axes.hlines(y + steps, x, x + 1, **lines)  # type: ignore[arg-type]
        for row, column in np.ndindex(own.shape) if side <= 7 else ():
            centre = x + (column + 0.5) / side, below + (row + 0.5) / side
            colour = "white" if own[row, column] > 0.55 * top else style.INK
            number = str(places.tokens[first + row * side + column])
            axes.text(*centre, number, ha="center", va="center", size=7, color=colour)
        if first:
            label = f"0 (class token): {weights[i, 0]:.1f} %"
            axes.text(x + 0.5, below + 1.1, label, ha="center", size=7)
    meaning = "Perceptual weight (%)"
    _figure(axes).colorbar(heat, ax=axes, label=meaning, shrink=0.85, aspect=20, pad=0.01)
    return _figure(axes)
