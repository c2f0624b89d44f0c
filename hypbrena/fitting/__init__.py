"""From options to a finished run: parsing, hardware, training and evaluation."""

import atexit
import gc
import os
import sys
from importlib import import_module


def tune_torch() -> None:
    """Set what torch reads from the environment as it is imported, unless the user has."""
    # In pages of 4 kB, getting large tensors' memory can take longer than computing them.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    # An idle thread would spin 300 times as long, which starves any run on the same cores.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")


def excuse_frozen() -> None:
    """Close stderr at exit, after any handler that is registered later.

    Triton would then list what `gc.freeze` has kept as leaks. Freeing it takes seconds.
    """
    atexit.register(lambda: os.dup2(os.open(os.devnull, os.O_WRONLY), 2))


def import_libraries() -> None:
    """Import torch and Lightning without the collector, which takes a third of the time."""
    if "lightning" in sys.modules:
        return
    tune_torch()
    excuse_frozen()
    gc.disable()
    try:
        import_module("hypbrena.fitting.fit")
    finally:
        gc.freeze()
        gc.enable()
