"""NICE (Song et al. 2024), plain and with either of its two modules across channels."""

import logging

import torch
import torch.nn.functional as F
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn

from data_modules.batches import Shapes
from hypbrena.baselines.layers import Head, TSConv, channels_and_times
from hypbrena.encoders import Encoder
from hypbrena.geometry import Space
from hypbrena.tasks import Retrieval

log = logging.getLogger(__name__)

_DROPOUT = 0.3
"""In and after the modules across channels."""


class ChannelAttention(nn.Module):
    """Self-attention among channels, whose queries and keys are mixtures of channels."""

    def __init__(self, channels: int, times: int) -> None:
        super().__init__()
        self.scale = max(times // 30, 1) ** -0.5
        self.norm = nn.LayerNorm(times)
        self.query, self.key, self.out = (
            nn.Sequential(
                nn.Linear(channels, channels), nn.LayerNorm(channels), nn.Dropout(_DROPOUT)
            )
            for _ in range(3)
        )

    def forward(self, signals: Tensor) -> Tensor:
        """(batch, channels, times) to the same shape."""
        samples = self.norm(signals).mT
        scores = self.scale * self.query(samples).mT @ self.key(samples)
        return self.out(samples @ scores.softmax(2).mT).mT


class GraphAttention(nn.Module):
    """One head of graph attention (Veličković et al. 2018) among a trial's channels."""

    def __init__(self, times: int) -> None:
        super().__init__()
        self.map = nn.Linear(times, times, bias=False)
        self.ends = nn.Linear(times, 2, bias=False)
        self.bias = nn.Parameter(torch.zeros(times))

    def forward(self, signals: Tensor) -> Tensor:
        """(batch, channels, times) to the same shape."""
        nodes = self.map(signals)
        receiver, sender = self.ends(nodes).chunk(2, 2)
        return F.leaky_relu(receiver + sender.mT, 0.2).softmax(2) @ nodes + self.bias


class Nice(Encoder):
    """NICE's encoder: TSConv and a projection head, which all subjects share.

    Args:
        shapes: The data's sizes.
        space: The space of the tokens.
        width: The width of the head. Null means that of an image token.
        maps: The number of filters in each layer of TSConv.
        dropout: The dropout rate in TSConv and in the head.
    """

    def __init__(
        self,
        shapes: Shapes,
        space: Space,
        width: int | None = None,
        maps: int = 40,
        dropout: float = 0.5,
    ) -> None:
        super().__init__()
        self.width = shapes.features
        channels, times = channels_and_times(shapes, "NICE")
        across = self.across_channels(channels, times)
        self.across = across and nn.Sequential(across, nn.Dropout(_DROPOUT))
        self.tsconv = TSConv(channels, times, maps, dropout)
        self.head = Head(self.tsconv.outputs, shapes, space, width, dropout)
        for module in self.modules():
            if isinstance(module, nn.Linear):
                nn.init.normal_(module.weight, 0, 0.02)
            elif isinstance(module, nn.BatchNorm1d):
                nn.init.normal_(module.weight, 1, 0.02)

    def across_channels(self, channels: int, times: int) -> nn.Module | None:
        """A module whose output is added to the signals before TSConv."""
        return None

    def forward(self, responses: Tensor, subject: Tensor) -> Tensor:
        if self.across is not None:
            responses = responses + self.across(responses)
        return self.head(self.tsconv(responses))


class NiceSA(Nice):
    """NICE after self-attention among the channels."""

    def across_channels(self, channels: int, times: int) -> nn.Module:
        return ChannelAttention(channels, times)


class NiceGA(Nice):
    """NICE after graph attention among the channels."""

    def across_channels(self, channels: int, times: int) -> nn.Module:
        return GraphAttention(times)


class LowMomentum(Retrieval):
    """Retrieval with NICE's setting of Adam, whose β₁ is 0.5 in place of 0.9."""

    def configure_optimizers(self) -> OptimizerLRScheduler:
        if tuple(self.betas) not in ((0.9, 0.999), (0.5, 0.999)):
            log.warning(
                f"--model.betas is {list(self.betas)}, but this task fixes them at 0.5 and "
                "0.999. For others, put --model Retrieval before that option."
            )
        configured = super().configure_optimizers()
        for group in self.optimizer.param_groups:
            group["betas"] = (0.5, 0.999)
        return configured
