"""ATM-S (Li et al. 2024): a transformer layer over channels, then NICE's encoder."""

import torch
from torch import Tensor, nn

from data_modules.batches import Shapes
from data_modules.errors import check_range
from data_modules.products import attention
from hypbrena.baselines.layers import Head, TSConv, channels_and_times
from hypbrena.encoders import Encoder
from hypbrena.geometry import Space
from hypbrena.layers import mlp


def position_code(count: int, width: int) -> Tensor:
    """Sines in the even columns and cosines in the odd ones (Vaswani et al. 2017)."""
    column = torch.arange(width)
    angles = torch.arange(count)[:, None] / 10_000 ** ((column - column % 2) / width)
    return torch.where(column % 2 == 0, angles.sin(), angles.cos())


class Layer(nn.Module):
    """A post-norm transformer layer, whose heads need not fill its width exactly."""

    def __init__(self, width: int, heads: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.heads, inner = heads, heads * max(width // heads, 1)
        self.qkv, self.out = nn.Linear(width, 3 * inner), nn.Linear(inner, width)
        self.mlp = mlp(width, hidden, dropout)
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        """(batch, tokens, width) to the same shape."""
        query, key, value = (
            self.qkv(x).unflatten(2, (3, self.heads, -1)).movedim(1, 3).unbind(1)
        )
        rate = self.dropout.p if self.training else 0.0
        mixed = attention(query, key, value, dropout_p=rate)
        x = self.first_norm(x + self.dropout(self.out(mixed.transpose(1, 2).flatten(2))))
        return self.second_norm(x + self.dropout(self.mlp(x)))


class AtmS(Encoder):
    """ATM-S's encoder. Each channel is a token, behind one that stands for the subject.

    If a subject is held out, all share one such token, as that subject's own would never
    be trained.

    Args:
        shapes: The data's sizes.
        space: The space of the tokens.
        width: The width of the head. Null means that of an image token.
        maps: The number of filters in each layer of TSConv.
        dropout: The dropout rate in TSConv and in the head.
        heads: The number of attention heads.
        hidden: The width inside the transformer layer's MLP.
        layer_dropout: The dropout rate before and in the transformer layer.
    """

    positions: Tensor

    def __init__(
        self,
        shapes: Shapes,
        space: Space,
        width: int | None = None,
        maps: int = 40,
        dropout: float = 0.5,
        heads: int = 4,
        hidden: int = 256,
        layer_dropout: float = 0.25,
    ) -> None:
        super().__init__()
        check_range("heads", heads, 1, 256)
        check_range("hidden", hidden, 1, 65_536)
        check_range("layer_dropout", layer_dropout, 0, 0.99)
        self.width = shapes.features
        channels, times = channels_and_times(shapes, "ATM-S")
        self.embedding = nn.Linear(times, times)
        self.register_buffer("positions", position_code(channels, times), persistent=False)
        self.subjects = nn.Embedding(1 if shapes.held_out else len(shapes.subjects), times)
        self.transformer = nn.Sequential(
            nn.Dropout(layer_dropout),
            Layer(times, heads, hidden, layer_dropout),
            nn.LayerNorm(times),
        )
        self.tsconv = TSConv(channels, times, maps, dropout)
        self.head = Head(self.tsconv.outputs, shapes, space, width, dropout)

    def forward(self, responses: Tensor, subject: Tensor) -> Tensor:
        own = self.subjects(subject % self.subjects.num_embeddings)
        tokens = torch.cat([own[:, None], self.embedding(responses) + self.positions], 1)
        return self.head(self.tsconv(self.transformer(tokens)[:, 1:]))
