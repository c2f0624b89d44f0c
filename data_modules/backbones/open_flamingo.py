"""OpenFlamingo's perceiver: the patch tokens of CLIP ViT-L/14, resampled to 64."""

import torch
from torch import Tensor

from data_modules.backbones.base import Network
from data_modules.backbones.from_open_clip import OpenClip
from data_modules.backbones.queries import Resampled, Resampling
from data_modules.backbones.resampler import Perceiver
from data_modules.backbones.weights import Weights


class OpenFlamingo(Resampling):
    """The perceiver's 64 outputs. The checkpoint lacks CLIP, which is loaded by name."""

    library = "openflamingo"
    repository = "openflamingo/OpenFlamingo-3B-vitl-mpt1b"
    files = ("checkpoint.pt",)
    side = 8
    clip = OpenClip("ViT-L-14/openai")

    def load(self, device: torch.device) -> Network:
        (file,) = map(self.find, self.files)
        expected = "OpenFlamingo's weights in PyTorch's format"
        weights = Weights(file, "perceiver.", expected, self.remedy)
        perceiver = weights.load(lambda: Perceiver(weights)).to(device)
        tower, transform = self.clip.tower(device)
        if (width := perceiver.latents.shape[1]) != tower.transformer.width:
            raise weights.refusal(
                f"takes tokens of width {width}, not CLIP's {tower.transformer.width}"
            )

        def resample(images: Tensor) -> Resampled:
            # When OpenFlamingo was trained, open_clip gave tokens without the final norm.
            (patches,) = tower.forward_intermediates(
                images, indices=1, intermediates_only=True, output_fmt="NLC"
            )["image_intermediates"]
            return perceiver(patches)

        return self.network(transform, resample)
