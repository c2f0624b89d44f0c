"""OpenFlamingo and BLIP-Diffusion, on small random weights under the published keys."""

import json
from types import SimpleNamespace

import numpy as np
import open_clip
import pytest
import torch
import torch.nn.functional as F
from diffusers.pipelines.deprecated.blip_diffusion import modeling_blip2
from diffusers.pipelines.deprecated.blip_diffusion.blip_image_processing import (
    BlipImageProcessor,
)
from transformers import Blip2Config

from data_modules import InputError
from data_modules.backbones import find_backbone
from data_modules.backbones.from_open_clip import OpenClip
from data_modules.backbones.open_flamingo import OpenFlamingo
from data_modules.images import ImageFolder
from tests.data_modules.backbones.test_features import CLIP
from tests.data_modules.backbones.test_ip_adapter import NAMES, extract


def layer_norm(x, state, name):
    return F.layer_norm(x, x.shape[-1:], state[f"{name}.weight"], state[f"{name}.bias"])


def perceiver(state, tokens):
    """Flamingo's pseudo-code (Alayrac et al. 2022, Figure 5), one head at a time."""
    x = state["latents"].expand(len(tokens), -1, -1)
    for i in range(6):
        own = {k.removeprefix(f"layers.{i}."): v for k, v in state.items()}
        latents = layer_norm(x, own, "0.norm_latents")
        context = torch.cat([layer_norm(tokens, own, "0.norm_media"), latents], 1)
        queries = (latents @ own["0.to_q.weight"].T).split(64, 2)
        parts = (context @ own["0.to_kv.weight"].T).split(64, 2)
        attention = [(q @ parts[h].mT / 8).softmax(2) for h, q in enumerate(queries)]
        mixed = torch.cat([a @ parts[8 + h] for h, a in enumerate(attention)], 2)
        x = x + mixed @ own["0.to_out.weight"].T
        x = (
            x
            + F.gelu(layer_norm(x, own, "1.0") @ own["1.1.weight"].T) @ own["1.3.weight"].T
        )
    attention = torch.stack(attention).mean(0)
    return layer_norm(x, state, "norm"), attention[..., -64:], attention[..., :-64]


def open_flamingo(folder, monkeypatch, width=16):
    (folder / "Eye.json").write_text(json.dumps(CLIP))
    open_clip.add_model_config(folder / "Eye.json")
    model, _, transform = open_clip.create_model_and_transforms("Eye")
    torch.save(model.state_dict(), folder / "clip.pt")
    monkeypatch.setattr(OpenFlamingo, "clip", OpenClip(f"Eye/{folder / 'clip.pt'}"))
    norms = ["0.norm_media", "0.norm_latents", "1.0"]
    layer = {f"{name}.{part}": (width,) for name in norms for part in ("weight", "bias")}
    layer |= {"0.to_q.weight": (512, width), "0.to_kv.weight": (1024, width)}
    layer |= {"0.to_out.weight": (width, 512)}
    layer |= {"1.1.weight": (4 * width, width), "1.3.weight": (width, 4 * width)}
    shapes = {"latents": (64, width), "norm.weight": (width,), "norm.bias": (width,)}
    shapes |= {f"layers.{i}.{key}": s for i in range(6) for key, s in layer.items()}
    state = {k: torch.randn(s) / (s[1] ** 0.5 if s[1:] else 1) for k, s in shapes.items()}
    language = {"lang_encoder.gated_cross_attn_layers.0.attn_gate": torch.zeros(1)}
    published = {f"perceiver.{key}": value for key, value in state.items()}
    torch.save(published | language, folder / "checkpoint.pt")

    def expected(images):
        tower = model.visual.eval()
        tower.output_tokens, tower.ln_post = True, torch.nn.Identity()
        return perceiver(state, tower(torch.stack([*map(transform, images)]))[1])

    return expected


