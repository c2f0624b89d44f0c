"""A backbone whose tokens are learnt queries' outputs, with no place in the image."""

import math
from collections.abc import Callable
from typing import ClassVar, NamedTuple

from PIL import Image
from torch import Tensor

from data_modules.backbones.base import Features, Network
from data_modules.backbones.published import Published
from data_modules.errors import InputError


class Resampled(NamedTuple):
    """The queries' outputs, with the last layer's attention averaged over heads."""

    outputs: Tensor
    """(batch, queries, width)."""
    received: Tensor
    """(batch, queries), the mean attention of the queries on each of them."""
    looks: Tensor
    """(batch, queries, tokens), on the image's class token, if any, and its patches."""


class Resampling(Published):
    """Lays the outputs out in a square, in their own order.

    Attributes:
        side: The square root of their number.
    """

    resamples = True
    side: ClassVar[int]

    def check(self, layer: int, grid: int | None) -> None:
        if layer != -1:
            raise InputError(
                f"--data.layer is {layer}, but {self.name} gives only its resampler's "
                "output. Set it to -1."
            )
        if grid not in (None, 0, self.side):
            raise InputError(
                f"--data.grid is {grid}, but the {self.side**2} tokens of {self.name} have "
                f"no places in the image to pool by. Set it to {self.side} or null for "
                "all, or 0 for their mean."
            )

    def network(
        self,
        transform: Callable[[Image.Image], Tensor],
        resample: Callable[[Tensor], Resampled],
    ) -> Network:
        """The network that `resample` computes from a batch of inputs."""

        def forward(images: Tensor, layer: int) -> Features:
            outputs, received, _ = resample(images)
            return Features(None, outputs.mT.unflatten(2, (self.side, self.side)), received)

        def looks(images: Tensor) -> Tensor:
            attention = resample(images).looks
            rows = math.isqrt(attention.shape[2])
            return attention[..., -(rows**2) :].unflatten(2, (rows, rows))

        return Network(transform, forward, depth=1, looks=looks)
