"""What every encoder provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from torch import Tensor, nn


class Encoder(nn.Module, ABC):
    """Everything from responses up to unpooled tokens.

    A subclass is built as `Class(shapes, space, **options)`. To be replayed as a CUDA
    graph, `forward` must not read tensor values in Python.

    Attributes:
        width: The width of the tokens.
    """

    width: int

    @abstractmethod
    def forward(self, responses: Tensor, subject: Tensor) -> Tensor:
        """Encode a batch that may mix subjects in any order.

        Args:
            responses: (batch, *shapes.response).
            subject: Indices into `shapes.subjects`, (batch,).

        Returns:
            Points of the space, (batch, tokens, width).
        """

    def own_parameters(self, subject: int) -> Iterable[nn.Parameter]:
        """The parameters that serve this subject alone."""
        return ()
