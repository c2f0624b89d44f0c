"""The image tower of any open_clip model."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from data_modules.backbones.attention import recording
from data_modules.backbones.base import Backbone, Features, Network, loading
from data_modules.backbones.from_timm import timm_network
from data_modules.digests import file_digest
from data_modules.errors import listed

log = logging.getLogger(__name__)

_RESNET_STAGES = 5


def _compare_with_published(architecture: str, used: Mapping[str, Any]) -> None:
    """A file of weights says nothing of how they are run, as a published tag does."""
    import open_clip

    tags = open_clip.list_pretrained_tags_by_model(architecture)
    configs = {tag: open_clip.get_pretrained_cfg(architecture, tag) for tag in tags}
    keys = "mean", "std", "interpolation", "resize_mode"
    if others := [
        tag
        for tag, own in configs.items()
        if any(own.get(key, used[key]) != used[key] for key in keys)
        or (own.get("quick_gelu") and "quickgelu" not in architecture)
    ]:
        log.warning(
            f"A file of weights runs with open_clip's defaults for {architecture}, which "
            f"do not suit those published as {listed(others)}. For one of those, name its "
            "tag in place of the file."
        )


@dataclass(frozen=True)
class OpenClip(Backbone):
    """An open_clip image tower.

    Attributes:
        name: `ARCH/TAG`, where the tag names pretrained weights or is a file's path.
        projected: Whether the tokens pass CLIP's projection, so that the class token is
            its image embedding. A tower that pools otherwise gives the embedding alone.
    """

    name: str
    projected: bool = False

    def identity(self) -> dict[str, object]:
        architecture, tag = self.name.split("/", 1)
        weights = [file_digest(Path(tag))] if Path(tag).is_file() else tag
        identity = {"library": "open_clip", "model": architecture, "weights": weights}
        return {**identity, **({"projected": True} if self.projected else {})}

    def tower(self, device: torch.device) -> tuple[Any, Any]:
        """open_clip's own image tower in evaluation mode, and its transform."""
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
        if not published:
            _compare_with_published(architecture, model.visual.preprocess_cfg)
        return model.visual.eval().to(device), transform

    def load(self, device: torch.device) -> Network:
        tower, transform = self.tower(device)
        if self.projected and (getattr(tower, "pool_type", "") != "tok" or tower.attn_pool):
            return Network(
                transform, lambda x, _: Features(None, tower(x)[..., None, None]), depth=1
            )
        if hasattr(tower, "trunk"):
            return timm_network(tower.trunk, transform)
        blocks = tower.transformer.resblocks if hasattr(tower, "transformer") else None

        def features(prefix: Tensor | None, patches: Tensor) -> Features:
            if prefix is not None and self.projected:
                patches = (patches.movedim(1, 3) @ tower.proj).movedim(3, 1)
                prefix = prefix @ tower.proj
            return Features(None if prefix is None else prefix[:, 0], patches)

        def several(images: Tensor, layers: Sequence[int]) -> list[Features]:
            with recording(blocks[layers[-1]] if blocks else None) as recorder:
                output = tower.forward_intermediates(
                    images,
                    indices=list(layers),
                    stop_early=True,
                    normalize_intermediates=True,
                    intermediates_only=True,
                    output_extra_tokens=True,
                )
            prefixes = output.get("image_intermediates_prefix") or [None] * len(layers)
            outputs = list(map(features, prefixes, output["image_intermediates"]))
            return recorder.features(outputs, prefix=1)

        depth = len(blocks) if blocks else _RESNET_STAGES
        return Network.in_one_pass(transform, several, depth)
