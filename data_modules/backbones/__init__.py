"""Frozen image networks, by name."""

from dataclasses import replace
from pathlib import Path

from data_modules.backbones.base import Backbone
from data_modules.backbones.blip2 import Blip2
from data_modules.backbones.from_open_clip import OpenClip
from data_modules.backbones.from_timm import Timm
from data_modules.backbones.ip_adapter import ADAPTERS, IpAdapterPlus
from data_modules.backbones.janus import JanusPro
from data_modules.backbones.pixels import Pixels
from data_modules.backbones.published import Published
from data_modules.errors import InputError

NAMED: dict[str, Backbone] = {
    "pixels": Pixels(),
    "clip-b16": OpenClip("ViT-B-16/openai"),
    "clip-b32": OpenClip("ViT-B-32/openai"),
    "clip-l14": OpenClip("ViT-L-14/openai"),
    "dino-b16": Timm("vit_base_patch16_224.dino"),
    # DINOv2's own default is 518 pixels, which makes 1,370 tokens.
    "dinov2-small": Timm("vit_small_patch14_dinov2.lvd142m", size=224),
    "dinov2-base": Timm("vit_base_patch14_dinov2.lvd142m", size=224),
    "blip2": Blip2("blip2"),
    "janus-pro": JanusPro("janus-pro"),
    **{name: IpAdapterPlus(name) for name in ADAPTERS},
}


def find_backbone(name: str) -> Backbone:
    """The backbone that a value of `--data.backbone` means. Nothing is loaded yet."""
    library, _, rest = name.partition(":")
    if library == "timm" and rest:
        return Timm(rest)
    if library == "open_clip" and "/" in rest:
        return OpenClip(rest)
    published = {key: b for key, b in NAMED.items() if isinstance(b, Published)}
    if library in published and rest:
        return replace(published[library], folder=Path(rest).expanduser())
    if name not in NAMED:
        raise InputError(
            f"Unknown backbone '{name}'. Set --data.backbone to one of "
            f"{', '.join(NAMED)}, timm:NAME, open_clip:ARCH/TAG, "
            f"{', '.join(f'{key}:DIR' for key in published)}."
        )
    return NAMED[name]
