"""From options to a finished run: parsing, hardware, training and evaluation."""

import gc
import sys
from importlib import import_module


def import_libraries() -> None:
    """Import torch and Lightning without the collector, which takes a third of the time."""
    if "lightning" in sys.modules:
        return
    gc.disable()
    try:
        import_module("hypbrena.fitting.fit")
    finally:
        gc.freeze()
        gc.enable()
