"""The picture that `hypbrena retrieve` writes: some responses and their best matches."""

import zlib
from collections.abc import Sequence
from pathlib import Path, PurePath

from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont, ImageOps

from data_modules.files import atomic
from data_modules.gallery import Gallery
from hypbrena.report.figures.style import COLOURS, short
from hypbrena.runs.rankings import Ranking

ROWS, MATCHES, PIXELS = 10, 5, 150
_LEFT, _TOP, _ACROSS, _CAPTION = 256, 75, 168, 54


def write_sheet(
    path: Path, found: Sequence[Ranking], gallery: Gallery | None, simulated: bool
) -> None:
    """Draw the first responses, one a row. With no gallery, the matches are labels."""
    rows, high = found[:ROWS], PIXELS if gallery else 0
    width, down = _LEFT + MATCHES * _ACROSS, high + _CAPTION
    sheet = Image.new("RGB", (width, _TOP + len(rows) * down), "white")
    pen, face = ImageDraw.Draw(sheet), findfont("DejaVu Sans")
    large, medium, small = (ImageFont.truetype(face, size) for size in (20, 16, 13))

    def write(x: int, y: int, text: str, font: ImageFont.FreeTypeFont) -> None:
        pen.text((x, y), text, "black", font, anchor="mm", align="center")

    title = f"Best matches for the first {len(rows)} of {len(found):,} responses"
    write(width // 2, _TOP // 2, title + " (simulated data)" * simulated, large)
    for row, (_, shown, rank, matches) in enumerate(rows):
        y, told = _TOP + row * down, f"\nits image ranks {rank:,}" if rank else ""
        below = y + high + 23
        write(
            _LEFT // 2,
            y + high // 2 if high else below,
            short(PurePath(shown).name, 24) + told,
            medium,
        )
        for place, (name, score) in enumerate(matches[:MATCHES]):
            x = _LEFT + place * _ACROSS
            write(
                x + PIXELS // 2,
                below,
                f"{short(PurePath(name).name if gallery else name, 19)}\n{score:.3g}",
                small,
            )
            if gallery:
                picture = gallery.images.load(name)
                sheet.paste(ImageOps.pad(picture, (PIXELS, PIXELS), color="white"), (x, y))
            if place + 1 == rank:
                frame = x - 3, y - 3, x + PIXELS + 2, y + PIXELS + 2
                pen.rectangle(frame, outline=COLOURS[2], width=7)
    with atomic(path) as draft:
        sheet.save(draft, "PNG", compress_type=zlib.Z_RLE)
