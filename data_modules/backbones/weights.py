"""One part of a published model, read from its file and loaded strictly."""

import pickle
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor

from data_modules.backbones.base import quiet
from data_modules.errors import InputError, listed, reading


class Weights:
    """The tensors under one prefix of a file, in float32. The others are never read.

    Args:
        path: Safetensors, or else what `torch.save` writes. No code in it is run.
        prefix: What the wanted keys begin with. It is taken off.
        expected: What the file should be, for messages.
        remedy: What to do if it is not.
        unused: The beginnings, after `prefix`, of keys to pass over.
    """

    def __init__(
        self,
        path: Path,
        prefix: str,
        expected: str,
        remedy: str,
        unused: tuple[str, ...] = (),
    ) -> None:
        self.path, self.prefix, self.expected, self.remedy = path, prefix, expected, remedy

        def part(keys: list[str], get: Callable[[str], Tensor]) -> dict[str, Tensor]:
            names = [key.removeprefix(prefix) for key in keys if key.startswith(prefix)]
            return {n: get(prefix + n).float() for n in names if not n.startswith(unused)}

        with quiet(), reading(path, expected, remedy):
            if path.suffix == ".safetensors":
                with safe_open(path, "pt") as file:
                    self.state = part(file.keys(), file.get_tensor)
            else:
                mapped = self._map()
                self.state = part(list(mapped), mapped.__getitem__)

    def _map(self) -> Any:
        if not zipfile.is_zipfile(self.path):
            raise ValueError("it is cut short, or is not a zip archive")
        try:
            return torch.load(self.path, "cpu", weights_only=True, mmap=True)
        except pickle.UnpicklingError as error:
            raise self.refusal("holds more than tensors, and could run code") from error

    def refusal(self, found: str) -> InputError:
        """The error for a file of which `found` is true."""
        return InputError(f"{self.path} {found}. Expected {self.expected}. {self.remedy}")

    def shape(self, key: str, axes: int) -> torch.Size:
        """The shape of a tensor by which the network is sized."""
        if key not in self.state:
            raise self.refusal(f"lacks {self.prefix}{key}")
        shape = self.state[key].shape
        if len(shape) != axes or 0 in shape:
            raise self.refusal(
                f"has the misshapen {self.prefix}{key} ({tuple(shape)} in place of "
                f"{axes} axes, none empty)"
            )
        return shape

    def count(self, layers: str) -> int:
        """How many entries the list of modules called `layers` has."""
        return len({k.split(".")[1] for k in self.state if k.startswith(f"{layers}.")})

    def load(self, build: Callable[[], Any]) -> Any:
        """The module that `build` makes, with exactly these tensors, in evaluation mode."""
        with quiet(), reading(self.path, self.expected, self.remedy), torch.device("meta"):
            module = build()
        state = self.state
        shapes = {key: tuple(value.shape) for key, value in module.state_dict().items()}
        faults = {
            "lacks": [key for key in shapes if key not in state],
            "has the unknown": [key for key in state if key not in shapes],
            "has the misshapen": [
                f"{key} ({tuple(state[key].shape)} in place of {shape})"
                for key, shape in shapes.items()
                if key in state and state[key].shape != shape
            ],
        }
        for fault, keys in faults.items():
            if keys:
                raise self.refusal(f"{fault} {listed((self.prefix + k for k in keys), 3)}")
        module.load_state_dict(state, assign=True)
        return module.eval()
