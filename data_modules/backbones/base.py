"""What every backbone provides."""

import logging
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import torch
from PIL import Image
from torch import Tensor

from data_modules.cache import file_digest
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
    """An RGB image to the network's input, (3, height, width)."""
    forward: Callable[[Tensor, int], Features]
    """A batch of inputs and a layer's index, from 0, to that layer's output."""
    depth: int
    """The number of layers."""


class Backbone(ABC):
    """An image network that can be named, and identified, without being loaded."""

    @abstractmethod
    def identity(self) -> dict[str, object]:
        """All that decides the outputs: architecture, weights and resizing."""

    def check(self, layer: int, grid: int | None) -> None:  # noqa: B027
        """Refuse, before any download, settings that mean nothing for this network."""

    @abstractmethod
    def load(self, device: torch.device) -> Network:
        """The network in evaluation mode. Its weights are downloaded if need be."""


def local_weights(place: str) -> list[str]:
    """Digests of the files at `place`, if it is a file or a folder on this machine."""
    path = Path(place)
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return [file_digest(file) for file in files if file.is_file()]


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
