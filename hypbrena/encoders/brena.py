"""BRENA's encoder: channel embedder, fusion projector and adapter."""

from collections.abc import Callable
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from data_modules.batches import Shapes
from data_modules.errors import InputError, check_range
from hypbrena.encoders.base import Encoder
from hypbrena.geometry import Space
from hypbrena.layers import mlp

MOST_WEIGHTS = 2**31


class ChannelEmbedder(nn.Module):
    """`Linear(s) + Linear(|rfft(s)|²) + s` for each channel `s` (Eq. 1).

    The transform is orthonormal, or the power would swamp the other two terms.
    """

    def __init__(self, times: int) -> None:
        super().__init__()
        self.temporal = nn.Linear(times, times)
        self.spectral = nn.Linear(times // 2 + 1, times)

    def forward(self, signals: Tensor) -> Tensor:
        """(batch, channels, times) to the same shape."""
        power = torch.view_as_real(torch.fft.rfft(signals, norm="ortho")).square().sum(-1)
        return self.temporal(signals) + self.spectral(power) + signals


class Fusion(nn.Linear):
    """A linear map whose operands lie column by column in a GPU's memory.

    Its fast products need each line in memory to hold a multiple of 8 values. A row of
    17 × 250 does not. A column has one value for each output, or for each row of the
    batch, which is cheap to pad.
    """

    def store_by_column(self) -> None:
        """Reorder the weight in memory. Its shape and values stay."""
        self.weight.data = self.weight.data.T.contiguous().T

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        super()._apply(fn, recurse)
        if self.weight.is_cuda:
            self.store_by_column()
        return self

    def forward(self, rows: Tensor) -> Tensor:
        if self.weight.is_contiguous():
            return super().forward(rows)
        columns = F.pad(rows.T, (0, -len(rows) % 8)).contiguous()
        return super().forward(columns.T)[: len(rows)]


class Brena(Encoder):
    """BRENA's encoder, which gives one token for each of the image's, and as wide.

    All subjects share it. Voxels are read as channels with one time point.

    Args:
        shapes: The data's sizes.
        space: The space of the tokens.
        hidden: The width inside the adapter. Null means the tokens' own.
        dropout: The dropout rate inside the adapter.
    """

    def __init__(
        self, shapes: Shapes, space: Space, hidden: int | None = None, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.space, self.width = space, shapes.features
        hidden = self.width if hidden is None else hidden
        check_range("hidden", hidden, 1, 65_536)
        check_range("dropout", dropout, 0, 0.99)
        channels, self.times = (*shapes.response, 1)[:2]
        inputs, outputs = channels * self.times, shapes.tokens * self.width
        if inputs * outputs > MOST_WEIGHTS:
            raise InputError(
                f"BRENA's projector from {inputs:,} values to {shapes.tokens} tokens needs "
                f"{inputs * outputs:,} weights; the limit is {MOST_WEIGHTS:,}. Lower "
                "--data.grid, or use fewer channels or voxels."
            )
        self.embedder = ChannelEmbedder(self.times)
        self.fusion = Fusion(inputs, outputs)
        self.adapter = mlp(self.width, hidden, dropout)

    def forward(self, responses: Tensor, subject: Tensor) -> Tensor:
        channels = self.embedder(responses.reshape(len(responses), -1, self.times))
        tokens = self.fusion(channels.flatten(1)).unflatten(1, (-1, self.width))
        return self.space.enter(tokens + self.adapter(tokens))
