"""What every objective provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor, nn

from data_modules.batches import Batch


class Pairs(NamedTuple):
    """Embedded responses and their images, row by row."""

    brain: Tensor
    """(batch, ...)."""
    image: Tensor
    """(batch, ...)."""
    ids: Tensor
    """(batch,), the images' numbers."""
    weights: Tensor
    """(batch, tokens), the images' perceptual weights."""

    def double(self) -> "Pairs":
        """The same with the embeddings in float64, in which they are scored."""
        return self._replace(brain=self.brain.double(), image=self.image.double())


class Objective(nn.Module, ABC):
    """Everything after the encoder: pooling, the image head, losses and scores.

    A subclass is built as `Class(shapes, space, width, **options)`, where `width` is
    the encoder's. To be replayed as a CUDA graph, `embed` and `loss` must not read
    tensor values in Python.

    Attributes:
        alphas: The weights of `local_scores` among which validation chooses.
    """

    alphas: Sequence[float] = (0.0,)

    @abstractmethod
    def embed(self, tokens: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """The brain's and the image's embedding of each row, both (batch, ...).

        Neither side may depend on the other side, or on another row.
        """

    @abstractmethod
    def loss(self, pairs: Pairs) -> dict[str, Tensor]:
        """Named scalar terms over all ranks' rows, already weighted. They are summed."""

    @abstractmethod
    def scores(self, pairs: Pairs) -> Tensor:
        """How well each brain embedding matches each image's, or each label."""

    def local_scores(self, pairs: Pairs) -> Tensor | None:
        """A second such matrix, if any, which evaluation adds with a weight."""
        return None
