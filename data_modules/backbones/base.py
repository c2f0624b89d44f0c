"""What every backbone provides."""

import logging
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

import torch
from PIL import Image
from torch import Tensor

from data_modules.backbones.layers import Layers, parse_layers
from data_modules.errors import InputError, first_line


class Features(NamedTuple):
    """One layer's output for a batch of images."""

    summary: Tensor | None
    """The class token, (batch, width), if the network has one."""
    patches: Tensor
    """(batch, width, rows, columns)."""
    attention: Tensor | None = None
    """What the class token, if any, and then the patches receive in that layer, averaged
    over heads and queries, (batch, tokens). None if it has no global attention."""


class Network(NamedTuple):
    """A loaded backbone."""

    transform: Callable[[Image.Image], Tensor]
    """An RGB image to the network's input, such as (3, height, width)."""
    forward: Callable[[Tensor, int], Features]
    """A batch of inputs and a layer's index, from 0, to that layer's output."""
    depth: int
    """The number of layers."""
    several: Callable[[Tensor, Sequence[int]], list[Features]] | None = None
    """`forward` for distinct rising indices, in one pass. Only the last has attention."""
    looks: Callable[[Tensor], Tensor] | None = None
    """If the backbone resamples: a batch of inputs to each token's attention on the image's
    patches in the last layer, averaged over heads, (batch, tokens, rows, columns)."""

    @classmethod
    def in_one_pass(
        cls,
        transform: Callable[[Image.Image], Tensor],
        several: Callable[[Tensor, Sequence[int]], list[Features]],
        depth: int,
    ) -> Self:
        """The network whose `forward` is `several` for one layer."""
        return cls(transform, lambda inputs, i: several(inputs, [i])[0], depth, several)


class Backbone(ABC):
    """An image network that can be named, and identified, without being loaded.

    Attributes:
        resamples: Whether its tokens are learnt queries, with no place in the image.
    """

    resamples: ClassVar[bool] = False

    @property
    def on_a_grid(self) -> bool:
        """Whether its tokens are known to be the image's patches, row by row."""
        return not self.resamples

    @abstractmethod
    def identity(self) -> dict[str, object]:
        """All that decides the outputs: architecture, weights and resizing."""

    def stands_in_for(self, recorded: Mapping[str, object]) -> bool:
        """Whether a run that has recorded this of its backbone may use this one."""
        own = self.identity()
        # The record has these two options too.
        keys = (own.keys() | recorded.keys()) - {"layer", "grid"}
        return all(recorded.get(key) == own.get(key) for key in keys)

    def count_layers(self, layer: Layers) -> int:
        """How many layers lie side by side in a token."""
        return len(parse_layers(layer))

    def check(self, layer: int, grid: int | None) -> None:  # noqa: B027
        """Refuse, before any download, settings that mean nothing for this network."""

    def ready(self, names: Sequence[str]) -> Path | None:
        """These images' cache entry, if their features need no network."""
        return None

    @abstractmethod
    def load(self, device: torch.device) -> Network:
        """The network in evaluation mode. Its weights are downloaded if need be."""


@contextmanager
def quiet() -> Iterator[None]:
    """Silence libraries' log records and warnings. A download's progress bar stays."""
    before = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Report whatever a library raises while it fetches or builds a network."""
    try:
        with quiet():
            yield
    except Exception as error:
        found = first_line(error)[:300]
        raise InputError(
            f"The backbone {name} cannot be loaded ({found}). Check the name, and that "
            "its weights can be downloaded from huggingface.co or lie in its cache. "
            "`--data.backbone pixels` needs no download."
        ) from error
