"""Frozen image networks, by name."""

from dataclasses import replace
from pathlib import Path

from data_modules.backbones.base import Backbone
from data_modules.backbones.blip2 import Blip2
from data_modules.backbones.blip_diffusion import BlipDiffusion
from data_modules.backbones.blur import Blurred
from data_modules.backbones.from_open_clip import OpenClip
from data_modules.backbones.from_timm import Timm
from data_modules.backbones.ip_adapter import ADAPTERS, IpAdapterPlus
from data_modules.backbones.janus import JanusPro
from data_modules.backbones.open_flamingo import OpenFlamingo
from data_modules.backbones.pixels import Pixels
from data_modules.backbones.published import Published
from data_modules.backbones.stored import StoredFeatures
from data_modules.errors import InputError
from data_modules.places import anchored

NAMED: dict[str, Backbone] = {
    "pixels": Pixels(),
    "clip-b16": OpenClip("ViT-B-16/openai"),
    "clip-b32": OpenClip("ViT-B-32/openai"),
    "clip-l14": OpenClip("ViT-L-14/openai"),
    "clip-h14": OpenClip("ViT-H-14/laion2b_s32b_b79k"),
    "clip-rn50": OpenClip("RN50/openai"),
    "dino-b16": Timm("vit_base_patch16_224.dino"),
    # DINOv2's own default is 518 pixels, which makes 1,370 tokens.
    "dinov2-small": Timm("vit_small_patch14_dinov2.lvd142m", size=224),
    "dinov2-base": Timm("vit_base_patch14_dinov2.lvd142m", size=224),
    "blip2": Blip2("blip2"),
    "janus-pro": JanusPro("janus-pro"),
    **{name: IpAdapterPlus(name) for name in ADAPTERS},
    "openflamingo": OpenFlamingo("openflamingo"),
    "blip-diffusion": BlipDiffusion("blip-diffusion"),
}


def find_backbone(name: str) -> Backbone:
    """The backbone that a value of `--data.backbone` means. Nothing is loaded yet."""
    library, _, rest = anchored(name).partition(":")
    if library == "blur" and rest:
        return Blurred(_running(name, rest))
    if library == "projected" and rest:
        return _projected(name, rest)
    if library == "file" and rest:
        return StoredFeatures(Path(rest))
    if library == "timm" and rest:
        return Timm(rest)
    if library == "open_clip" and "/" in rest:
        return OpenClip(rest)
    published = {key: b for key, b in NAMED.items() if isinstance(b, Published)}
    if library in published and rest:
        return replace(published[library], folder=Path(rest))
    if name not in NAMED:
        raise InputError(
            f"Unknown backbone '{name}'. Set --data.backbone to one of "
            f"{', '.join(NAMED)}, timm:NAME, open_clip:ARCH/TAG, "
            f"{', '.join(f'{key}:DIR' for key in published)} or "
            "file:FEATURES.npz. The prefixes projected: and blur: may come before it."
        )
    return NAMED[name]


def _running(name: str, inner: str) -> Backbone:
    backbone = find_backbone(inner)
    if isinstance(backbone, StoredFeatures | Blurred):
        raise InputError(
            f"--data.backbone is {name}, but blur: must be followed by a network that it "
            "can show the blurred images to. Name one, as in blur:clip-l14."
        )
    return backbone


def _projected(name: str, inner: str) -> Backbone:
    backbone = find_backbone(inner)
    if not isinstance(backbone, OpenClip):
        raise InputError(
            f"--data.backbone is {name}, but only CLIP has such a projection. Name one of "
            "the clip backbones or open_clip:ARCH/TAG, or leave out projected:."
        )
    return replace(backbone, projected=True)
