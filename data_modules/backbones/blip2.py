"""BLIP-2's vision tower, a ViT-g/14, without its Q-Former."""

import json
from collections.abc import Sequence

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

        def several(images: Tensor, layers: Sequence[int]) -> list[Features]:
            tokens, outputs = tower.embeddings(images), []
            with recording(blocks[layers[-1]]) as recorder:
                for index, block in enumerate(blocks[: layers[-1] + 1]):
                    tokens = block(tokens)
                    if index in layers:
                        normed = tower.post_layernorm(tokens)
                        patches = normed[:, 1:].mT.unflatten(2, (side, side))
                        outputs.append(Features(normed[:, 0], patches))
            return recorder.features(outputs, prefix=1)

        transform = image_transform(size, is_train=False, resize_mode="squash")
        return Network.in_one_pass(transform, several, len(blocks))
