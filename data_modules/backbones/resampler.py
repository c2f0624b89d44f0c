"""IP-Adapter-Plus's resampler, whose modules are named as in the published files."""

from pathlib import Path

import torch
from torch import Tensor, nn

from data_modules.backbones.weights import Weights

_LATENTS = 16
_HEAD_WIDTH = 64
_PREFIX = "image_proj."
_EXPECTED = "IP-Adapter-Plus's weights in safetensors"


class LatentAttention(nn.Module):
    """The latents attend to the image's tokens and to themselves, in that order."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(width)
        self.norm2 = nn.LayerNorm(width)
        self.to_q = nn.Linear(width, heads * _HEAD_WIDTH, bias=False)
        self.to_kv = nn.Linear(width, 2 * heads * _HEAD_WIDTH, bias=False)
        self.to_out = nn.Linear(heads * _HEAD_WIDTH, width, bias=False)

    def forward(self, tokens: Tensor, latents: Tensor) -> tuple[Tensor, Tensor]:
        """The latents' update, and the attention, (batch, heads, 16, tokens + 16)."""
        latents = self.norm2(latents)
        context = self.to_kv(torch.cat([self.norm1(tokens), latents], 1))
        query, key, value = (
            part.unflatten(2, (-1, _HEAD_WIDTH)).transpose(1, 2)
            for part in (self.to_q(latents), *context.chunk(2, 2))
        )
        attention = (query @ key.mT / _HEAD_WIDTH**0.5).softmax(-1)
        return self.to_out((attention @ value).transpose(1, 2).flatten(2)), attention


class Resampler(nn.Module):
    """Sixteen learnt latents that gather an image's tokens, layer by layer."""

    def __init__(
        self, inputs: int, width: int, outputs: int, heads: int, depth: int
    ) -> None:
        super().__init__()
        self.latents = nn.Parameter(torch.zeros(1, _LATENTS, width))
        self.proj_in = nn.Linear(inputs, width)
        self.proj_out = nn.Linear(width, outputs)
        self.norm_out = nn.LayerNorm(outputs)
        self.layers = nn.ModuleList()
        for _ in range(depth):
            mlp = nn.Sequential(
                nn.LayerNorm(width),
                nn.Linear(width, 4 * width, bias=False),
                nn.GELU(),
                nn.Linear(4 * width, width, bias=False),
            )
            self.layers.append(nn.ModuleList([LatentAttention(width, heads), mlp]))

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Resample `tokens`, (batch, tokens, inputs).

        Returns:
            The outputs, (batch, 16, outputs), and the attention that each latent receives
            in the last layer, averaged over heads and queries, (batch, 16).
        """
        tokens = self.proj_in(tokens)
        latents = self.latents.expand(len(tokens), -1, -1)
        for layer in self.layers:
            attend, mlp = layer.children()
            update, attention = attend(tokens, latents)
            latents = latents + update
            latents = latents + mlp(latents)
        received = attention[..., -_LATENTS:].mean((1, 2))
        return self.norm_out(self.proj_out(latents)), received


def load_resampler(path: Path, remedy: str) -> Resampler:
    """The resampler in an adapter's file, sized from its shapes, in float32."""
    weights = Weights(path, _PREFIX, _EXPECTED, remedy)
    width, inputs = weights.shape("proj_in.weight", 2)
    outputs = weights.shape("proj_out.weight", 2)[0]
    heads = max(weights.shape("layers.0.0.to_q.weight", 2)[0] // _HEAD_WIDTH, 1)
    depth = weights.count("layers")
    resampler: Resampler = weights.load(
        lambda: Resampler(inputs, width, outputs, heads, depth)
    )
    return resampler
