"""Running a backbone over images, and pooling its layers into tokens."""

import math
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from data_modules.backbones.base import Backbone, Features, Network
from data_modules.backbones.layers import Layers, layer_indices, parse_layers
from data_modules.errors import InputError, listed
from data_modules.images import Images
from data_modules.products import fast_products
from data_modules.progress import track
from data_modules.threads import cores

Row = tuple[np.ndarray, np.ndarray]
"""One image's tokens and their perceptual weights."""

_SMALL = 2**12
"""The values in an input for which a batch's overhead outweighs its arithmetic."""


def pool_tokens(features: Features, grid: int | None) -> Tensor:
    """The class token, if any, then the patches in reading order.

    Args:
        features: One layer's output.
        grid: Average the patches down to `grid` × `grid`. None keeps them all, and 0
            keeps one token: the class token, or else the patches' mean.

    Returns:
        (batch, tokens, width).
    """
    summary, patches, _ = features
    if grid == 0:
        return (patches.mean((2, 3)) if summary is None else summary)[:, None]
    if grid is not None and patches.shape[2:] != (grid, grid):
        if grid > min(patches.shape[2:]):
            raise InputError(
                f"--data.grid is {grid}, but this layer has only {patches.shape[2]}×"
                f"{patches.shape[3]} patches. Lower it, or set it to null for all."
            )
        patches = F.adaptive_avg_pool2d(patches, grid)
    tokens = patches.flatten(2).mT
    return tokens if summary is None else torch.cat([summary[:, None], tokens], 1)


def pool_weights(features: Features, grid: int | None) -> Tensor:
    """The perceptual weights of the tokens that `pool_tokens` gives.

    A cell has the attention of all its patches. Where the grid does not divide the
    patches evenly, cells overlap, and a patch's attention is split equally among them.
    With no attention, the weights are equal.

    Returns:
        (batch, tokens), summing to 1 for each image.
    """
    summary, patches, weights = features
    batch, _, rows, columns = patches.shape
    first = int(summary is not None)
    if grid == 0:
        weights = patches.new_ones(batch, 1)
    elif weights is None:
        weights = patches.new_ones(batch, first + (grid**2 if grid else rows * columns))
    elif grid is not None:

        def shares(count: int) -> Tensor:
            inside = F.adaptive_avg_pool1d(torch.eye(count).to(patches), grid) > 0
            return inside / inside.sum(1, keepdim=True)

        places = weights[:, first:].unflatten(1, (rows, columns))
        cells = shares(rows).T @ places @ shares(columns)
        weights = torch.cat([weights[:, :first], cells.flatten(1)], 1)
    return weights / weights.sum(1, keepdim=True)


def _encode(
    network: Network, inputs: Tensor, indices: list[int], grid: int | None
) -> tuple[Tensor, Tensor]:
    """The layers' tokens side by side, and the deepest layer's perceptual weights.

    Narrower layers are padded with zeros, so that all take an equal part of a token.
    """
    distinct = sorted(set(indices))
    if network.several:
        outputs = network.several(inputs, distinct)
    else:
        outputs = [network.forward(inputs, index) for index in distinct]
    pooled = [pool_tokens(outputs[distinct.index(index)], grid) for index in indices]
    if len({tokens.shape[1] for tokens in pooled}) > 1:
        raise InputError(
            f"The layers of --data.layer have {listed(str(t.shape[1]) for t in pooled)} "
            "tokens, so they cannot lie side by side. Set --data.grid to pool them alike."
        )
    width = max(tokens.shape[2] for tokens in pooled)
    joined = inputs.new_zeros(*pooled[0].shape[:2], len(pooled), width, dtype=torch.half)
    for i, tokens in enumerate(pooled):
        joined[:, :, i, : tokens.shape[2]] = tokens
    return joined.flatten(2), pool_weights(outputs[-1], grid).float()


def extract(
    backbone: Backbone,
    layer: Layers,
    grid: int | None,
    images: Images,
    names: Sequence[str],
    device: torch.device,
) -> Generator[Row, None, None]:
    """Each image's tokens and perceptual weights. Nothing is loaded before the first."""
    network = backbone.load(device)
    indices = layer_indices(parse_layers(layer), network.depth)

    def inputs(some: Sequence[str]) -> list[Tensor]:
        return [network.transform(images.load(name)) for name in some]

    # Small inputs go in larger batches, and a thread decodes its share in one go.
    size = (
        256 if inputs(names[:1])[0].numel() < _SMALL else 64 if device.type == "cuda" else 8
    )
    threads = min(32, cores() + 2)
    with ThreadPoolExecutor(threads) as pool:

        def decode(start: int) -> Iterator[list[Tensor]]:
            some, share = names[start : start + size], math.ceil(size / threads)
            return pool.map(inputs, [some[i : i + share] for i in range(0, size, share)])

        starts, ahead = range(0, len(names), size), decode(0)
        for start in track(starts, len(starts), "Encoding the images"):
            batch, ahead = torch.stack([*chain(*ahead)]), decode(start + size)
            with fast_products(device):
                tokens, weights = _encode(network, batch.to(device), indices, grid)
            if not torch.stack(tokens.aminmax()).isfinite().all():
                name = names[
                    start + int(tokens.isfinite().flatten(1).all(1).byte().argmin())
                ]
                raise InputError(
                    f"Layer {layer} of the backbone gives values that are not finite "
                    f"in float16, for the image {name}. Choose another."
                )
            yield from zip(tokens.numpy(force=True), weights.numpy(force=True), strict=True)
