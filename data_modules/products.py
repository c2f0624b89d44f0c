"""Matrix products in float32 at the full speed of AMD's CPUs.

There MKL, PyTorch's default, has half the speed of oneDNN. PyTorch has one switch that
leads to oneDNN: permission to round the factors to bfloat16. oneDNN uses that permission
only with Intel's AMX, and otherwise stays in float32.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from threading import current_thread, main_thread
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

_SETTINGS = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
_ONEDNN, _MKL = "bf16", "ieee"
_TURNED = ContextVar("turned", default=False)


@contextmanager
def fast_products(device: torch.device | str) -> Iterator[None]:
    """A context in which `device` uses oneDNN, if it is a CPU that gains by that.

    The switch is the whole process's. So only the main thread turns it, and only if the
    program has not set it.
    """
    free = current_thread() is main_thread() and _SETTINGS.fp32_precision == "none"
    if not (free and torch.device(device).type == "cpu" and _gains()):
        yield
        return
    before = _TURNED.set(True)
    try:
        with _using(_ONEDNN):
            yield
    finally:
        _TURNED.reset(before)


def attention(query: Tensor, key: Tensor, value: Tensor, **options: Any) -> Tensor:
    """`scaled_dot_product_attention`, whose fused kernels stay with MKL.

    They take many small products, and oneDNN is ten times slower to start each.
    """
    if torch.compiler.is_compiling() or not _TURNED.get():
        return F.scaled_dot_product_attention(query, key, value, **options)
    with _using(_MKL):
        mixed = F.scaled_dot_product_attention(query, key, value, **options)
    if backward := mixed.grad_fn:
        library = _MKL

        def swap(*_: object) -> None:
            nonlocal library
            library = _switch(library)

        backward.register_prehook(swap)
        backward.register_hook(swap)
    return mixed


def _switch(library: str) -> str:
    """Use `library` from now on, and tell which was in use."""
    before, _SETTINGS.fp32_precision = _SETTINGS.fp32_precision, library
    return before


@contextmanager
def _using(library: str) -> Iterator[None]:
    before = _switch(library)
    try:
        yield
    finally:
        _switch(before)


@cache
def _gains() -> bool:
    """Whether this is an AMD CPU with AVX-512, on which no bit of a factor is lost."""
    cpu = torch.cpu.get_capabilities()
    if not (cpu.get("avx512_bf16") and "AMD" in cpu["cpu_name"]):
        return False
    identity = torch.eye(256, dtype=torch.float32, device="cpu")
    thirds = torch.full_like(identity, 1 / 3)
    with torch.autocast("cpu", enabled=False), _using(_ONEDNN):
        return torch.equal(thirds @ identity, thirds)
