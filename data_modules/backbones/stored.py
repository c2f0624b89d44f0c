"""A user's own image features, from a file with an array for each image's name."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open

from data_modules.backbones.base import Backbone, Network
from data_modules.backbones.layers import Layers
from data_modules.cache import cached, digest
from data_modules.digests import file_digest
from data_modules.errors import InputError, listed, reading
from data_modules.files import write_rows
from data_modules.names import FOLDERS, Spellings
from data_modules.progress import track

_EXPECTED = (
    "an .npz or .safetensors file that holds, under each image's name, an array of "
    "numbers, (features,) or (tokens, features)"
)
_REMEDY = 'Write it like numpy.savez("features.npz", **{"cat.png": array, ...}).'
_LARGEST, _SMALLEST = 65_504, 2**-14
"""The range in which float16 has its full precision."""


@dataclass(frozen=True)
class StoredFeatures(Backbone):
    """Tokens that are used as the file has them, with equal perceptual weights."""

    path: Path
    on_a_grid = False

    @cached_property
    def _content(self) -> str:
        with reading(self.path, _EXPECTED, _REMEDY):
            return file_digest(self.path)

    def identity(self) -> dict[str, object]:
        return {"file": self._content}

    def stands_in_for(self, recorded: Mapping[str, object]) -> bool:
        # Other images' features are in another file.
        return "file" in recorded

    def count_layers(self, layer: Layers) -> int:
        return 1

    def check(self, layer: int | Sequence[int], grid: int | None) -> None:
        if layer != -1:
            raise InputError(
                f"--data.layer is {layer}, but {self.path} has no layers. Set it to -1."
            )

    def load(self, device: torch.device) -> Network:
        raise InputError(
            f"{self.path} holds features, not a network that could encode other images. "
            "Give a file with those images' features."
        )

    def ready(self, names: Sequence[str]) -> Path:
        def build(folder: Path) -> None:
            write_rows(folder / "tokens.npy", len(names), self._rows(names))
            shape = np.load(folder / "tokens.npy", mmap_mode="r").shape[:2]
            np.save(folder / "weights.npy", np.full(shape, 1 / shape[1], np.float32))

        return cached("features", self.identity() | {"names": digest(list(names))}, build)

    @contextmanager
    def _open(self) -> Iterator[tuple[list[str], Callable[[str], np.ndarray]]]:
        """The file's keys, and a function that reads one array."""
        with reading(self.path, _EXPECTED, _REMEDY):
            if self.path.suffix.casefold() == ".safetensors":
                # NumPy has no bfloat16.
                with safe_open(self.path, "pt") as tensors:
                    yield tensors.keys(), lambda k: tensors.get_tensor(k).double().numpy()
            else:
                with (
                    self.path.open("rb") as file,
                    np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays,
                ):
                    yield arrays.files, arrays.__getitem__

    def _rows(self, names: Sequence[str]) -> Iterator[np.ndarray]:
        """Each image's tokens in float16, (1, tokens, features)."""
        with self._open() as (stored, read):
            keys, shape = self._keys(stored, names), None
            for key in track(keys, len(keys), "Reading the features"):
                array = read(key)
                shape = shape or array.shape
                if fault := _fault(array):
                    raise InputError(f"{self.path}: '{key}' {fault}")
                if array.shape != shape:
                    raise InputError(
                        f"{self.path}: '{key}' has the shape {array.shape}, but "
                        f"'{keys[0]}' has {shape}. Give all images the same shape."
                    )
                yield np.atleast_2d(array).astype(np.float16)[None]

    def _keys(self, stored: list[str], names: Sequence[str]) -> list[str]:
        """The key of each image, which may start with `images/` or `stimuli/`."""
        spellings = Spellings(stored, self.path)
        forms = ([name, *(f"{folder}/{name}" for folder in FOLDERS)] for name in names)
        keys = [next(filter(None, map(spellings.find, own)), None) for own in forms]
        if absent := [name for name, key in zip(names, keys, strict=True) if not key]:
            raise InputError(
                f"{self.path} has no features for {listed(absent)}. Its keys are "
                f"{listed(stored, 3)}. Expected {_EXPECTED}; a file's name includes its "
                f"extension. {_REMEDY}"
            )
        return list(map(str, keys))


def _fault(array: np.ndarray) -> str | None:
    if array.ndim not in (1, 2) or array.dtype.kind not in "iufb" or not array.size:
        return f"holds {array.dtype} of shape {array.shape}. Expected {_EXPECTED}."
    largest = max(float(array.max()), -float(array.min()))
    if not np.isfinite(largest):
        return "has values that are NaN or infinite. Compute its features again."
    if largest > _LARGEST or 0 < largest < _SMALLEST:
        return (
            f"has values up to {largest:.3g} in size, but features are kept in float16, "
            f"which holds {_SMALLEST:.1g} to {_LARGEST:,}. Scale them all alike."
        )
    return None
