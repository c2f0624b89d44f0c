"""Many vectors that lie in the span of a few, so that linear maps can act on the few."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from data_modules.products import attention
from hypbrena.geometry.precision import no_autocast


class Span(NamedTuple):
    """The vectors `coordinates @ basis`. Both are float64, which nothing rounds.

    Attributes:
        coordinates: (..., vectors, rank).
        basis: (..., rank, width).
    """

    coordinates: Tensor
    basis: Tensor

    def vectors(self, dtype: torch.dtype) -> Tensor:
        """(..., vectors, width)."""
        coordinates, basis = self.coordinates.to(dtype), self.basis.to(dtype)
        if not torch.compiler.is_compiling():
            with no_autocast(basis):
                return coordinates @ basis
        # Term by term, the gradients fuse into passes that all terms share.
        batch = torch.broadcast_shapes(coordinates.shape[:-2], basis.shape[:-2])
        columns = coordinates.expand(*batch, -1, -1).split(1, -1)
        first, *rest = map(torch.mul, columns, basis.split(1, -2))
        return sum(rest, first)

    def squares(self) -> Tensor:
        """The vectors' squared lengths, (..., vectors, 1)."""
        return (self.against(self) * self.coordinates).sum(-1, keepdim=True)

    def against(self, other: "Span") -> Tensor:
        """The rows whose products with `other`'s coordinates are the dot products."""
        return _thin(self.coordinates, _thin(self.basis, other.basis.mT))

    def normed(self, norm: nn.LayerNorm) -> "Span":
        """After LayerNorm. Its bias is one more basis vector, with the coordinate 1."""
        centred = self._replace(basis=self.basis - self.basis.mean(-1, keepdim=True))
        variance = centred.squares() / self.basis.shape[-1]
        coordinates = F.pad(
            self.coordinates * (variance + norm.eps).rsqrt(), (0, 1), value=1
        )
        return Span(
            coordinates, _plus(F.pad(centred.basis * norm.weight, (0, 0, 0, 1)), norm.bias)
        )

    def mapped(self, linear: nn.Linear) -> "Span":
        """After a linear map. The last coordinate must be 1, as `normed` leaves it."""
        basis = F.linear(self.basis.to(linear.weight.dtype), linear.weight).double()
        return Span(self.coordinates, _plus(basis, linear.bias))


def _thin(x: Tensor, y: Tensor) -> Tensor:
    """`x @ y` with a side of 3 or 4. Written out, the compiler can fuse it away.

    As a product, its compiled gradient would also be in bfloat16, even in `no_autocast`.
    """
    if torch.compiler.is_compiling():
        return (x[..., None] * y[..., None, :, :]).sum(-2)
    return x @ y


def _plus(basis: Tensor, bias: Tensor) -> Tensor:
    """With `bias` added to the last basis vector."""
    return basis + F.pad(bias[None], (0, 0, basis.shape[-2] - 1, 0))


def mix(
    query: Tensor, key: Tensor, value: Tensor, scale: float, dtype: torch.dtype
) -> Tensor:
    """Fused attention in `dtype` on (batch, heads, tokens, width), whatever the width.

    The kernels want a width that is a multiple of 8. In bfloat16, a Lorentz normaliser
    would magnify the values' rounding by up to `c x0²`. So only their differences from
    their mean pass through the kernel, which changes nothing else, as the weights add up
    to 1.
    """
    width, mean = value.shape[-1], value.detach().mean(-2, keepdim=True)
    parts = torch.broadcast_tensors(query, key, value - mean)
    q, k, v = (F.pad(x.to(dtype), (0, -width % 8)) for x in parts)
    return mean + attention(q, k, v, scale=scale)[..., :width]
