"""The SigLIP tower with which Janus-Pro understands images, before its aligner."""

import math
from functools import partial

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from data_modules.backbones.base import Network
from data_modules.backbones.from_timm import timm_network
from data_modules.backbones.published import Published
from data_modules.backbones.weights import Weights

_PREFIX = "vision_model.vision_tower."
_EXPECTED = "Janus-Pro's weights in PyTorch's format"
_HEAD_WIDTH = 64
_SHORTEST_SIDE = 14
_GREY = (127, 127, 127)


class JanusPro(Published):
    """24×24 patches and no class token. The final norm is applied to any layer."""

    library = "janus-pro"
    repository = "deepseek-ai/Janus-Pro-1B"
    # Its config.json only names the tower, so the sizes are taken from the tensors.
    files = ("pytorch_model.bin",)

    def load(self, device: torch.device) -> Network:
        from timm.models.vision_transformer import VisionTransformer

        (file,) = map(self.find, self.files)
        # Janus-Pro keeps SigLIP's pooling head, but never runs it.
        weights = Weights(file, _PREFIX, _EXPECTED, self.remedy, unused=("attn_pool.",))
        width, _, patch, _ = weights.shape("patch_embed.proj.weight", 4)
        size = patch * math.isqrt(weights.shape("pos_embed", 3)[1])
        tower = weights.load(
            lambda: VisionTransformer(
                img_size=size,
                patch_size=patch,
                embed_dim=width,
                depth=max(weights.count("blocks"), 1),
                num_heads=max(width // _HEAD_WIDTH, 1),
                class_token=False,
                global_pool="",
                num_classes=0,
            )
        )
        return timm_network(tower.to(device), partial(_letterbox, size=size))


def _letterbox(image: Image.Image, size: int) -> Tensor:
    """The whole image in the middle of a grey square, with values from -1 to 1."""
    # Janus-Pro rounds the short side down, where transformers' port takes the nearest.
    width, height = (
        max(int(side / max(image.size) * size), _SHORTEST_SIDE) for side in image.size
    )
    square = Image.new("RGB", (size, size), _GREY)
    corner = ((size - width) // 2, (size - height) // 2)
    square.paste(image.resize((width, height), Image.Resampling.BICUBIC), corner)
    return torch.from_numpy(np.array(square)).permute(2, 0, 1) / 127.5 - 1
