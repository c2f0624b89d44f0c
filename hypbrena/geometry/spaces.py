"""What a network needs from a space, for the Lorentz model and for flat space.

A point is `width` numbers in either space, so one network serves both.
"""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from data_modules.errors import InputError
from data_modules.products import attention
from hypbrena.geometry import lorentz
from hypbrena.geometry.bounded import Bounded
from hypbrena.geometry.points import FlatPoints, LorentzPoints
from hypbrena.geometry.precision import unit, widen
from hypbrena.geometry.span import Span, mix


class Space(nn.Module, ABC):
    """The operations that differ between geometries. Points are (..., width)."""

    @abstractmethod
    def enter(self, x: Tensor) -> Tensor:
        """Turn the output of a linear map on raw features into points."""

    @abstractmethod
    def leave(self, x: Tensor) -> Tensor:
        """The inverse of `enter`."""

    @abstractmethod
    def sibling(self, name: str, curvature: float) -> "Space":
        """Another space of this kind, with a learned curvature of its own if it has any."""

    @abstractmethod
    def attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Attention on points of shape (batch, heads, tokens, width)."""

    def attend_span(self, query: Span, key: Span, value: Span, dtype: torch.dtype) -> Span:
        """`attend` on spanned points, with the kernel in `dtype`. It is optional."""
        raise NotImplementedError

    @property
    def keeps_spans(self) -> bool:
        """Whether this very class has `attend_span`, which vouches for a linear `enter`."""
        return "attend_span" in type(self).__dict__

    @abstractmethod
    def residual(self, x: Tensor, y: Tensor, beta: Tensor) -> Tensor:
        """The centre of `x` and `y` under the weights 1 and `beta`."""

    @abstractmethod
    def pool(self, tokens: Tensor) -> Tensor:
        """The centre of the tokens: (..., tokens, width) to (..., width)."""

    @abstractmethod
    def origins(self, count: int, width: int) -> nn.Parameter:
        """`count` points at the origin, for Riemannian Adam to move on their `manifold`."""

    @abstractmethod
    def translate(self, x: Tensor, by: Tensor) -> Tensor:
        """Move `x` as the origin moves to `by`, which holds rows of `origins`."""

    @abstractmethod
    def similarity(self, x: Tensor, y: Tensor) -> Tensor:
        """Higher for closer pairs: (..., n, width), (..., m, width) to (..., n, m)."""

    @abstractmethod
    def entailment(self, general: Tensor, specific: Tensor) -> Tensor:
        """The angle by which each `specific` point misses its `general` one's cone."""

    @abstractmethod
    def logits(self, x: Tensor, bases: Tensor, directions: Tensor) -> Tensor:
        """Each point's side of each hyperplane: (n, width) to (n, planes).

        A hyperplane passes through a row of `origins`, across a row of `directions`.
        """

    @abstractmethod
    def describe(self, points: Tensor) -> dict[str, Tensor]:
        """Scalars that tell where a set of points lies, for the log."""


