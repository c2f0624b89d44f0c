"""Transformer layers that work in any `Space`. Tokens are (batch, tokens, width)."""

import torch
from torch import Tensor, nn

from data_modules.errors import InputError, check_range
from hypbrena.geometry import Space
from hypbrena.geometry.span import Span


class SelfAttention(nn.Module):
    """Multi-head self-attention (HypBrain's Eq. 3 to 5)."""

    def __init__(self, space: Space, width: int, heads: int) -> None:
        super().__init__()
        check_range("heads", heads, 1)
        if width % heads:
            raise InputError(
                f"{heads} heads cannot share a width of {width} equally. Choose a "
                "number of heads that divides the width."
            )
        self.space, self.heads = space, heads
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        parts = self.qkv(tokens).unflatten(-1, (3, self.heads, -1)).unbind(2)
        mixed = self.space.attend(*(part.transpose(1, 2) for part in parts))
        return self.out(mixed.transpose(1, 2).flatten(2))

    def on_span(self, tokens: Span) -> Tensor:
        """The same for normed tokens of a low rank. Both maps act on their basis alone."""
        coordinates, basis = tokens.mapped(self.qkv)
        bases = basis.unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        query, key, value = (Span(coordinates[:, None], each) for each in bases)
        dtype = self.out.weight.dtype
        mixed = self.space.attend_span(query, key, value, dtype)
        by_head = self.out.weight.unflatten(1, (self.heads, -1))
        joined = torch.einsum("bhre,whe->bhrw", mixed.basis.to(dtype), by_head)
        rows = mixed.coordinates.to(dtype).transpose(1, 2).flatten(2)
        return torch.baddbmm(self.out.bias, rows, joined.flatten(1, 2))


def mlp(width: int, hidden: int, dropout: float) -> nn.Sequential:
    """Two linear maps around a GELU."""
    return nn.Sequential(
        nn.Linear(width, hidden), nn.GELU(), nn.Dropout(dropout), nn.Linear(hidden, width)
    )


class Residual(nn.Module):
    """The centre of `x` and `layer(norm(x))`, with a learned weight (Eq. 6)."""

    def __init__(self, space: Space, width: int, layer: nn.Module) -> None:
        super().__init__()
        self.space, self.layer = space, layer
        self.norm = nn.LayerNorm(width)
        self.log_beta = nn.Parameter(torch.zeros(()))

    def forward(self, tokens: Tensor, span: Span | None = None) -> Tensor:
        """`span`, if given, holds the same tokens, and lets attention take a shortcut."""
        if span is not None and isinstance(self.layer, SelfAttention):
            update = self.layer.on_span(span.normed(self.norm))
        else:
            update = self.layer(self.norm(tokens))
        return self.space.residual(tokens, update, self.log_beta.exp())
