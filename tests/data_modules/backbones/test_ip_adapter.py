"""IP-Adapter-Plus against transformers and diffusers, on files with the published keys."""

import logging
import shutil
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
import torch
from diffusers.loaders.unet import UNet2DConditionLoadersMixin
from diffusers.models.attention_processor import AttnProcessor
from safetensors.torch import load_file, save_file
from transformers import (
    CLIPImageProcessorPil,
    CLIPVisionConfig,
    CLIPVisionModelWithProjection,
)

from data_modules.backbones import find_backbone
from data_modules.backbones.features import cached_features
from data_modules.backbones.resampler import load_resampler
from data_modules.errors import InputError
from data_modules.images import ImageFolder

SD15 = "models/ip-adapter-plus_sd15.safetensors"
SDXL = "sdxl_models/ip-adapter-plus_sdxl_vit-h.safetensors"
CONFIG = "models/image_encoder/config.json"
ENCODER = "models/image_encoder/model.safetensors"
NAMES = [f"{i:02d}.png" for i in range(10)]


def save_adapter(path, inputs, width, outputs):
    shapes = {
        "latents": (1, 16, width),
        "proj_in.weight": (width, inputs),
        "proj_in.bias": (width,),
        "proj_out.weight": (outputs, width),
        "proj_out.bias": (outputs,),
        "norm_out.weight": (outputs,),
        "norm_out.bias": (outputs,),
    }
    layer = {
        **{f"{n}.weight": (width,) for n in ("0.norm1", "0.norm2", "1.0")},
        **{f"{n}.bias": (width,) for n in ("0.norm1", "0.norm2", "1.0")},
        "0.to_q.weight": (width, width),
        "0.to_kv.weight": (2 * width, width),
        "0.to_out.weight": (width, width),
        "1.1.weight": (4 * width, width),
        "1.3.weight": (width, 4 * width),
    }
    shapes |= {f"layers.{i}.{key}": s for i in range(4) for key, s in layer.items()}
    state = {
        key: (torch.randn(shape) / (shape[1] ** 0.5 if len(shape) == 2 else 1)).half()
        for key, shape in shapes.items()
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    unet = {"ip_adapter.1.to_k_ip.weight": torch.zeros(320, outputs)}
    save_file({f"image_proj.{key}": value for key, value in state.items()} | unet, path)
    return {key: value.float() for key, value in state.items()}


def save_encoder(folder):
    config = CLIPVisionConfig(
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=3,
        num_attention_heads=2,
        patch_size=14,
        hidden_act="gelu",
    )
    encoder = CLIPVisionModelWithProjection(config).eval()
    (folder / CONFIG).parent.mkdir(parents=True)
    config.to_json_file(folder / CONFIG)
    positions = {"vision_model.embeddings.position_ids": torch.arange(257)[None]}
    save_file(encoder.state_dict() | positions, folder / ENCODER, {"format": "pt"})
    return encoder


@torch.no_grad()
def through_diffusers(state, tokens):
    """The outputs, and the last layer's attention, (batch, heads, 16, tokens + 16)."""
    convert = UNet2DConditionLoadersMixin._convert_ip_adapter_image_proj_to_diffusers
    model = convert(SimpleNamespace(), state, low_cpu_mem_usage=False).eval()
    attn, seen = model.layers[-1].attn, []
    scores = attn.get_attention_scores
    attn.set_processor(AttnProcessor())
    attn.get_attention_scores = lambda *args: seen.append(scores(*args)) or seen[0]
    return model(tokens), seen[0].unflatten(0, (len(tokens), -1))


@pytest.fixture
def repository(tmp_path, cache):
    torch.manual_seed(0)
    folder = tmp_path / "IP-Adapter"
    return SimpleNamespace(
        folder=folder,
        name=f"ip-adapter-plus:{folder}",
        encoder=save_encoder(folder),
        states={
            "ip-adapter-plus": save_adapter(folder / SD15, 32, 128, 24),
            "ip-adapter-plus-sdxl": save_adapter(folder / SDXL, 32, 192, 40),
        },
    )


def extract(root, name, layer=-1, grid=None):
    images, cpu = ImageFolder(root / "images"), torch.device("cpu")
    cached = cached_features(find_backbone(name), layer, grid, images, NAMES, "ten", cpu)
    return [part.numpy() for part in cached]


def test_the_resampler_equals_diffusers_at_the_published_sizes(tmp_path):
    torch.manual_seed(0)
    state, tokens = save_adapter(tmp_path / SD15, 1280, 768, 768), torch.randn(2, 257, 1280)
    expected, attention = through_diffusers(state, tokens)
    outputs, received, looks = load_resampler(tmp_path / SD15, "")(tokens)
    assert (outputs.shape, attention.shape) == ((2, 16, 768), (2, 12, 16, 273))
    torch.testing.assert_close(outputs, expected, rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(received, attention[..., 257:].mean((1, 2)))
    torch.testing.assert_close(looks, attention[..., :257].mean(1))


@pytest.mark.parametrize("name", ["ip-adapter-plus", "ip-adapter-plus-sdxl"])
def test_a_folder_gives_the_resampled_penultimate_tokens(plain, repository, name):
    images = [ImageFolder(plain / "images").load(n) for n in NAMES]
    inputs = CLIPImageProcessorPil()(images, return_tensors="pt")
    hidden = repository.encoder(**inputs, output_hidden_states=True).hidden_states[-2]
    expected, attention = through_diffusers(repository.states[name], hidden)
    received = attention[..., 257:].sum((1, 2))
    for grid in (None, 4):
        tokens, weights = extract(plain, f"{name}:{repository.folder}", grid=grid)
        np.testing.assert_allclose(tokens, expected, rtol=2e-3, atol=2e-3)
        np.testing.assert_allclose(weights, received / received.sum(1)[:, None], rtol=1e-4)
    tokens, weights = extract(plain, f"{name}:{repository.folder}", grid=0)
    np.testing.assert_allclose(tokens[:, 0], expected.mean(1), rtol=2e-3, atol=2e-3)
    assert weights.tolist() == [[1]] * 10


@pytest.mark.parametrize(
    ("name", "adapter"), [("ip-adapter-plus", SD15), ("ip-adapter-plus-sdxl", SDXL)]
)
def test_only_three_files_are_fetched(plain, repository, monkeypatch, name, adapter):
    fetched = []

    def download(source, file):
        fetched.append((source, file))
        return str(repository.folder / file)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    local, _ = extract(plain, f"{name}:{repository.folder}")
    np.testing.assert_array_equal(extract(plain, name)[0], local)
    assert fetched == [("h94/IP-Adapter", file) for file in (adapter, CONFIG, ENCODER)]


def test_a_failed_download_is_reported(plain, cache, tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    with pytest.raises(InputError, match="ip-adapter-plus cannot be loaded"):
        extract(plain, "ip-adapter-plus")


def test_loading_is_silent_and_leaves_logging_on(repository, capfd, caplog, recwarn):
    library = logging.getLogger("transformers")
    library.addHandler(caplog.handler)
    capfd.readouterr(), recwarn.clear()
    find_backbone(repository.name).load(torch.device("cpu"))
    library.removeHandler(caplog.handler)
    assert capfd.readouterr() == ("", "")
    assert not caplog.records
    assert not recwarn.list
    assert library.isEnabledFor(logging.WARNING)


def test_the_identity_follows_the_content_and_not_the_place(repository, tmp_path):
    first = find_backbone(repository.name).identity()
    copy = shutil.copytree(repository.folder, tmp_path / "copy")
    moved = find_backbone(f"ip-adapter-plus:{copy}")
    assert moved.identity() == first
    assert find_backbone(f"ip-adapter-plus-sdxl:{copy}").identity() != first
    for file in (SD15, CONFIG, ENCODER):
        before = moved.identity()
        (copy / file).write_bytes(b"other")
        assert moved.identity() != before


@pytest.mark.parametrize(
    ("options", "message"),
    [({"grid": 2}, "grid is 2.*4 or null"), ({"layer": -2}, "layer is -2.*to -1")],
)
def test_other_grids_and_layers_are_refused_before_loading(plain, options, message):
    with pytest.raises(InputError, match=message):
        extract(plain, "ip-adapter-plus", **options)


@pytest.mark.parametrize("file", [SD15, CONFIG, ENCODER])
def test_a_truncated_or_missing_file_is_named(plain, repository, file):
    path = repository.folder / file
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match=f"{file} cannot be read.*Download the file"):
        extract(plain, repository.name)
    path.unlink()
    with pytest.raises(InputError, match=f"{file} is missing"):
        extract(plain, repository.name)


@pytest.mark.parametrize(
    ("file", "key", "shape", "message"),
    [
        (SD15, "image_proj.proj_in.weight", None, "lacks.*image_proj.proj_in.weight"),
        (SD15, "image_proj.layers.3.0.to_kv.weight", None, "lacks.*3.0.to_kv.weight"),
        (SD15, "image_proj.latents", (1, 4, 128), r"latents.*4, 128.*16, 128"),
        (SD15, "image_proj.pos_emb.weight", (2,), "unknown image_proj.pos_emb"),
        (SD15, "image_proj.proj_in.weight", (128, 48), "width 32. Expected 48"),
        (ENCODER, "vision_model.pre_layrnorm.bias", None, "lacks.*pre_layrnorm.bias"),
        (ENCODER, "vision_model.pre_layrnorm.bias", (3,), "misshapen.*pre_layrnorm.bias"),
    ],
)
def test_a_wrong_key_is_named(plain, repository, file, key, shape, message):
    path = repository.folder / file
    state = {k: v.clone() for k, v in load_file(path).items() if k != key}
    save_file(state | ({key: torch.zeros(shape)} if shape else {}), path)
    with pytest.raises(InputError, match=message) as error:
        extract(plain, repository.name)
    assert str(path) in str(error.value)
