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
from torch import Tensor

from hypbrena.geometry.precision import widen
from hypbrena.geometry.span import Span, mix

CONE_CONSTANT = 0.1
"""`K` of Eq. 10."""

_TINY = 1e-24
"""A squared float64 length below this has no direction."""


def _dot(x: Tensor, y: Tensor) -> Tensor:
    return (x * y).sum(-1, keepdim=True)


def for_each(scalar: Tensor, points: Tensor) -> Tensor:
    """`scalar` as (..., 1), so that the gradients of all its uses share one long sum."""
    return scalar + points.new_zeros(*points.shape[:-1], 1)


def time(x: Tensor, c: Tensor | int) -> Tensor:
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
    beta, c = for_each(beta, x), for_each(c, x)
    return _normalise(x + beta * y, time(x, c) + beta * time(y, c), c, 1 + beta)


def attend(query: Tensor, key: Tensor, value: Tensor, c: Tensor) -> Tensor:
    """The centroid of the values under `softmax(<q,k> / sqrt(width))` (Eq. 4 and 5).

    With the key's time part negated, the Lorentz product is a dot product, so the
    fused attention kernels apply.

    All four tensors, the result included, are (batch, heads, tokens, width).
    """
    q, k, v = (
        torch.cat([widen(x), sign * time(x, c)], -1)
        for x, sign in ((query, 1), (key, -1), (value, 1))
    )
    mixed = mix(q, k, v, query.shape[-1] ** -0.5, value.dtype)
    return _normalise(mixed[..., :-1], mixed[..., -1:], c, 1)


def attend_span(query: Span, key: Span, value: Span, c: Tensor, dtype: torch.dtype) -> Span:
    """`attend` on coordinates, so that the kernel's width is the rank and the time part."""
    rows = query.against(key)
    c = for_each(c, rows)

    def ambient(space: Tensor, of: Span, sign: int = 1) -> Tensor:
        times = sign * (1 / c + of.squares()).sqrt()
        return torch.cat([space.expand(*times.shape[:-1], -1), times], -1)

    q, k = ambient(rows, query), ambient(key.coordinates, key, -1)
    v = ambient(value.coordinates, value)
    mixed = mix(q, k, v, query.basis.shape[-1] ** -0.5, dtype)
    space = Span(mixed[..., :-1], value.basis)
    squared = c * (mixed[..., -1:].square() - space.squares())
    return Span(space.coordinates * squared.clamp_min(1).rsqrt(), value.basis)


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
