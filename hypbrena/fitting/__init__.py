"""From options to a finished run: parsing, hardware, training and evaluation."""

import gc
import os
import sys
from importlib import import_module


def use_huge_pages() -> None:
    """Have torch take large tensors in pages of 2 MB, as NumPy does, once it is imported.

    In pages of 4 kB, getting their memory can take a step longer than computing them.
    """
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


def import_libraries() -> None:
    """Import torch and Lightning without the collector, which takes a third of the time."""
    if "lightning" in sys.modules:
        return
    use_huge_pages()
    gc.disable()
    try:
        import_module("hypbrena.fitting.fit")
    finally:
        gc.freeze()
        gc.enable()
