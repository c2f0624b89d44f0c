"""An image file's content as 8-bit RGB, the way a viewer shows it."""

from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageOps

from data_modules.errors import InputError

MOST_PIXELS = 80_000_000
MOST_OBLONG = 1000
"""Backbones scale the short side, which would make a very long strip enormous."""


def decode(source: Path | IO[bytes], name: str, draft: bool = False) -> Image.Image:
    """The image, which messages call `name`. A `draft` only shows that it can be read."""
    try:
        file = Image.open(source)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise _too_large(name, "too many") from None
    with file:
        width, height = file.size
        if width * height > MOST_PIXELS or max(file.size) > MOST_OBLONG * min(file.size):
            raise _too_large(name, f"{width:,}×{height:,}")
        if file.format == "EPS":
            raise ValueError("PostScript is a program, which is not run; use PNG")
        if draft and file.format == "PNG":
            # Its checksums tell that it is whole. If not, decoding has the last word.
            with suppress(OSError, SyntaxError):
                file.verify()
                return Image.new("RGB", (1, 1))
            return decode(source, name)
        if draft:
            file.draft(None, (1, 1))
        ImageOps.exif_transpose(file, in_place=True)
        image: Image.Image = file
        # Pillow would clip 16-bit values, and show what lies under transparency.
        if image.mode.startswith("I;16") or (file.format, image.mode) == ("PPM", "I"):
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        if image.mode in ("I", "F"):
            raise ValueError("32-bit pixels have no fixed white; use 8 or 16 bits")
        if image.has_transparency_data:
            grey = Image.new("RGBA", image.size, "grey")
            image = Image.alpha_composite(grey, image.convert("RGBA"))
        return image.convert("RGB")


def _too_large(name: str, found: str) -> InputError:
    return InputError(
        f"{name} has {found} pixels; the limit is {MOST_PIXELS:,}, with one side at most "
        f"{MOST_OBLONG:,} times the other. Scale it down or crop it: backbones look at "
        "a few hundred pixels a side."
    )
