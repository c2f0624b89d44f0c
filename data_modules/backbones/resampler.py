"""Perceiver resamplers, whose modules are named as in the published files."""

from pathlib import Path

import torch
from torch import Tensor, nn

from data_modules.backbones.queries import Resampled
from data_modules.backbones.weights import Weights

_HEAD_WIDTH = 64


class LatentAttention(nn.Module):
    """The latents attend to the image's tokens and to themselves, in that order."""

    def __init__(self, width: int, heads: int, norms: tuple[str, str]) -> None:
        super().__init__()
        self.norms = norms
        for name in norms:
            self.add_module(name, nn.LayerNorm(width))
        self.to_q = nn.Linear(width, heads * _HEAD_WIDTH, bias=False)
        self.to_kv = nn.Linear(width, 2 * heads * _HEAD_WIDTH, bias=False)
        self.to_out = nn.Linear(heads * _HEAD_WIDTH, width, bias=False)

    def forward(self, tokens: Tensor, latents: Tensor) -> tuple[Tensor, Tensor]:
        """The latents' update, and the attention, (batch, heads, latents, context)."""
        norm_tokens, norm_latents = map(self.get_submodule, self.norms)
        latents = norm_latents(latents)
        context = self.to_kv(torch.cat([norm_tokens(tokens), latents], 1))
        query, key, value = (
            part.unflatten(2, (-1, _HEAD_WIDTH)).transpose(1, 2)
            for part in (self.to_q(latents), *context.chunk(2, 2))
        )
        attention = (query @ key.mT / _HEAD_WIDTH**0.5).softmax(-1)
        return self.to_out((attention @ value).transpose(1, 2).flatten(2)), attention


class Layers(nn.ModuleList):
    """The layers in which learnt latents gather an image's tokens.

    Args:
        weights: The file, which decides the depth and the heads.
        width: The width of tokens and latents.
        norms: The file's names for the norms of the tokens and of the latents.
    """

    def __init__(self, weights: Weights, width: int, norms: tuple[str, str]) -> None:
        super().__init__()
        heads = max(weights.shape("layers.0.0.to_q.weight", 2)[0] // _HEAD_WIDTH, 1)
        for _ in range(weights.count("layers")):
            mlp = nn.Sequential(
                nn.LayerNorm(width),
                nn.Linear(width, 4 * width, bias=False),
                nn.GELU(),
                nn.Linear(4 * width, width, bias=False),
            )
            self.append(nn.ModuleList([LatentAttention(width, heads, norms), mlp]))

    def forward(self, tokens: Tensor, latents: Tensor) -> Resampled:
        latents = latents.expand(len(tokens), -1, -1)
        for layer in self:
            attend, mlp = layer.children()
            update, attention = attend(tokens, latents)
            latents = latents + update
            latents = latents + mlp(latents)
        looks, among = attention.mean(1).tensor_split([tokens.shape[1]], 2)
        return Resampled(latents, among.mean(1), looks)


class Resampler(nn.Module):
    """IP-Adapter-Plus's: sixteen latents, between two projections."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        width, inputs = weights.shape("proj_in.weight", 2)
        outputs = weights.shape("proj_out.weight", 2)[0]
        self.latents = nn.Parameter(torch.zeros(1, 16, width))
        self.proj_in = nn.Linear(inputs, width)
        self.proj_out = nn.Linear(width, outputs)
        self.norm_out = nn.LayerNorm(outputs)
        self.layers = Layers(weights, width, ("norm1", "norm2"))

    def forward(self, tokens: Tensor) -> Resampled:
        """Resample `tokens`, (batch, tokens, inputs)."""
        found: Resampled = self.layers(self.proj_in(tokens), self.latents)
        return found._replace(outputs=self.norm_out(self.proj_out(found.outputs)))


class Perceiver(nn.Module):
    """OpenFlamingo's: 64 latents as wide as the image's tokens."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        width = weights.shape("latents", 2)[1]
        self.latents = nn.Parameter(torch.zeros(64, width))
        self.layers = Layers(weights, width, ("norm_media", "norm_latents"))
        self.norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor) -> Resampled:
        """Resample `tokens`, (batch, tokens, width)."""
        found: Resampled = self.layers(tokens, self.latents)
        return found._replace(outputs=self.norm(found.outputs))


def load_resampler(path: Path, remedy: str) -> Resampler:
    """The resampler in an adapter's file, sized from its shapes, in float32."""
    expected = "IP-Adapter-Plus's weights in safetensors"
    weights = Weights(path, "image_proj.", expected, remedy)
    resampler: Resampler = weights.load(lambda: Resampler(weights))
    return resampler
