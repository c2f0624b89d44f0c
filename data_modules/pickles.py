"""The one loader for pickled files. It builds arrays and plain values, and nothing else."""

import codecs
import io
import pickle
import zipfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy._core import multiarray, numeric

from data_modules.digests import file_digest
from data_modules.errors import InputError, reading

_ALLOWED: dict[str, object] = {
    "numpy.ndarray": np.ndarray,
    "numpy.dtype": np.dtype,
    "numpy._core.multiarray._reconstruct": multiarray._reconstruct,
    "numpy._core.multiarray.scalar": multiarray.scalar,
    "numpy._core.numeric._frombuffer": numeric._frombuffer,  # type: ignore[attr-defined]
    # Protocol 2 writes bytes as text. `codecs.encode` itself could import any codec.
    "_codecs.encode": lambda text, _: codecs.latin_1_encode(text)[0],
}


class _Restricted(pickle.Unpickler):
    def __init__(self, file: Any, path: Path) -> None:
        super().__init__(file)
        self.path = path

    def find_class(self, module: str, name: str) -> Any:
        full = f"{module}.{name}".replace("numpy.core.", "numpy._core.")
        if full not in _ALLOWED:
            raise InputError(
                f"{self.path} names {module}.{name}, and loading it would run that code. "
                "Expected only NumPy arrays and plain values. Use the file as it was "
                "published."
            )
        return _ALLOWED[full]


class _Piecewise(io.BufferedReader):
    """A zip file's member, which by itself would hold a large array twice."""

    def readinto(self, buffer: Any) -> int:
        view, read = memoryview(buffer), super().readinto
        return sum(read(view[at : at + 2**20]) for at in range(0, len(view), 2**20))


def load_dict(path: Path, keys: tuple[str, ...]) -> dict[str, Any]:
    """A dict with these keys, from `numpy.save`, `pickle.dump` or `torch.save`."""
    expected = f"a pickled dict with {', '.join(keys)}"
    remedy = "If the file is cut short, download it again."
    with reading(path, expected, remedy), path.open("rb") as file:
        start = file.peek(6)
        if start.startswith(b"PK"):
            with zipfile.ZipFile(file) as archive:
                (member,) = (n for n in archive.namelist() if n.endswith("/data.pkl"))
                stream: Any = archive.open(member)
                content = _Restricted(_Piecewise(stream), path).load()
        elif start.startswith(b"\x93NUMPY"):
            np.lib.format.read_magic(file)
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
            if not dtype.hasobject:
                raise ValueError(f"it is a plain array of shape {shape}")
            content = _Restricted(file, path).load().item()
        else:
            content = _Restricted(file, path).load()
        if absent := [key for key in keys if key not in content]:
            raise ValueError(f"it has no {', '.join(absent)}")
    return content


class Pickled:
    """A file for `load_dict`, with the digest that tells whether it needs loading.

    A large file that the cache has not seen is loaded while it is digested.
    """

    def __init__(self, path: Path, keys: tuple[str, ...]) -> None:
        self.path, self._load = path, partial(load_dict, path, keys)
        self._early: list[dict[str, Any]] = []
        self.digest = file_digest(path, lambda: self._early.append(self._load()))

    def load(self) -> dict[str, Any]:
        """The content, which is not kept here."""
        return self._early.pop() if self._early else self._load()
