"""IP-Adapter-Plus: CLIP ViT-H/14's penultimate tokens, resampled to 16."""

from pathlib import Path
from typing import Any

import torch

from data_modules.backbones.base import Network, quiet
from data_modules.backbones.queries import Resampling
from data_modules.backbones.resampler import load_resampler
from data_modules.errors import InputError, listed, reading

ADAPTERS = {
    "ip-adapter-plus": "models/ip-adapter-plus_sd15.safetensors",
    "ip-adapter-plus-sdxl": "sdxl_models/ip-adapter-plus_sdxl_vit-h.safetensors",
}

# Both adapters take this encoder, not the one in sdxl_models.
_ENCODER = ("models/image_encoder/config.json", "models/image_encoder/model.safetensors")


class IpAdapterPlus(Resampling):
    """The resampler's 16 outputs. Its name is a key of `ADAPTERS`."""

    library = "ip-adapter-plus"
    repository = "h94/IP-Adapter"
    side = 4

    @property
    def files(self) -> tuple[str, ...]:
        return (ADAPTERS[self.name], *_ENCODER)

    def load(self, device: torch.device) -> Network:
        from open_clip import image_transform

        adapter, config, weights = map(self.find, self.files)
        resampler = load_resampler(adapter, self.remedy).to(device)
        encoder = _load_encoder(config, weights, self.remedy).to(device)
        if encoder.config.hidden_size != resampler.proj_in.in_features:
            raise InputError(
                f"{weights} gives tokens of width {encoder.config.hidden_size}. Expected "
                f"{resampler.proj_in.in_features}, which {adapter} takes. Use the ViT-H/14 "
                f"in models/image_encoder of huggingface.co/{self.repository}."
            )

        transform = image_transform(encoder.config.image_size, is_train=False)
        return self.network(transform, lambda x: resampler(encoder(x).last_hidden_state))


def _load_encoder(config: Path, weights: Path, remedy: str) -> Any:
    """CLIP's image tower without its last block. Its `last_hidden_state` has no norm."""
    from transformers import CLIPVisionConfig, CLIPVisionModel
    from transformers.utils.logging import set_tqdm_hook

    with quiet(), reading(config, "a CLIP image encoder's settings", remedy):
        settings = CLIPVisionConfig.from_json_file(config)
        settings.num_hidden_layers -= 1
    expected = "a CLIP image encoder's weights in safetensors"
    hook = set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    try:
        with quiet(), reading(weights, expected, remedy):
            loaded: Any = CLIPVisionModel.from_pretrained(
                weights.parent,
                config=settings,
                dtype=torch.float32,
                use_safetensors=True,
                ignore_mismatched_sizes=True,
                output_loading_info=True,
            )
    finally:
        set_tqdm_hook(hook)
    encoder, report = loaded
    # transformers fills whatever it does not find with random numbers.
    faults = {
        "lacks": report["missing_keys"],
        "has the misshapen": [key for key, *_ in report["mismatched_keys"]],
    }
    for fault, keys in faults.items():
        if keys:
            raise InputError(
                f"{weights} {fault} {listed(sorted(keys), 3)}. Expected {expected}, "
                f"as {config.name} describes it. {remedy}"
            )
    return encoder
