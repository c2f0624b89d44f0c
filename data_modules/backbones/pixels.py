"""The image's own pixels as tokens, which need no download."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from data_modules.backbones.base import Backbone, Features, Network

SIZE = 16
GRID = 4


class Pixels(Backbone):
    """A 16×16 thumbnail as the class token, and its 4×4 patches as the others.

    A patch's token is the thumbnail with all other patches blanked. It so keeps its
    place in the image, as a network's token does, when a model pools the tokens.
    """

    def identity(self) -> dict[str, object]:
        return {"library": "pixels", "size": SIZE, "grid": GRID}

    def load(self, device: torch.device) -> Network:
        cell = torch.arange(SIZE, device=device) // (SIZE // GRID)
        inside = torch.arange(GRID, device=device)[:, None] == cell
        masks = (inside[:, None, None, :, None] & inside[:, None, None, :]).float()

        def transform(image: Image.Image) -> Tensor:
            small = np.asarray(image.resize((SIZE, SIZE), Image.Resampling.BICUBIC))
            return torch.from_numpy(small.transpose(2, 0, 1) / np.float32(127.5) - 1)

        def forward(images: Tensor, layer: int) -> Features:
            # Each patch's values lie together in memory, as those of its token will.
            patches = (images[:, None, None] * masks).flatten(3)
            return Features(images.flatten(1), patches.permute(0, 3, 1, 2))

        return Network(transform, forward, depth=1)
