"""Learned points, each kind with the manifold on which Riemannian Adam moves it."""

from typing import ClassVar, Protocol

import torch
from torch import Tensor, nn

from hypbrena.geometry.lorentz import time


class Manifold(Protocol):
    """What Riemannian Adam needs at points `x`, (..., width), under geoopt's names."""

    def egrad2rgrad(self, x: Tensor, u: Tensor) -> Tensor:
        """The Riemannian gradient, from the Euclidean one `u`."""

    def component_inner(self, x: Tensor, u: Tensor) -> Tensor:
        """The squares of the tangent `u` that Adam's second moment averages."""

    def retr_transp(self, x: Tensor, u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        """The point to which the step `u` leads, and the tangent `v` carried there."""


class _Plane:
    """Flat space, where Riemannian Adam is Adam."""

    def egrad2rgrad(self, x: Tensor, u: Tensor) -> Tensor:
        return u

    def component_inner(self, x: Tensor, u: Tensor) -> Tensor:
        return u.square()

    def retr_transp(self, x: Tensor, u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        return x + u, v


def _inner(u: Tensor, v: Tensor) -> Tensor:
    """The Lorentz product of vectors with their time part, as (..., 1)."""
    products = u * v
    return products[..., 1:].sum(-1, keepdim=True) - products[..., :1]


class _Hyperboloid:
    """The Lorentz model at `c = 1`. Points and tangents have their time part first."""

    def egrad2rgrad(self, x: Tensor, u: Tensor) -> Tensor:
        raised = torch.cat([-u[..., :1], u[..., 1:]], -1)
        return raised.addcmul(_inner(x, raised), x)

    def component_inner(self, x: Tensor, u: Tensor) -> Tensor:
        return _inner(u, u)

    def retr_transp(self, x: Tensor, u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        # Rounding would take `u` off the tangent space, and then `y` off the manifold.
        u = u.addcmul(_inner(x, u), x)
        length = _inner(u, u).clamp_min(1e-24).sqrt()
        space = (length.cosh() * x).addcmul(length.sinh() / length, u)[..., 1:]
        y = torch.cat([time(space, 1), space], -1)
        return y, v.addcmul(_inner(y, v) / (1 - _inner(x, y)), x + y)


class _Points(nn.Parameter):
    manifold: ClassVar[Manifold]

    def __reduce_ex__(self, protocol: object) -> tuple[type, tuple[Tensor, bool]]:
        """torch would unpickle a plain parameter, which AdamW takes off its manifold."""
        return type(self), (self.data, self.requires_grad)


class FlatPoints(_Points):
    """Rows of `width` coordinates."""

    manifold = _Plane()


class LorentzPoints(_Points):
    """Rows of a time part and `width` coordinates, at `c = 1`."""

    manifold = _Hyperboloid()
