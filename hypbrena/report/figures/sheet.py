"""The picture that `hypbrena retrieve` writes: some responses and their best matches."""

import warnings
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import ImageOps

from data_modules.files import atomic
from data_modules.gallery import Gallery
from hypbrena.report.figures.style import COLOURS, short
from hypbrena.runs.rankings import Ranking

ROWS, MATCHES, PIXELS = 10, 5, 160
_LEFT, _ACROSS, _DOWN = 1.7, 1.12, 1.36


def write_sheet(
    path: Path, found: Sequence[Ranking], gallery: Gallery | None, simulated: bool
) -> None:
    """Draw the first responses, one a row. With no gallery, the matches are labels."""
    rows, down = found[:ROWS], _DOWN if gallery else 0.5
    width, height = _LEFT + MATCHES * _ACROSS, len(rows) * down
    figure = Figure(figsize=(1.15 * width, 1.15 * (height + 0.5)))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, -0.5))
    axes.set_axis_off()
    axes.set_autoscale_on(False)

    def write(x: float, y: float, text: str, size: int = 7) -> None:
        axes.text(x, y, text, size=size, ha="center", va="center", parse_math=False)

    title = f"Best matches for the first {len(rows)} of {len(found):,} responses"
    write(width / 2, -0.25, title + " (simulated data)" * simulated, 11)
    for row, (_, shown, rank, matches) in enumerate(rows):
        y, told = row * down, f"\nits image ranks {rank:,}" if rank else ""
        write(_LEFT / 2, y + (0.5 if gallery else 0.16), short(shown, 24) + told, 9)
        for place, (name, score) in enumerate(matches[:MATCHES]):
            x = _LEFT + place * _ACROSS
            write(x + 0.5, y + bool(gallery) + 0.16, f"{short(name, 19)}\n{score:.3g}")
            if gallery:
                picture = gallery.images.load(name)
                picture = ImageOps.pad(picture, (PIXELS, PIXELS), color="white")
                axes.imshow(picture, extent=(x, x + 1, y + 1, y), aspect="auto")
            if place + 1 == rank:
                axes.add_patch(Rectangle((x, y), 1, 1, fill=False, ec=COLOURS[2], lw=4))
    with atomic(path) as draft, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(draft, format="png", dpi=130, pil_kwargs={"compress_level": 1})
