"""The fast path's defaults: which device, which precision and which strategy."""

from collections.abc import Mapping
from typing import Any

import torch
from lightning.fabric.connector import _convert_precision_to_unified_args
from lightning.pytorch.accelerators import CUDAAccelerator

from data_modules.errors import InputError
from hypbrena.graph import GraphStrategy

PRECISIONS = ("32-true", "64-true", "bf16-mixed", "16-mixed")


def choose_hardware(settings: Mapping[str, Any], graph: bool) -> tuple[dict[str, Any], str]:
    """Fill in the `Trainer` arguments that are left on automatic.

    Returns:
        Those arguments, and how the step will run, in words.
    """
    accelerator, precision = settings["accelerator"], settings["precision"]
    if accelerator == "auto":
        accelerator = "cuda" if torch.cuda.is_available() else "cpu"
    if accelerator not in ("cpu", "cuda", "gpu") or (
        accelerator != "cpu" and not torch.cuda.is_available()
    ):
        raise InputError(
            f"--trainer.accelerator {accelerator} cannot be used here. The geometry needs "
            "float64, so it runs on cpu, or on cuda where there is such a GPU."
        )
    on_gpu = accelerator != "cpu"
    if precision is None:
        fast = on_gpu and torch.cuda.is_bf16_supported(including_emulation=False)
        precision = "bf16-mixed" if fast else "32-true"
    precision = _convert_precision_to_unified_args(precision)
    if precision not in PRECISIONS:
        raise InputError(
            f"--trainer.precision {precision} would round the geometry to less than "
            f"float32. Choose from {', '.join(PRECISIONS)}."
        )
    chosen = {"accelerator": accelerator, "precision": precision}
    gpus = (CUDAAccelerator.parse_devices(_all_if_auto(settings)) or []) if on_gpu else []
    obstacles = {
        "needs a GPU": not on_gpu,
        "is switched off": not graph,
        "needs a single GPU": len(gpus) > 1 or settings["num_nodes"] > 1,
        "cannot use another strategy": settings["strategy"] != "auto",
        "cannot accumulate gradients": settings["accumulate_grad_batches"] > 1,
        "cannot scale float16's loss": precision == "16-mixed",
    }
    for obstacle, applies in obstacles.items():
        if applies:
            return chosen, f"eagerly (graph replay {obstacle})"
    strategy = GraphStrategy(torch.device("cuda", gpus[0]))
    return chosen | {"strategy": strategy}, "with the step replayed as a CUDA graph"


def _all_if_auto(settings: Mapping[str, Any]) -> Any:
    return -1 if settings["devices"] == "auto" else settings["devices"]
