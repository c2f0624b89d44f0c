"""What the simulators share: pictures, receptive fields and the folder's mark."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from data_modules.errors import InputError
from data_modules.files import atomic, write_json
from data_modules.readers.base import SIMULATED

SIZE = 32


def picture(seed: Sequence[int]) -> np.ndarray:
    """Smooth patches of colour, (SIZE, SIZE, 3) in 8 bits."""
    coarse = np.random.default_rng(seed).integers(0, 256, (4, 4, 3), np.uint8)
    return np.asarray(
        Image.fromarray(coarse).resize((SIZE, SIZE), Image.Resampling.BICUBIC)
    )


def receptive_fields(random: np.random.Generator, count: int) -> np.ndarray:
    """Gaussian fields with a colour preference, (count, pixels).

    A picture scaled to [-1, 1] drives each with a deviation of roughly 1.
    """
    centres = random.uniform(0, SIZE, (2, count, 1))
    spread = random.uniform(2, 5, (count, 1))
    rows, columns = np.exp(-(((np.arange(SIZE) - centres) / spread) ** 2) / 2)
    colour = random.normal(size=(count, 3))
    fields = np.einsum("vy,vx,vc->vyxc", rows, columns, colour).reshape(count, -1)
    return 4 * fields / np.abs(fields).sum(1, keepdims=True)


@contextmanager
def new_data_set(root: Path, settings: Any) -> Iterator[Path]:
    """A draft folder that becomes `root`, marked as simulated with these settings."""
    if root.exists() and (root.is_file() or any(root.iterdir())):
        raise InputError(f"{root} already holds files. Name a new or empty folder.")
    with atomic(root.resolve()) as draft:
        draft.mkdir()
        yield draft
        # A folder of subjects may itself be given as the data's folder.
        for folder in {draft, *(path.parent for path in draft.glob("*/sub-*"))}:
            write_json(folder / SIMULATED, {"simulated": True} | asdict(settings))
