"""Images' tokens, computed once and kept in the cache as float16."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from data_modules.backbones.base import Backbone, Features
from data_modules.cache import cached
from data_modules.errors import InputError
from data_modules.files import write_rows
from data_modules.images import Images
from data_modules.progress import track


def pool_tokens(features: Features, grid: int | None) -> Tensor:
    """The class token, if any, then the patches in reading order.

    Args:
        features: One layer's output.
        grid: Average the patches down to `grid` × `grid`. None keeps them all, and 0
            keeps one token: the class token, or else the patches' mean.

    Returns:
        (batch, tokens, width).
    """
    summary, patches = features
    if grid == 0:
        return (patches.mean((2, 3)) if summary is None else summary)[:, None]
    if grid is not None:
        if grid > min(patches.shape[2:]):
            raise InputError(
                f"--data.grid is {grid}, but this layer has only {patches.shape[2]}×"
                f"{patches.shape[3]} patches. Lower it, or set it to null for all."
            )
        patches = F.adaptive_avg_pool2d(patches, grid)
    tokens = patches.flatten(2).mT
    return tokens if summary is None else torch.cat([summary[:, None], tokens], 1)


def cached_features(
    backbone: Backbone,
    layer: int,
    grid: int | None,
    images: Images,
    names: Sequence[str],
    content: str,
    device: torch.device,
) -> tuple[np.ndarray, np.ndarray]:
    """The tokens of the images `names`, and their perceptual weights.

    Args:
        backbone: The network.
        layer: The depth, from 1, or from the end if negative.
        grid: As for `pool_tokens`.
        images: The stimuli.
        names: Which of them, in order.
        content: A digest of those images' content, in that order.
        device: Where to run the network.

    Returns:
        The tokens in float16, (images, tokens, width), mapped copy-on-write, and the
        weights in float32, (images, tokens), which sum to 1 for each image.
    """

    def extract() -> Iterator[np.ndarray]:
        network = backbone.load(device)
        if not 1 <= abs(layer) <= network.depth:
            raise InputError(
                f"--data.layer is {layer}, but the backbone's layers are 1 to "
                f"{network.depth}. Choose one of those, or -1 for the last."
            )
        index = layer - 1 if layer > 0 else network.depth + layer
        size = 64 if device.type == "cuda" else 8
        with ThreadPoolExecutor() as pool:

            def decode(start: int) -> Iterator[Tensor]:
                some = names[start : start + size]
                return pool.map(lambda name: network.transform(images.load(name)), some)

            starts, ahead = range(0, len(names), size), decode(0)
            for start in track(starts, len(starts), "Encoding the images"):
                inputs, ahead = torch.stack(list(ahead)), decode(start + size)
                features = network.forward(inputs.to(device), index)
                tokens = pool_tokens(features, grid).half()
                if not tokens.isfinite().all():
                    raise InputError(
                        f"Layer {layer} of the backbone gives values that are not finite "
                        f"in float16, near the image {names[start]}. Choose another."
                    )
                yield tokens.numpy(force=True)

    def build(folder: Path) -> None:
        # Building a network draws random weights. A run must not depend on whether it
        # was the one to fill the cache.
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            write_rows(folder / "tokens.npy", len(names), extract())

    key = {
        "backbone": backbone.identity(),
        "layer": layer,
        "grid": grid,
        "images": content,
    }
    tokens = np.load(cached("features", key, build) / "tokens.npy", mmap_mode="c")
    return tokens, np.full(tokens.shape[:2], 1 / tokens.shape[1], np.float32)