def blip_diffusion(folder, monkeypatch):
    """diffusers' own modules. Its forward pass no longer runs, so they are chained here."""
    sizes = {"intermediate_size": 20, "num_hidden_layers": 2, "num_attention_heads": 2}
    vision = sizes | {"hidden_size": 16, "image_size": 32, "patch_size": 8}
    qformer = sizes | {"hidden_size": 12, "encoder_hidden_size": 16, "vocab_size": 110}
    settings = {
        "vision_config": vision | {"hidden_act": "quick_gelu"},
        "qformer_config": qformer | {"cross_attention_frequency": 1},
        "num_query_tokens": 16,
    }
    (folder / "qformer").mkdir()
    (folder / "qformer/config.json").write_text(json.dumps(settings))
    tokenizer = SimpleNamespace(add_special_tokens=lambda tokens: None)
    monkeypatch.setattr(
        modeling_blip2.BertTokenizer, "from_pretrained", lambda *a, **k: tokenizer
    )
    config = Blip2Config(**settings)
    config.qformer_config._attn_implementation = "eager"
    model = modeling_blip2.Blip2QFormerModel(config).eval()
    for parameter in model.parameters():
        parameter.data.normal_(0, 0.5)
    torch.save(model.state_dict(), folder / "qformer/pytorch_model.bin")

    def expected(images):
        process = BlipImageProcessor(size={"height": 32, "width": 32})
        pixels = process.preprocess(images, return_tensors="pt").pixel_values
        tokens = model.visual_encoder(pixels, return_dict=True).last_hidden_state
        text = torch.tensor([[101, 102]] * len(images))
        x = model.embeddings(input_ids=text, query_embeds=model.query_tokens)
        for layer in model.encoder.layer:
            among, x = layer.attention.attention(x)[1], layer.attention(x)
            queries, words = x[:, :16], x[:, 16:]
            looks = layer.crossattention.attention(queries, encoder_hidden_states=tokens)[1]
            queries = layer.crossattention(queries, encoder_hidden_states=tokens)
            x = torch.cat(
                [layer.feed_forward_chunk_query(queries), layer.feed_forward_chunk(words)],
                1,
            )
        return (
            model.proj_layer(x[:, :16]),
            among.mean(1)[:, :16, :16],
            looks.mean(1)[..., 1:],
        )

    return expected


SAVERS = {"openflamingo": open_flamingo, "blip-diffusion": blip_diffusion}


@pytest.mark.parametrize("name", SAVERS)
@torch.no_grad()
def test_tokens_weights_and_looks_equal_the_oracles(plain, tmp_path, monkeypatch, name):
    torch.manual_seed(0)
    images = [ImageFolder(plain / "images").load(n) for n in NAMES]
    outputs, among, looks = SAVERS[name](tmp_path, monkeypatch)(images)
    tokens, weights = extract(plain, f"{name}:{tmp_path}")
    np.testing.assert_allclose(tokens, outputs, rtol=2e-3, atol=2e-3)
    np.testing.assert_allclose(weights, F.normalize(among.sum(1), p=1), rtol=1e-3)

    backbone = find_backbone(f"{name}:{tmp_path}")
    network = backbone.load(torch.device("cpu"))
    ours = network.looks(torch.stack([*map(network.transform, images)]))
    assert backbone.resamples
    torch.testing.assert_close(ours, looks.unflatten(2, (4, 4)), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "file", "key"),
    [
        ("openflamingo", "checkpoint.pt", "perceiver.layers.5.0.norm_media.bias"),
        (
            "blip-diffusion",
            "qformer/pytorch_model.bin",
            "visual_encoder.pre_layernorm.bias",
        ),
    ],
)
def test_a_missing_key_is_named(plain, tmp_path, monkeypatch, name, file, key):
    SAVERS[name](tmp_path, monkeypatch)
    state = torch.load(tmp_path / file)
    del state[key]
    torch.save(state, tmp_path / file)
    with pytest.raises(InputError, match=f"{file} lacks {key}"):
        extract(plain, f"{name}:{tmp_path}")


def test_a_perceiver_for_another_tower_is_refused(plain, tmp_path, monkeypatch):
    open_flamingo(tmp_path, monkeypatch, width=8)
    with pytest.raises(InputError, match="takes tokens of width 8, not CLIP's 16"):
        extract(plain, f"openflamingo:{tmp_path}")


def test_a_grid_that_would_pool_latents_is_refused_before_loading(plain):
    with pytest.raises(InputError, match=r"64 tokens of openflamingo.*8 or null"):
        extract(plain, "openflamingo", grid=4)
