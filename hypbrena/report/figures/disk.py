"""Where the embeddings lie in hyperbolic space."""

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from matplotlib.ticker import MaxNLocator

from hypbrena.report.cosne import cosne
from hypbrena.report.evidence import Geometry
from hypbrena.report.figures import style
from hypbrena.report.figures.style import COLOURS, GREY, INK

_SIDES = {"images": COLOURS[1], "responses": COLOURS[0]}


def hyperbolic(geometry: Geometry) -> Figure:
    """The radii's histogram, and CO-SNE in the Poincaré disk."""
    figure = style.new_figure(3.6)
    histogram, disk = figure.subplots(1, 2, width_ratios=(1, 1.1))
    bins = np.histogram_bin_edges(geometry.radii, 50, (0, 1.05 * geometry.radii.max()))
    for radii, colour in zip(geometry.radii, _SIDES.values(), strict=True):
        histogram.stairs(
            np.histogram(radii, bins)[0], bins, fill=True, fc=colour, alpha=0.7
        )
    histogram.set(title="Radii", ylabel="Embeddings", xlim=bins[[0, -1]])
    histogram.set_xlabel(f"√c × distance from the origin (c = {geometry.curvature:.2f})")

    places = cosne(np.concatenate(geometry.points)).reshape(2, -1, 2)
    pairs = LineCollection(list(places.swapaxes(0, 1)), colors=GREY, lw=0.3, alpha=0.45)
    disk.add_collection(pairs).set_label("a response and its image")
    for (name, colour), own in zip(_SIDES.items(), places, strict=True):
        disk.scatter(*own.T, 9, colour, linewidths=0, alpha=0.85, label=name, zorder=2)
    farthest = np.linalg.norm(places, axis=-1).max()
    reach = 1.02 if farthest > 0.5 else max(1.15 * farthest, 1e-3)
    disk.add_patch(Circle((0, 0), 1, fill=False, color=INK, linewidth=0.8))
    # Beyond a radius of 3, the rings would merge with the rim.
    outermost = min(3, 2 * np.arctanh(min(0.98 * reach, 0.99)))
    for radius in MaxNLocator(3, steps=[1, 2, 5, 10]).tick_values(0, outermost):
        if 0 < radius <= outermost:
            ring = np.tanh(radius / 2)
            disk.add_patch(Circle((0, 0), ring, fill=False, color=GREY, lw=0.4))
            paper = {"fc": "white", "ec": "none", "pad": 0.5, "alpha": 0.8}
            disk.text(0, ring, f"{radius:g}", ha="center", va="center", size=7, bbox=paper)
    disk.plot(0, 0, "+", color=INK, markeredgewidth=0.6)
    title = "CO-SNE in the Poincaré disk" + (", centre enlarged" if reach < 1 else "")
    disk.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect=1, title=title)
    disk.set(xticks=[], yticks=[], frame_on=False, xlabel="Grey rings mark radii")
    style.legend(figure)
    return figure
