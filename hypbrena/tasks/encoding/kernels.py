"""Kernels over images, each a belief about which layers and places drive a unit.

A belief is a covariance between the tokens of each layer, (layers, tokens, tokens). Its
kernel is `Σ belief[l, t, u] · x[l, t] · y[l, u]` over the centred tokens of two images.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

SMOOTHNESS = 0.2
"""The distance over which a unit's weights change, as a share of the image's side."""

_CHUNK = 2**25
"""The number of feature values that are on the device at once."""


class Stimuli:
    """Some images' centred tokens, read from the cache a few columns at a time.

    Args:
        features: All images' tokens, (images, tokens, layers × width).
        images: Which of them.
        layers: The number of layers in a token.
        device: Where to compute.
    """

    def __init__(
        self, features: Tensor, images: Tensor, layers: int, device: torch.device
    ) -> None:
        self.features, self.images, self.device = features, images, device
        _, self.tokens, columns = features.shape
        self.layers, width = layers, columns // layers
        step = max(1, _CHUNK // (len(images) * self.tokens))
        self._parts = [
            (layer, slice(start, min(start + step, (layer + 1) * width)))
            for layer in range(layers)
            for start in range(layer * width, (layer + 1) * width, step)
        ]
        self.centre = torch.empty(self.tokens, columns, device=device)
        self._moments = torch.zeros(layers, self.tokens, self.tokens, dtype=torch.float64)
        for layer, part in self._parts:
            x = self._read(part)
            self.centre[:, part] = x.mean(0)
            x -= self.centre[:, part]
            self._moments[layer] += (x @ x.mT).mean(0).cpu()

    def _read(self, part: slice) -> Tensor:
        # NumPy copies whole runs of columns, several times faster than PyTorch does.
        rows = self.features.numpy()[self.images.numpy(), :, part]
        return torch.from_numpy(rows).to(self.device).float()

    def unit(self, belief: Tensor) -> Tensor:
        """`belief`, scaled so that its kernel's diagonal is 1 on average, or else zero."""
        variance = (belief * self._moments).sum()
        # Tokens that are the same in all images are left with rounding alone.
        return belief / variance if variance > 1e-12 else 0 * belief

    def _centred(self, part: slice) -> Tensor:
        return self._read(part).sub_(self.centre[:, part])

    def _roots(self, belief: Tensor) -> list[Tensor]:
        """A root of each layer's belief, (its rank, tokens)."""
        return [
            (vectors * values.sqrt())[:, values > 1e-9 * values.max()].T.to(self.centre)
            for values, vectors in zip(*torch.linalg.eigh(belief), strict=True)
        ]

    def kernel(self, belief: Tensor) -> Tensor:
        """(images, images)."""
        total = self.centre.new_zeros(len(self.images), len(self.images))
        roots = self._roots(belief)
        for layer, part in self._parts:
            if len(roots[layer]):
                rows = (roots[layer] @ self._centred(part)).flatten(1)
                total.addmm_(rows, rows.T)
        return total

    def weights(self, beliefs: Sequence[Tensor], duals: Sequence[Tensor]) -> Tensor:
        """The map of centred tokens that equals `Σ kernel(belief) @ dual`.

        Each dual is (images, outputs), and the map (tokens, layers × width, outputs).
        """
        weights = self.centre.new_zeros(*self.centre.shape, duals[0].shape[1])
        all_roots = list(map(self._roots, beliefs))
        for layer, part in self._parts:
            x = self._centred(part)
            for roots, dual in zip(all_roots, duals, strict=True):
                if len(root := roots[layer]):
                    mixed = ((root @ x).flatten(1).T @ dual).unflatten(0, (len(root), -1))
                    weights[:, part] += torch.tensordot(root.T, mixed, 1)
        return weights


def _places(tokens: int) -> Tensor:
    """Each patch's row and column. Tokens that form no square have none."""
    side = math.isqrt(tokens) if tokens - math.isqrt(tokens) ** 2 <= 1 else 0
    return torch.cartesian_prod(*2 * [torch.arange(side, dtype=torch.float64)]).view(-1, 2)


def _scales(tokens: int) -> list[Tensor]:
    """Beliefs within a layer: the class token; all patches alike, smoothly, or apart."""
    places = _places(tokens)
    if len(places) < 4:
        return [torch.eye(tokens, dtype=torch.float64)]
    first, spread = tokens - len(places), SMOOTHNESS * math.sqrt(len(places))
    near = (-torch.cdist(places, places).square() / (2 * spread**2)).exp()
    patches = torch.ones_like(near), near, torch.eye(len(near)).to(near)
    beliefs = [torch.block_diag(near.new_zeros(first, first), each) for each in patches]
    return beliefs + first * [torch.block_diag(near.new_ones(1, 1), 0 * near)]


def layer_beliefs(stimuli: Stimuli) -> list[Tensor]:
    """One belief for each layer, in which all scales have an equal part."""
    scales = _scales(stimuli.tokens)
    return [
        torch.stack([stimuli.unit(only[:, None, None] * scale) for scale in scales]).mean(0)
        for only in torch.eye(stimuli.layers, dtype=torch.float64)
    ]


def field_beliefs(stimuli: Stimuli, whole: Tensor, fields: int) -> list[Tensor]:
    """`whole` within each of `fields` × `fields` overlapping windows on the image."""
    places = _places(stimuli.tokens)
    if len(places) < 4 or fields < 2:
        return []
    centres = (places + 0.5) / math.sqrt(len(places))
    windows = (_places(fields**2) + 1) / (fields + 1)
    inside = torch.cdist(windows, centres, p=math.inf) <= 1 / (fields + 1) + 1e-9
    masks = F.pad(inside, (stimuli.tokens - len(places), 0))
    return [stimuli.unit(whole * mask * mask[:, None]) for mask in masks]
