"""The Lorentz model of hyperbolic space, as pure functions.

The curvature is `-c` with `c > 0`. A point `(x0, xs)` has `‖xs‖² - x0² = -1/c`.
Tensors carry the space part `xs` alone, along the last axis, and `x0` is derived from
it where needed. No tensor can therefore leave the manifold, and at one curvature a
Lorentz linear map, LayerNorm, GELU or dropout is the ordinary one.

Inner products are differences of large, nearly equal numbers. Functions on tokens work
in float32 or better, with no matrix product that autocast or TF32 could round.
Functions on pooled embeddings, which are few, work in float64.

Equation numbers are those of the HypBrain paper; docs/method.md lists the corrections.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

CONE_CONSTANT = 0.1
"""`K` of Eq. 10."""

_TINY = 1e-24
"""A squared float64 length below this has no direction."""


def widen(x: Tensor) -> Tensor:
    """`x` in float32, unless it is float64."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _dot(x: Tensor, y: Tensor) -> Tensor:
    return (x * y).sum(-1, keepdim=True)


def time(x: Tensor, c: Tensor) -> Tensor:
    """The time part `sqrt(1/c + ‖xs‖²)`: (..., width) to (..., 1)."""
    return (1 / c + widen(x).square().sum(-1, keepdim=True)).sqrt()


def _normalise(space: Tensor, time: Tensor, c: Tensor, weight: Tensor | int) -> Tensor:
    """`m / sqrt(-c <m,m>)` for a sum `m` of points whose weights add up to `weight`.

    `-c <m,m> ≥ weight²` holds exactly, so the floor only ever removes rounding.
    """
    squared = c * (time.square() - space.square().sum(-1, keepdim=True))
    return space * squared.clamp_min(weight**2).rsqrt()


def centroid(x: Tensor, c: Tensor) -> Tensor:
    """The centroid of equal weights (Eq. 7): (..., points, width) to (..., width)."""
    x = widen(x)
    return _normalise(x.mean(-2), time(x, c).mean(-2), c, 1)


def residual(x: Tensor, y: Tensor, beta: Tensor, c: Tensor) -> Tensor:
    """The centroid of `x` and `y`, both (..., width), weighted 1 and `beta` (Eq. 6)."""
    x, y = widen(x), widen(y)
    return _normalise(x + beta * y, time(x, c) + beta * time(y, c), c, 1 + beta)


def attend(query: Tensor, key: Tensor, value: Tensor, c: Tensor) -> Tensor:
    """The centroid of the values under `softmax(<q,k> / sqrt(width))` (Eq. 4 and 5).

    With the key's time part negated, the Lorentz product is a dot product, so the
    fused attention kernels apply. They want a width that is a multiple of 8.

    In bfloat16, the normaliser would magnify the values' rounding by up to `c x0²`. So
    only their differences from their mean pass through the kernel, which changes
    nothing else, as the weights add up to 1.

    All four tensors, the result included, are (batch, heads, tokens, width).
    """
    width = query.shape[-1]

    def ambient(x: Tensor, sign: int = 1) -> Tensor:
        point = torch.cat([widen(x), sign * time(x, c)], -1)
        return F.pad(point, (0, -(width + 1) % 8))

    values = ambient(value)
    mean = values.detach().mean(-2, keepdim=True)
    q, k, v = (x.to(value.dtype) for x in (ambient(query), ambient(key, -1), values - mean))
    mixed = mean + F.scaled_dot_product_attention(q, k, v, scale=width**-0.5)
    return _normalise(mixed[..., :width], mixed[..., width : width + 1], c, 1)


def translate(x: Tensor, by: Tensor, c: Tensor) -> Tensor:
    """Move `x` with the boost that takes the origin to `by`; both are (..., width)."""
    point, by, c = x.double(), by.double(), c.double()
    along = c.sqrt() * time(point, c) + c * _dot(by, point) / (1 + c.sqrt() * time(by, c))
    return (point + along * by).to(widen(x).dtype)


def distances(x: Tensor, y: Tensor, c: Tensor) -> Tensor:
    """`acosh(-c <x,y>) / sqrt(c)` for all pairs: (n, width), (m, width) to (n, m)."""
    rows, columns, c = x.double(), y.double(), c.double()
    cosh = c * (time(rows, c) * time(columns, c).mT - rows @ columns.mT)
    # The slope of acosh is infinite at 1, that is for equal points.
    distance = cosh.clamp_min(1 + torch.finfo(torch.float64).eps).acosh() / c.sqrt()
    return distance.to(widen(x).dtype)


def radius(x: Tensor, c: Tensor) -> Tensor:
    """`sqrt(c)` times the distance from the origin: (..., width) to (...)."""
    return (c.sqrt() * widen(x).norm(dim=-1)).asinh()


def half_aperture(x: Tensor, c: Tensor) -> Tensor:
    """`asin(min(1, 2K / (sqrt(c) ‖xs‖)))` (Eq. 10): (..., width) to (...), in (0, π/2].

    Written as an arctangent, which needs no division at the origin.
    """
    opposite = 2 * CONE_CONSTANT
    adjacent = (c * x.double().square().sum(-1) - opposite**2).clamp_min(_TINY).sqrt()
    return (torch.pi / 2 - (adjacent / opposite).atan()).to(widen(x).dtype)


def exterior_angle(apex: Tensor, y: Tensor, c: Tensor) -> Tensor:
    """The angle at `apex` between its outward ray and `y` (Eq. 12), in [0, π].

    Moving the apex to the origin leaves `y` with one part along that ray and one
    across it. Their arctangent equals the printed arccosine, and unlike it has a finite
    slope on the ray. The angle is 0 at `y = apex` and with the apex at the origin.

    Shapes: (..., width) twice, to (...).
    """
    dtype = widen(apex).dtype
    apex, y, c = apex.double(), y.double(), c.double()
    squared = _dot(apex, apex)
    length = squared.clamp_min(_TINY).sqrt()
    ray = apex / length
    shadow = _dot(y, ray)
    along = c.sqrt() * (time(apex, c) * shadow - length * time(y, c))
    across = (y - shadow * ray).norm(dim=-1, keepdim=True)
    defined = (squared > _TINY) & (_dot(y - apex, y - apex) > _TINY)
    angle = torch.atan2(across.where(defined, 0), along.where(defined, 1))
    return angle.squeeze(-1).to(dtype)


def hyperplane_logits(x: Tensor, base: Tensor, direction: Tensor, c: Tensor) -> Tensor:
    """`‖z‖` times the signed distance from `x` to each hyperplane (Eq. 21 and 22).

    Args:
        x: Points, (batch, width).
        base: A point on each hyperplane, (planes, width).
        direction: Each hyperplane's normal `z`, as seen from the origin once its base
            is moved there, (planes, width).
        c: The curvature.

    Returns:
        The logits, (batch, planes).
    """
    z, c = direction.double(), c.double()
    moved = translate(x.double()[:, None], -base, c)
    length = _dot(z, z).clamp_min(_TINY).sqrt()
    logits = length * (c.sqrt() * _dot(z, moved) / length).asinh() / c.sqrt()
    return logits.squeeze(-1).to(widen(x).dtype)
