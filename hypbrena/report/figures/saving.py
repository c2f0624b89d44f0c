"""Two settings that halve the time to save a figure, and change nothing that is seen.

Matplotlib has no option for either, so they are set on the libraries that it calls.
"""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partialmethod
from typing import Any
from unittest.mock import patch

from fontTools import subset  # type: ignore[import-untyped]
from PIL import Image


class _Unshaped(subset.Options):
    """A PDF's glyphs are placed already, so its font needs no rules for placing them."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.drop_tables += ["GDEF", "GPOS", "GSUB", "MATH", "kern"]


@contextmanager
def quickly() -> Iterator[None]:
    """Embed fonts without those rules, and pack pictures by run lengths alone."""
    save = partialmethod(Image.Image.save, compress_type=zlib.Z_RLE)
    with (
        patch.object(subset, "Options", _Unshaped),
        patch.object(Image.Image, "save", save),
    ):
        yield
