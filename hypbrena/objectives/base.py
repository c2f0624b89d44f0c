"""What every objective provides."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from data_modules.batches import Batch


class Objective(nn.Module, ABC):
    """Everything after the encoder: pooling, the image head, losses and scores.

    A subclass is built as `Class(shapes, space, width, **options)`, where `width` is
    the encoder's. To be replayed as a CUDA graph, `embed` and `loss` must not read
    tensor values in Python.
    """

    @abstractmethod
    def embed(self, tokens: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """The brain's and the image's embedding of each row, both (batch, ...).

        Neither side may depend on the other side, or on another row.
        """

    @abstractmethod
    def loss(self, brain: Tensor, image: Tensor, ids: Tensor) -> dict[str, Tensor]:
        """Named scalar terms, already weighted; their sum is minimised.

        The rows are those of all ranks, and `ids`, (batch,), numbers their images.
        """

    @abstractmethod
    def scores(self, brain: Tensor, image: Tensor) -> Tensor:
        """How well each brain embedding matches each image's, (brains, images)."""
