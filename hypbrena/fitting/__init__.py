"""From options to a finished run: parsing, hardware, training and evaluation."""

import gc
import os
import sys
from functools import partial
from importlib import import_module


def tune_torch() -> None:
    """Set what torch reads from the environment as it is imported, unless the user has."""
    # In pages of 4 kB, getting large tensors' memory can take longer than computing them.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    # An idle thread would spin 300 times as long, which starves any run on the same cores.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")


class _Hush:
    """Closes stderr as modules are torn down, which is after every exit handler.

    Triton would then list what `gc.freeze` has kept as leaks. Freeing it takes seconds.
    """

    def __init__(self) -> None:
        self.close = partial(os.dup2, os.open(os.devnull, os.O_WRONLY), 2)

    def __del__(self) -> None:
        self.close()


_until_exit: list[_Hush] = []


def freeze_imports() -> None:
    """Let the collector pass over all that exists so far, for good."""
    gc.freeze()
    _until_exit.append(_Hush())


def import_libraries() -> None:
    """Import torch and Lightning without the collector, which takes a third of the time."""
    if "lightning" in sys.modules:
        return
    tune_torch()
    gc.disable()
    try:
        import_module("hypbrena.fitting.fit")
    finally:
        freeze_imports()
        gc.enable()
