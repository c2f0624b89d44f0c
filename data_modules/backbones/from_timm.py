"""Any timm network: a vision transformer's blocks, or a convolutional one's stages."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from data_modules.backbones.attention import recording
from data_modules.backbones.base import Backbone, Features, Network, loading
from data_modules.digests import file_digest
from data_modules.errors import InputError


@dataclass(frozen=True)
class Timm(Backbone):
    """A timm model with its pretrained weights.

    Attributes:
        name: As `timm.create_model` takes it, `local-dir:FOLDER` included.
        size: If given, the whole image is resized to this square, in place of the
            model's own resizing and cropping.
    """

    name: str
    size: int | None = None

    def identity(self) -> dict[str, object]:
        name: object = self.name
        if self.name.startswith("local-dir:"):
            folder = Path(self.name.removeprefix("local-dir:"))
            name = [
                file_digest(file) for file in sorted(folder.glob("*")) if file.is_file()
            ]
            if not name:
                raise InputError(
                    f"{folder} holds no files. Expected a timm model's config.json and "
                    "weights. After timm:local-dir:, name the folder where they are now."
                )
        elif "." not in self.name and ":" not in self.name:
            # Which weights a bare architecture gets changes between timm's releases.
            import timm

            default = timm.models.get_pretrained_cfg(self.name)
            name = f"{self.name}.{default.tag}" if default else self.name
        return {"library": "timm", "weights": name, "size": self.size}

    def load(self, device: torch.device) -> Network:
        import timm

        options: dict[str, Any] = {"img_size": self.size} if self.size else {}
        with loading(f"timm:{self.name}"):
            model = timm.create_model(self.name, pretrained=True, **options)
            config = timm.data.resolve_model_data_config(model)
            if self.size:
                square = (3, self.size, self.size)
                config |= {"input_size": square, "crop_pct": 1, "crop_mode": "squash"}
            transform = timm.data.create_transform(**config)
            return timm_network(model.eval().to(device), transform)


def timm_network(model: Any, transform: Any) -> Network:
    """Wrap a timm model, whose final norm is applied to whichever layer is taken."""
    has_class_token = getattr(model, "cls_token", None) is not None
    prefix_count = getattr(model, "num_prefix_tokens", 0)
    options = signature(model.forward_intermediates).parameters
    if has_class_token and "return_prefix_tokens" not in options:
        # CaiT and XCiT add their class token only after the last of these layers.
        has_class_token, prefix_count = False, 0
    depth = len(model.feature_info)
    # In a hierarchical network a layer is a stage, not a block over the whole image.
    blocks = getattr(model, "blocks", ())
    intermediates = partial(
        model.forward_intermediates,
        # These two refuse to apply theirs.
        norm=type(model).__name__ not in ("Hiera", "HieraDet"),
        stop_early=True,
        intermediates_only=True,
        **({"return_prefix_tokens": True} if has_class_token else {}),
    )

    def several(images: Tensor, layers: Sequence[int]) -> list[Features]:
        with recording(blocks[layers[-1]] if len(blocks) == depth else None) as recorder:
            outputs = intermediates(images, indices=list(layers))
        # Any further prefix tokens are registers.
        features = [
            Features(x[1][:, 0], x[0]) if has_class_token else Features(None, x)
            for x in outputs
        ]
        return recorder.features(features, prefix_count)

    return Network.in_one_pass(transform, several, depth)
