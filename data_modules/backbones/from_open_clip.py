"""The image tower of any open_clip model."""

from dataclasses import dataclass

import torch
from torch import Tensor

from data_modules.backbones.attention import recording
from data_modules.backbones.base import Backbone, Features, Network, loading, local_weights
from data_modules.backbones.from_timm import timm_network

_RESNET_STAGES = 5


@dataclass(frozen=True)
class OpenClip(Backbone):
    """An open_clip image tower, before its projection.

    Attributes:
        name: `ARCH/TAG`, where the tag names pretrained weights or is a file's path.
    """

    name: str

    def identity(self) -> dict[str, object]:
        architecture, tag = self.name.split("/", 1)
        weights = local_weights(tag) or tag
        return {"library": "open_clip", "model": architecture, "weights": weights}

    def load(self, device: torch.device) -> Network:
        import open_clip

        architecture, tag = self.name.split("/", 1)
        with loading(f"open_clip:{self.name}"):
            # Left alone, open_clip runs OpenAI's weights with the wrong activation.
            published = open_clip.get_pretrained_cfg(architecture, tag)
            model, _, transform = open_clip.create_model_and_transforms(
                architecture,
                tag,
                force_quick_gelu=published.get("quick_gelu", False),
                require_pretrained=True,
            )
        tower = model.visual.eval().to(device)
        if hasattr(tower, "trunk"):
            return timm_network(tower.trunk, transform)
        blocks = tower.transformer.resblocks if hasattr(tower, "transformer") else None

        def forward(images: Tensor, layer: int) -> Features:
            with recording(blocks[layer] if blocks else None) as recorder:
                output = tower.forward_intermediates(
                    images,
                    indices=[layer],
                    stop_early=True,
                    normalize_intermediates=True,
                    intermediates_only=True,
                    output_extra_tokens=True,
                )
            prefix = output.get("image_intermediates_prefix")
            summary = prefix[0][:, 0] if prefix else None
            return recorder.features(summary, output["image_intermediates"][0], prefix=1)

        return Network(transform, forward, len(blocks) if blocks else _RESNET_STAGES)
