"""UBP's blur prior (Wu et al. 2025): a backbone shown three blurred views of an image."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from data_modules.backbones.base import Backbone, Features, Network

SIZE = 224
KERNELS = (45, 51, 57)
"""The widths in pixels of the low, the medium and the high blur."""
MEDIUM = 1


@cache
def _filters() -> tuple[np.ndarray, np.ndarray]:
    """Each Gaussian as a matrix, (views, 1, size, size), and the sharp image's share."""
    from scipy.ndimage import gaussian_filter1d

    eye = np.eye(SIZE, dtype=np.float32)
    matrices = [
        gaussian_filter1d(eye, 0.15 * (k - 1) + 0.5, 0, mode="mirror", radius=k // 2)
        for k in KERNELS
    ]
    radius = np.hypot(*np.indices(eye.shape, np.float32) - SIZE // 2)
    return np.stack(matrices)[:, None], 0.5 * np.exp(-3 * np.minimum(radius / 157, 1))


def blurred_views(image: Image.Image) -> list[Image.Image]:
    """`a · image + (1 - a) · Gaussian blur` at 224×224, for each of `KERNELS`.

    `a = 0.5 exp(-3 min(1, r / 157))`, with `r` the distance in pixels from the centre.
    """
    matrices, sharp = _filters()
    square = image.resize((SIZE, SIZE), Image.Resampling.BILINEAR)
    planes = np.asarray(square).transpose(2, 0, 1).astype(np.float32, order="C")
    views = sharp * planes + (1 - sharp) * (matrices @ planes @ matrices.mT)
    return [
        Image.fromarray(v) for v in views.round().astype(np.uint8).transpose(0, 2, 3, 1)
    ]


def split_views(tokens: Tensor) -> Tensor:
    """A `Blurred` backbone's tokens, (..., 3 · width), as (..., width, 3)."""
    return tokens.unflatten(-1, (-1, len(KERNELS)))


@dataclass(frozen=True)
class Blurred(Backbone):
    """Tokens three times as wide as `inner`'s, with the medium view's attention.

    The views are interleaved, so that they stay apart when layers lie side by side.
    """

    inner: Backbone

    @property
    def on_a_grid(self) -> bool:
        return self.inner.on_a_grid

    def identity(self) -> dict[str, object]:
        return self.inner.identity() | {"blur": list(KERNELS)}

    def check(self, layer: int, grid: int | None) -> None:
        self.inner.check(layer, grid)

    def load(self, device: torch.device) -> Network:
        network = self.inner.load(device)

        def transform(image: Image.Image) -> Tensor:
            return torch.stack([network.transform(view) for view in blurred_views(image)])

        def one_view(images: Tensor, layers: Sequence[int]) -> list[Features]:
            if network.several:
                return network.several(images, layers)
            return [network.forward(images, layer) for layer in layers]

        def several(inputs: Tensor, layers: Sequence[int]) -> list[Features]:
            return list(map(_join, *(one_view(x, layers) for x in inputs.unbind(1))))

        return Network.in_one_pass(transform, several, network.depth)


def _join(*views: Features) -> Features:
    summaries = [view.summary for view in views if view.summary is not None]
    return Features(
        torch.stack(summaries, 2).flatten(1) if summaries else None,
        torch.stack([view.patches for view in views], 2).flatten(1, 2),
        views[MEDIUM].attention,
    )
