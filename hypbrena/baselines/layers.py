"""The layers that NICE, ATM-S and UBP share."""

import torch.nn.functional as F
from torch import Tensor, nn

from data_modules.batches import Shapes
from data_modules.errors import InputError, check_range
from hypbrena.encoders.brena import MOST_WEIGHTS
from hypbrena.geometry import Space

PUBLISHED_TIMES = 250


def channels_and_times(shapes: Shapes, model: str) -> tuple[int, int]:
    """A response's shape, for a model that needs a time course."""
    channels, times = (*shapes.response, 1)[:2]
    if times < 2:
        raise InputError(
            f"{model} reads each channel's time course, but a response has the shape "
            f"{shapes.response}. Give it channels × times, or for voxels use the preset "
            "mindeye or ridge."
        )
    return channels, times


def large_linear(inputs: int, outputs: int) -> nn.Linear:
    """A linear map that grows with the data, and so must be kept within reason."""
    if inputs * outputs > MOST_WEIGHTS:
        raise InputError(
            f"The encoder's map from {inputs:,} values to {outputs:,} needs "
            f"{inputs * outputs:,} weights; the limit is {MOST_WEIGHTS:,}. Lower "
            "--data.grid or --model.encoder.width."
        )
    return nn.Linear(inputs, outputs)


class Head(nn.Module):
    """`LayerNorm(h + Dropout(Linear(GELU(h))))` with `h = Linear(x)`, as tokens.

    The papers' target is one token, which is as wide as the head. For any other target,
    one more linear map follows.
    """

    def __init__(
        self, inputs: int, shapes: Shapes, space: Space, width: int | None, dropout: float
    ) -> None:
        super().__init__()
        width = shapes.features if width is None else width
        check_range("width", width, 2, 16_384)
        check_range("dropout", dropout, 0, 0.99)
        self.space, self.tokens = space, shapes.tokens
        outputs = shapes.tokens * shapes.features
        self.first = large_linear(inputs, width)
        self.update = nn.Sequential(nn.GELU(), nn.Linear(width, width), nn.Dropout(dropout))
        self.norm = nn.LayerNorm(width)
        self.readout = nn.Identity() if width == outputs else large_linear(width, outputs)

    def forward(self, x: Tensor) -> Tensor:
        """(batch, inputs) to (batch, tokens, features)."""
        hidden = self.first(x)
        flat = self.readout(self.norm(hidden + self.update(hidden)))
        return self.space.enter(flat.unflatten(1, (self.tokens, -1)))


class BatchNorm(nn.BatchNorm1d):
    """Keeps its statistics while its weights are frozen, as they are with `--base`."""

    def forward(self, x: Tensor) -> Tensor:
        if self.weight.requires_grad:
            return super().forward(x)
        statistics = self.running_mean, self.running_var
        return F.batch_norm(x, *statistics, self.weight, self.bias, eps=self.eps)


class TSConv(nn.Module):
    """NICE's filters over time, moving average, and filters over all channels.

    The published filter is 25 samples long and the average 51, with a stride of 5. For
    fewer than 250 samples, all three shrink in proportion.

    Filter and average commute. So the one signal is averaged, not each of its maps, and
    the filters run only at the positions that the stride keeps.

    Attributes:
        outputs: The number of values that it gives.
    """

    def __init__(self, channels: int, times: int, maps: int, dropout: float) -> None:
        super().__init__()
        check_range("maps", maps, 1, 1024)
        check_range("dropout", dropout, 0, 0.99)
        scale = min(times / PUBLISHED_TIMES, 1)
        self.kernel, self.pool, self.stride = (
            max(round(n * scale), 1) for n in (25, 51, 5)
        )
        self.outputs = maps * ((times - self.kernel - self.pool + 1) // self.stride + 1)
        self.temporal = nn.Linear(self.kernel, maps)
        self.after_temporal = nn.Sequential(BatchNorm(maps), nn.ELU())
        self.spatial = nn.Linear(channels * maps, maps)
        self.after_spatial = nn.Sequential(
            BatchNorm(maps), nn.ELU(), nn.Dropout(dropout), nn.Linear(maps, maps)
        )

    def forward(self, signals: Tensor) -> Tensor:
        """(batch, channels, times) to (batch, outputs), time first."""
        averaged = signals.unfold(2, self.pool, 1).mean(3)
        windows = averaged.unfold(2, self.kernel, self.stride).transpose(1, 2)
        maps = self.after_temporal(self.temporal(windows.reshape(-1, self.kernel)))
        steps = self.spatial(maps.reshape(-1, self.spatial.in_features))
        return self.after_spatial(steps).reshape(-1, self.outputs)
