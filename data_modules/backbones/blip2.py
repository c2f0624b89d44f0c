"""BLIP-2's vision tower, a ViT-g/14, without its Q-Former."""

import json

import torch
from torch import Tensor

from data_modules.backbones.attention import recording
from data_modules.backbones.base import Features, Network, quiet
from data_modules.backbones.published import Published
from data_modules.backbones.weights import Weights
from data_modules.errors import reading


class Blip2(Published):
    """The class token and 16×16 patches. The final norm is applied to any layer."""

    library = "blip2"
    repository = "Salesforce/blip2-itm-vit-g"
    files = ("config.json", "model.safetensors")

    def load(self, device: torch.device) -> Network:
        from open_clip import image_transform
        from transformers import Blip2VisionConfig, Blip2VisionModel

        config, file = map(self.find, self.files)
        expected = "BLIP-2's settings, with a vision_config"
        with quiet(), reading(config, expected, self.remedy):
            settings = Blip2VisionConfig(**json.loads(config.read_bytes())["vision_config"])
        expected = f"BLIP-2's weights in safetensors, as {config.name} describes them"
        weights = Weights(file, "vision_model.", expected, self.remedy)
        tower = weights.load(lambda: Blip2VisionModel(settings)).to(device)
        blocks, size = tower.encoder.layers, tower.embeddings.image_size
        side = size // tower.embeddings.patch_size

        def forward(images: Tensor, layer: int) -> Features:
            tokens = tower.embeddings(images)
            with recording(blocks[layer]) as recorder:
                for block in blocks[: layer + 1]:
                    tokens = block(tokens)
            tokens = tower.post_layernorm(tokens)
            patches = tokens[:, 1:].mT.unflatten(2, (side, side))
            return recorder.features(tokens[:, 0], patches, prefix=1)

        transform = image_transform(size, is_train=False, resize_mode="squash")
        return Network(transform, forward, len(blocks))
