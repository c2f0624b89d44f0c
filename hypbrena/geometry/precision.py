"""Which precision a step of the geometry runs in, whatever autocast would choose."""

import torch
import torch.nn.functional as F
from torch import Tensor


def widen(x: Tensor) -> Tensor:
    """`x` in float32, unless it is float64."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


def no_autocast(x: Tensor) -> torch.autocast:
    """A context in which operations on `x`'s device keep their inputs' precision."""
    return torch.autocast("cuda" if x.is_cuda else "cpu", enabled=False)


def unit(x: Tensor) -> Tensor:
    """`x`, (..., width), at length 1. The length is summed in float32 or better.

    bfloat16 stays so. A fused kernel then spares many passes over a float32 copy.
    """
    if x.dtype != torch.bfloat16:
        return F.normalize(widen(x), dim=-1)
    with no_autocast(x):
        return F.rms_norm(x, x.shape[-1:], eps=1e-24) * x.shape[-1] ** -0.5
