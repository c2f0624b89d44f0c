"""The fast path's defaults: which device, which precision and which strategy."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from lightning.fabric.connector import _convert_precision_to_unified_args
from lightning.fabric.plugins.environments import LightningEnvironment
from lightning.pytorch.accelerators import CUDAAccelerator

from data_modules.errors import InputError
from data_modules.products import fast_products
from hypbrena.fitting.cluster import environment
from hypbrena.fitting.stored import foreign_names
from hypbrena.graph import GraphStrategy

PRECISIONS = ("32-true", "64-true", "bf16-mixed", "16-mixed")


def products_for(
    model: dict[str, Any], device: torch.device | str
) -> AbstractContextManager[None]:
    """`fast_products`, unless the model has a user's class, whose attention it may slow."""
    return nullcontext() if foreign_names(model) else fast_products(device)


def choose_hardware(
    settings: Mapping[str, Any], graph: bool, alone: bool = False
) -> tuple[dict[str, Any], str]:
    """Fill in the `Trainer` arguments that are left on automatic.

    Args:
        settings: The configured arguments.
        graph: Whether to replay the step as a CUDA graph where that is possible.
        alone: Whether to run in this one process, on the first of the devices.

    Returns:
        The arguments to override, and how the step will run, in words.
    """
    accelerator = _accelerator(settings["accelerator"])
    on_gpu, devices = accelerator != "cpu", settings["devices"]
    precision = _precision(settings["precision"], on_gpu)
    wanted = -1 if devices == "auto" else devices
    gpus = (CUDAAccelerator.parse_devices(wanted) or []) if on_gpu else []
    chosen: dict[str, Any] = {"accelerator": accelerator, "precision": precision}
    if alone:
        chosen |= {"devices": gpus[:1] or 1, "num_nodes": 1, "strategy": "auto"}
        return chosen | {"plugins": [LightningEnvironment()]}, "eagerly"
    if any(start in str(settings["strategy"]) for start in ("spawn", "fork", "notebook")):
        raise InputError(
            f"--trainer.strategy {settings['strategy']} would train copies of the run that "
            "do not come back. Leave it out: several devices use ddp."
        )
    single = settings["num_nodes"] == 1 and (len(gpus) == 1 if on_gpu else devices == 1)
    chosen["plugins"] = settings["plugins"] or environment(single)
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


def _accelerator(wanted: Any) -> str:
    usable = ("cuda", "gpu", "cpu") if torch.cuda.is_available() else ("cpu",)
    if wanted not in ("auto", *usable):
        raise InputError(
            f"--trainer.accelerator {wanted} cannot be used here. The geometry needs "
            "float64, so it runs on cpu, or on cuda where there is such a GPU."
        )
    return usable[0] if wanted == "auto" else wanted


def _precision(wanted: Any, on_gpu: bool) -> str:
    if wanted is None:
        fast = on_gpu and torch.cuda.is_bf16_supported(including_emulation=False)
        return "bf16-mixed" if fast else "32-true"
    precision = str(_convert_precision_to_unified_args(wanted))
    if precision not in PRECISIONS:
        raise InputError(
            f"--trainer.precision {precision} would round the geometry to less than "
            f"float32. Choose from {', '.join(PRECISIONS)}."
        )
    return precision
