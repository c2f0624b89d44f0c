"""What all figures share, and their way to SVG and PDF."""

import io
import math
import re
import textwrap
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import MaxNLocator

WIDTH = 7.0
"""In inches."""

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#332288")
"""After Okabe and Ito, for readers who are colour-blind."""
INK, GREY, PALE = "#222222", "#8a8a8a", "#9ecae9"
CHANCE: dict[str, Any] = {"color": GREY, "linestyle": ":", "linewidth": 1, "zorder": 1}

_STYLE = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "figure.constrained_layout.hspace": 0.07,
    "figure.constrained_layout.wspace": 0.04,
    "grid.color": "#ebebeb",
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "image.interpolation": "none",
    # A name with dollar signs is not a formula.
    "text.parse_math": False,
    # Text stays text, which journals ask for and editors can change.
    "pdf.fonttype": 42,
    # Matplotlib 3.11 splits a PDF's font into several unless this says the same.
    "ps.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "hypbrena",
}
_UNNAMED = re.compile(r"(_child\d+|_container\d+|_nolegend_)?")
_STAMP = 0.16
"""The height of the line that says a figure's data is simulated."""


def new_figure(height: float, width: float = WIDTH) -> Figure:
    """An empty figure, in inches."""
    return Figure(figsize=(width, height), layout="constrained")


def panels(
    count: int, most: int, height: float, extra: float = 0.3, **shared: Any
) -> tuple[Figure, list[Axes]]:
    """`count` axes in even rows of at most `most`, each `height` high."""
    rows = math.ceil(count / most)
    figure = new_figure(rows * height + extra, WIDTH if count > 1 else 0.65 * WIDTH)
    grid = figure.subplots(rows, math.ceil(count / rows), squeeze=False, **shared).ravel()
    for unused in grid[count:]:
        unused.remove()
    return figure, list(grid[:count])


def short(name: object, most: int = 40) -> str:
    """A user's name for something, as one printable line with its middle left out."""
    text = "".join(c if c.isprintable() else " " for c in str(name))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def shortened(names: Sequence[object], most: int = 40) -> list[str]:
    """`short` for names that are seen together, and must be told apart.

    If some are too long, those that are lists with commas lose what they all say. Any
    that would then look alike stay whole, on several lines.
    """
    texts = [short(name, len(str(name))) for name in names]
    lists = [set(text.split(", ")) for text in set(texts) if ", " in text]
    if lists[1:] and max(map(len, texts)) > most:
        shared = set.intersection(*lists)
        own = (", ".join(x for x in text.split(", ") if x not in shared) for text in texts)
        brief = [part or text for part, text in zip(own, texts, strict=True)]
        texts = brief if len(set(brief)) == len(set(texts)) else texts
    alike = Counter(short(text, most) for text in set(texts))
    return [
        short(text, most) if alike[short(text, most)] == 1 else textwrap.fill(text, most)
        for text in texts
    ]


def series(number: int) -> dict[str, Any]:
    """A line's colour, with other dashes once the colours run out."""
    turn, colour = divmod(number, len(COLOURS))
    return {"color": COLOURS[colour], "linestyle": ("-", "--", "-.")[turn % 3]}


def name_rows(axes: Axes, names: Sequence[object], most: int = 40) -> None:
    """Label the y-axis from the top down, with some of the names if they are very many."""
    step = math.ceil(len(names) / 64)
    axes.set_yticks(range(0, len(names), step), shortened(names[::step], most))
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)


def percent_axis(axes: Axes, label: str, largest: float) -> None:
    """The x-axis of horizontal bars, with room for their numbers but no tick past 100."""
    end = 1.35 * max(largest, 1)
    ticks = MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(0, min(end, 100))
    axes.set(xticks=ticks, xlim=(0, end), xlabel=f"{label} (%)")
    axes.tick_params(axis="y", length=0)


def legend(figure: Figure) -> None:
    """One legend above all panels, with each label once."""
    found: dict[str, Any] = {}
    for axes in figure.axes:
        drawn: list[Any] = [*axes.containers, *axes.collections, *axes.lines]
        # Matplotlib's own search would drop every label that starts with an underscore.
        found |= {x.get_label(): x for x in drawn if not _UNNAMED.fullmatch(x.get_label())}
    if found:
        labels = shortened(list(found), 60)
        # In characters, with each label's sample and the space after it.
        room, widths = 16 * figure.get_figwidth(), [len(label) + 9 for label in labels]
        columns = len(found) if sum(widths) <= room else max(1, int(room // max(widths)))
        figure.legend(found.values(), labels, loc="outside upper center", ncols=columns)


def render(draw: Callable[[], Figure], simulated: bool, maker: str) -> tuple[bytes, bytes]:
    """The figure as SVG and as PDF, whatever the user's Matplotlib settings."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = draw()
        engine = figure.get_layout_engine()
        assert isinstance(engine, ConstrainedLayoutEngine)
        if simulated:
            figure.set_figheight(figure.get_figheight() + _STAMP)
            share = _STAMP / figure.get_figheight()
            engine.set(rect=(0, share, 1, 1 - share))
            stamp = "Simulated data"
            figure.text(0.995, share / 2, stamp, ha="right", va="center", color=COLOURS[1])
        # Laying out is most of the work, so both formats share it.
        engine.execute(figure)
        figure.set_layout_engine(None)
        svg, pdf = io.BytesIO(), io.BytesIO()
        about = {"Creator": maker}
        figure.savefig(svg, format="svg", metadata=about | {"Date": None})
        figure.savefig(pdf, format="pdf", metadata=about | {"CreationDate": None})
    return svg.getvalue(), pdf.getvalue()
