"""HypBrain's encoder: a tokenizer for each subject, then one shared block."""

import math
from collections.abc import Iterable
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from data_modules.batches import Shapes
from data_modules.errors import check_range
from hypbrena.encoders.base import Encoder
from hypbrena.geometry import Space
from hypbrena.geometry.span import Span
from hypbrena.layers import Residual, SelfAttention, mlp

SPAN_FROM_TOKENS = 32
"""With fewer tokens, attention on their span costs more in overhead than it saves."""


class Tokenizer(nn.Module):
    """The token lift and each subject's linear map (Eq. 1), commuted.

    As printed, token `j` is `W (a_j x + b_j) + bias`: one large product for each token.
    That equals `a_j (W x) + b_j (W 1) + bias`, which needs one for each sample.
    """

    def __init__(self, subjects: int, voxels: int, tokens: int, width: int) -> None:
        super().__init__()
        # Initialised as the `Linear(1, tokens)` that they stand for.
        self.gain = nn.Parameter(torch.empty(tokens).uniform_(-1, 1))
        self.shift = nn.Parameter(torch.empty(tokens).uniform_(-1, 1))
        self.maps = nn.ModuleList(nn.Linear(voxels, width) for _ in range(subjects))

    def forward(self, voxels: Tensor, subject: Tensor) -> Span:
        """(batch, voxels) and (batch,) to (batch, tokens, width), which has rank 3."""
        # Every subject's map sees every row. Reading the weights is the cost either
        # way, and so no shape or branch depends on who is in the batch.
        rows = F.pad(voxels, (0, 0, 0, 1), value=1)
        maps = cast(list[nn.Linear], list(self.maps))
        products = torch.stack([F.linear(rows, m.weight) for m in maps])
        biases = torch.stack([m.bias for m in maps])
        own = torch.arange(len(maps), device=subject.device)[:, None] == subject

        def select(by_subject: Tensor) -> Tensor:
            return (own[..., None] * by_subject).sum(0)

        basis = map(select, (products[:, :-1], products[:, -1:], biases[:, None]))
        coordinates = torch.stack([self.gain, self.shift, torch.ones_like(self.gain)], 1)
        return Span(coordinates.double(), torch.stack([*basis], 1).double())


class HypBrain(Encoder):
    """HypBrain's encoder, with as many tokens as the backbone has.

    Responses with channels and times are flattened.

    Args:
        shapes: The data's sizes.
        space: The space of the tokens.
        width: The width of the tokens.
        heads: The number of attention heads.
        hidden: The width inside the MLP.
        dropout: The dropout rate inside the MLP.
        attention: Whether the block has attention; without it, it is the MLP alone.
    """

    def __init__(
        self,
        shapes: Shapes,
        space: Space,
        width: int = 512,
        heads: int = 8,
        hidden: int = 1024,
        dropout: float = 0.0,
        attention: bool = True,
    ) -> None:
        super().__init__()
        shapes.require_trained_subjects("HypBrain")
        check_range("width", width, 2, 16_384)
        check_range("hidden", hidden, 1, 65_536)
        check_range("dropout", dropout, 0, 0.99)
        self.space, self.width = space, width
        self.tokenizer = Tokenizer(
            len(shapes.subjects), math.prod(shapes.response), shapes.tokens, width
        )
        layers = [SelfAttention(space, width, heads)] if attention else []
        self.block = nn.Sequential(
            *(Residual(space, width, f) for f in [*layers, mlp(width, hidden, dropout)])
        )

    def forward(self, responses: Tensor, subject: Tensor) -> Tensor:
        span, dtype = (
            self.tokenizer(responses.flatten(1), subject),
            self.tokenizer.gain.dtype,
        )
        first, *rest = self.block
        if self.space.keeps_spans and len(span.coordinates) >= SPAN_FROM_TOKENS:
            span = Span(span.coordinates, self.space.enter(span.basis))
            tokens = first(span.vectors(dtype), span)
        else:
            tokens = first(self.space.enter(span.vectors(dtype)))
        for layer in rest:
            tokens = layer(tokens)
        return tokens

    def own_parameters(self, subject: int) -> Iterable[nn.Parameter]:
        return self.tokenizer.maps[subject].parameters()
