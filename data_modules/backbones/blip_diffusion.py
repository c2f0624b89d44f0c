"""BLIP-Diffusion's subject encoder: its ViT-L/14, Q-Former and projection."""

import json
from typing import Any

import torch
from torch import Tensor, nn

from data_modules.backbones.base import Network, quiet
from data_modules.backbones.queries import Resampled, Resampling
from data_modules.backbones.weights import Weights
from data_modules.errors import reading

_QUERIES = 16
_EMPTY_TEXT = [101, 102]
"""BERT's [CLS] and [SEP]."""


class SubjectEncoder(nn.Module):
    """transformers' BLIP-2 parts and what they lack, named as in the published file."""

    def __init__(self, vision: Any, qformer: Any) -> None:
        from transformers import Blip2QFormerModel, Blip2VisionModel

        super().__init__()
        self.visual_encoder: Any = Blip2VisionModel(vision)
        self.visual_encoder.embeddings.patch_embedding.bias = None
        self.visual_encoder.pre_layernorm = nn.LayerNorm(
            vision.hidden_size, vision.layer_norm_eps
        )
        width = qformer.hidden_size
        self.query_tokens = nn.Parameter(torch.zeros(1, _QUERIES, width))
        self.embeddings: Any = nn.ModuleDict(
            {
                "word_embeddings": nn.Embedding(qformer.vocab_size, width),
                "position_embeddings": nn.Embedding(qformer.max_position_embeddings, width),
                "LayerNorm": nn.LayerNorm(width, qformer.layer_norm_eps),
            }
        )
        self.encoder: Any = Blip2QFormerModel(qformer).encoder
        self.proj_layer = nn.ModuleDict(
            {
                "LayerNorm": nn.LayerNorm(width, 1e-12),
                "dense1": nn.Linear(width, 4 * width),
                "dense2": nn.Linear(4 * width, width),
            }
        )

    def forward(self, images: Tensor) -> Resampled:
        tower, table = self.visual_encoder, self.embeddings
        tokens = tower.encoder(tower.pre_layernorm(tower.embeddings(images)))[0]
        text = table.word_embeddings.weight[_EMPTY_TEXT]
        text = text + table.position_embeddings.weight[: len(text)]
        start = table.LayerNorm(torch.cat([self.query_tokens[0], text]))
        last, seen = self.encoder.layer[-1], []

        def note(module: nn.Module, inputs: object, output: tuple[Tensor, Tensor]) -> None:
            seen.append(output[1].mean(1)[:, :_QUERIES])

        with (
            last.attention.attention.register_forward_hook(note),
            last.crossattention.attention.register_forward_hook(note),
        ):
            queries = self.encoder(
                start.expand(len(images), -1, -1),
                encoder_hidden_states=tower.post_layernorm(tokens),
                query_length=_QUERIES,
            )[0][:, :_QUERIES]
        (among, looks), (norm, widen, narrow) = seen, self.proj_layer.values()
        hidden = widen(norm(queries))
        outputs = queries + narrow(hidden * (1.702 * hidden).sigmoid())
        return Resampled(outputs, among[..., :_QUERIES].mean(1), looks)


class BlipDiffusion(Resampling):
    """The 16 subject embeddings, given an empty text in place of the subject's name.

    A name would put the image's concept into its features by another way than its pixels.
    """

    library = "blip-diffusion"
    repository = "Salesforce/blipdiffusion"
    files = ("qformer/config.json", "qformer/pytorch_model.bin")
    side = 4

    def load(self, device: torch.device) -> Network:
        from open_clip import image_transform
        from transformers import Blip2QFormerConfig, Blip2VisionConfig

        config, file = map(self.find, self.files)
        expected = "BLIP-Diffusion's settings, with a vision_config and a qformer_config"
        with quiet(), reading(config, expected, self.remedy):
            settings = json.loads(config.read_bytes())
            vision = Blip2VisionConfig(**settings["vision_config"])
            ours = {"use_qformer_text_input": True, "attn_implementation": "eager"}
            qformer = Blip2QFormerConfig(**settings["qformer_config"] | ours)
        expected = f"BLIP-Diffusion's Q-Former, as {config.name} describes it"
        weights = Weights(file, "", expected, self.remedy, ("embeddings.position_ids",))
        encoder = weights.load(lambda: SubjectEncoder(vision, qformer)).to(device)
        size: Any = vision.image_size
        return self.network(
            image_transform(size, is_train=False, resize_mode="squash"), encoder
        )
