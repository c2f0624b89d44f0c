"""The one way to make data: random responses and pictures in the plain layout."""

import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from data_modules.files import with_folder, write_text
from data_modules.simulators.base import picture

_DISTINCT = 16


def write_images(folder: Path, count: int, side: int = 32) -> list[str]:
    """JPEGs with as much detail as photographs. Few are encoded, but all files differ."""
    random, contents = np.random.default_rng(0), []
    for seed in range(_DISTINCT):
        smooth = np.asarray(Image.fromarray(picture([seed])).resize((side, side)))
        pixels = (smooth + random.normal(0, 12, smooth.shape)).clip(0, 255).astype("u1")
        Image.fromarray(pixels).save(jpeg := io.BytesIO(), "JPEG", quality=90)
        contents.append(jpeg.getvalue())
    folder.mkdir(parents=True)
    names = [f"{i:05d}.jpg" for i in range(count)]
    for i, name in enumerate(names):
        (folder / name).write_bytes(contents[i % _DISTINCT] + name.encode())
    return names


def _save_array(folder: Path, responses: np.ndarray) -> None:
    np.save(folder / "responses.npy", responses)


class Plain(NamedTuple):
    """A data set's sizes. All subjects see the same images.

    Attributes:
        response: A trial's shape.
        train: The number of training images; `val` and `test` likewise.
        repeats: The trials of each training image.
        tokens: The shape of random image features, if any, which stand in for a backbone.
        side: The images' size in pixels.
    """

    response: tuple[int, ...]
    train: int
    val: int = 8
    test: int = 8
    subjects: int = 1
    repeats: int = 1
    tokens: tuple[int, int] | None = None
    side: int = 32

    @property
    def trials(self) -> int:
        """A subject's number of trials."""
        return self.train * self.repeats + self.val + self.test

    def write(
        self, root: Path, save: Callable[[Path, np.ndarray], None] = _save_array
    ) -> list[str]:
        """Write it, each subject's responses by `save`, and give `fit`'s options for it."""
        random = np.random.default_rng(0)
        sides = ["train"] * self.train + ["val"] * self.val + ["test"] * self.test
        names = write_images(root / "images", len(sides), self.side)
        rows = [f"{name},{side}" for name, side in zip(names, sides, strict=True)]
        rows = rows[: self.train] * (self.repeats - 1) + rows
        for folder in self.folders(root):
            write_text(folder / "trials.csv", "\n".join(["image,split", *rows]))
            save(folder, random.random((len(rows), *self.response), np.float32) - 0.5)
        backbone = "pixels"
        if self.tokens:
            some = random.standard_normal((_DISTINCT, *self.tokens), "f4").astype("f2")
            features = {name: some[i % _DISTINCT] for i, name in enumerate(names)}
            np.savez(with_folder(root / "features.npz"), allow_pickle=False, **features)
            backbone = f"file:{root / 'features.npz'}"
        return [f"--data.root={root}", f"--data.backbone={backbone}"]

    def folders(self, root: Path) -> Iterator[Path]:
        """The subjects' folders."""
        return (root / f"sub-{i + 1:02d}" for i in range(self.subjects))
