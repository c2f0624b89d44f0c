"""Images' tokens and perceptual weights, computed once and kept in the cache."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from data_modules.backbones.base import Backbone
from data_modules.backbones.extraction import Row, extract
from data_modules.backbones.layers import Layers, parse_layers
from data_modules.cache import cached, entries
from data_modules.errors import InputError
from data_modules.files import write_rows
from data_modules.images import Images
from data_modules.streaming import mapped

_IDENTITIES = "identities.txt"
"""The digest of each row's image. An entry without it serves only its own set of images."""


def cached_features(
    backbone: Backbone,
    layer: Layers,
    grid: int | None,
    images: Images,
    names: Sequence[str],
    content: str,
    device: torch.device,
    kept: Sequence[int] | None = None,
) -> tuple[Tensor, Tensor]:
    """The tokens of the images `names`, and their perceptual weights.

    An image that the cache has with these settings, in any set, is not encoded again.

    Args:
        backbone: The network.
        layer: The depth, or several, whose outputs then lie side by side in a token.
        grid: As for `pool_tokens`.
        images: The stimuli.
        names: Which of them, in order.
        content: A digest of those images' content, in that order.
        device: Where to run the network.
        kept: The tokens to keep. None keeps them all.

    Returns:
        The tokens in float16, (images, tokens, width), memory-mapped, and the
        weights in float32, (images, tokens), which sum to 1 for each image.
    """
    for each in parse_layers(layer):
        # A share suits any depth, as the last layer does.
        backbone.check(each if isinstance(each, int) else -1, grid)
    settings = {"backbone": backbone.identity(), "layer": layer, "grid": grid}

    def build(folder: Path) -> None:
        identities = images.identities(names)
        known = _known(settings, set(identities))
        new = [n for n, its in zip(names, identities, strict=True) if its not in known]
        weights = []

        def rows(extracted: Iterator[Row]) -> Iterator[np.ndarray]:
            for identity in identities:
                tokens, received = known.get(identity) or next(extracted)
                weights.append(received[None])
                yield tokens[None]

        # Building a network draws random weights. A run must not depend on whether it
        # was the one to fill the cache.
        with (
            torch.no_grad(),
            torch.random.fork_rng(devices=[]),
            closing(extract(backbone, layer, grid, images, new, device)) as extracted,
        ):
            write_rows(folder / "tokens.npy", len(names), rows(extracted))
        write_rows(folder / "weights.npy", len(names), weights)
        (folder / _IDENTITIES).write_text("\n".join(identities))

    entry = backbone.ready(names) or cached(
        "features", settings | {"images": content}, build
    )
    return _load(entry if kept is None else _subset(entry, sorted(set(kept))))


def _known(settings: Mapping[str, object], wanted: set[str]) -> dict[str, Row]:
    """The rows that other entries with these settings have for the `wanted` images."""
    known: dict[str, Row] = {}
    for entry in entries("features", settings):
        if (entry / _IDENTITIES).exists():
            tokens, weights = (part.numpy() for part in _load(entry))
            held = enumerate((entry / _IDENTITIES).read_text().split())
            known |= {its: (tokens[i], weights[i]) for i, its in held if its in wanted}
    return known


def _load(entry: Path) -> tuple[Tensor, Tensor]:
    return mapped(entry / "tokens.npy"), torch.from_numpy(np.load(entry / "weights.npy"))


def _subset(entry: Path, kept: list[int]) -> Path:
    """An entry with only the tokens `kept`, on the disk as it too may exceed memory."""
    tokens, weights = _load(entry)
    if not kept or not set(kept) <= set(range(tokens.shape[1])):
        raise InputError(
            f"--data.tokens is {kept}, but the backbone gives {tokens.shape[1]} tokens. "
            f"Choose from 0 to {tokens.shape[1] - 1}."
        )

    def build(folder: Path) -> None:
        chunks = (chunk[:, kept].numpy() for chunk in tokens.split(64))
        write_rows(folder / "tokens.npy", len(tokens), chunks)
        np.save(folder / "weights.npy", F.normalize(weights[:, kept], p=1).numpy())

    return cached("features", {"of": entry.name, "tokens": kept}, build)