class Lorentz(Space):
    """Hyperbolic space of curvature `-c`, in the Lorentz model.

    Args:
        curvature: The first value of `c`, from 0.1 to 10.
        learn_curvature: Whether `c` is trained.
    """

    def __init__(self, curvature: float = 1.0, learn_curvature: bool = True) -> None:
        super().__init__()
        if curvature <= 0:
            raise InputError(
                f"curvature is {curvature}, but must be positive: it is the c of a "
                "space of curvature -c (geoopt's k is 1/c). Set it from 0.1 to 10."
            )
        self.curvature = Bounded("curvature", curvature, 0.1, 10, learn_curvature)

    def enter(self, x: Tensor) -> Tensor:
        # Eq. 2, from c = 1.
        x = widen(x)
        return x * lorentz.for_each(self.curvature().rsqrt(), x)

    def leave(self, x: Tensor) -> Tensor:
        return x * self.curvature().sqrt()

    def sibling(self, name: str, curvature: float) -> Space:
        other = Lorentz(curvature)
        other.curvature.name = name
        return other

    def attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        return lorentz.attend(query, key, value, self.curvature())

    def attend_span(self, query: Span, key: Span, value: Span, dtype: torch.dtype) -> Span:
        return lorentz.attend_span(query, key, value, self.curvature(), dtype)

    def residual(self, x: Tensor, y: Tensor, beta: Tensor) -> Tensor:
        return lorentz.residual(x, y, beta, self.curvature())

    def pool(self, tokens: Tensor) -> Tensor:
        return lorentz.centroid(tokens, self.curvature())

    def origins(self, count: int, width: int) -> nn.Parameter:
        # Riemannian Adam gives NaN in float32, and also if the curvature changes under
        # it. So the points are float64, with their time part, and always at c = 1.
        points = torch.zeros(count, 1 + width, dtype=torch.float64)
        points[:, 0] = 1
        return LorentzPoints(points)

    def translate(self, x: Tensor, by: Tensor) -> Tensor:
        c = self.curvature()
        return lorentz.translate(x, by[..., 1:] * c.rsqrt(), c)

    def similarity(self, x: Tensor, y: Tensor) -> Tensor:
        return -lorentz.distances(x, y, self.curvature())

    def entailment(self, general: Tensor, specific: Tensor) -> Tensor:
        # Eq. 11.
        c = self.curvature()
        angle = lorentz.exterior_angle(general, specific, c)
        return (angle - lorentz.half_aperture(general, c)).relu()

    def logits(self, x: Tensor, bases: Tensor, directions: Tensor) -> Tensor:
        c = self.curvature()
        return lorentz.hyperplane_logits(x, bases[..., 1:] * c.rsqrt(), directions, c)

    def describe(self, points: Tensor) -> dict[str, Tensor]:
        c = self.curvature()
        saturated = lorentz.half_aperture(points, c) > torch.pi / 2 - 1e-6
        return {
            "radius": lorentz.radius(points, c).mean(),
            "saturated_cones": saturated.float().mean(),
        }


class Flat(Space):
    """Euclidean space: the Lorentz operations as `c` goes to 0, and cosine similarity.

    In that limit every cone is saturated, so there is no entailment.
    """

    def enter(self, x: Tensor) -> Tensor:
        return x

    def leave(self, x: Tensor) -> Tensor:
        return x

    def sibling(self, name: str, curvature: float) -> Space:
        return Flat()

    def attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        return attention(query, key, value)

    def attend_span(self, query: Span, key: Span, value: Span, dtype: torch.dtype) -> Span:
        rows, scale = query.against(key), query.basis.shape[-1] ** -0.5
        return Span(
            mix(rows, key.coordinates, value.coordinates, scale, dtype), value.basis
        )

    def residual(self, x: Tensor, y: Tensor, beta: Tensor) -> Tensor:
        return (widen(x) + beta * widen(y)) / (1 + beta)

    def pool(self, tokens: Tensor) -> Tensor:
        return widen(tokens).mean(-2)

    def origins(self, count: int, width: int) -> nn.Parameter:
        return FlatPoints(torch.zeros(count, width, dtype=torch.float64))

    def translate(self, x: Tensor, by: Tensor) -> Tensor:
        return (x + by).to(widen(x).dtype)

    def similarity(self, x: Tensor, y: Tensor) -> Tensor:
        return cosines(x, y)

    def entailment(self, general: Tensor, specific: Tensor) -> Tensor:
        return widen(general).new_zeros(general.shape[:-1])

    def logits(self, x: Tensor, bases: Tensor, directions: Tensor) -> Tensor:
        return ((x[:, None] - bases) * directions).sum(-1).to(widen(x).dtype)

    def describe(self, points: Tensor) -> dict[str, Tensor]:
        return {"radius": widen(points).norm(dim=-1).mean()}


def cosines(x: Tensor, y: Tensor) -> Tensor:
    """All pairs' cosines: (n, width), (m, width) to (n, m).

    Nothing cancels here, so autocast may take the product.
    """
    if y.dtype == torch.float64:
        # A gallery is large, so the products are scaled in place of a copy of it.
        rows, columns = (z.norm(dim=-1, keepdim=True).clamp_min(1e-12) for z in (x, y))
        return x @ y.mT / rows / columns.mT
    return widen(unit(x) @ unit(y).mT)
