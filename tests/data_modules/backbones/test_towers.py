"""BLIP-2 and Janus-Pro against their libraries, on files with the published keys."""

import logging
import os
import shutil
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from transformers import (
    Blip2Config,
    Blip2VisionModel,
    BlipImageProcessorPil,
    JanusImageProcessorPil,
)

from data_modules.backbones import find_backbone
from data_modules.backbones.features import cached_features
from data_modules.errors import InputError
from data_modules.images import ImageFolder

CPU = torch.device("cpu")
NAMES = ["00.png", "01.png"]
WEIGHTS = {"blip2": "model.safetensors", "janus-pro": "pytorch_model.bin"}
PREFIX = {"blip2": "vision_model.", "janus-pro": "vision_model.vision_tower."}
PROCESSORS = {
    "blip2": BlipImageProcessorPil(size={"height": 224, "width": 224}),
    "janus-pro": JanusImageProcessorPil(image_mean=[0.5] * 3, image_std=[0.5] * 3),
}


def randomise(model, dtype):
    """Fresh norms and biases are all alike, and would hide one taken for another."""
    for value in model.state_dict().values():
        value.copy_((torch.randn(value.shape) / value[0].numel() ** 0.5).to(dtype))
    return model.eval().requires_grad_(False)


def blip2(folder):
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 2}
    config = Blip2Config(vision_config=sizes | {"num_hidden_layers": 3})
    config.to_json_file(folder / "config.json")
    model = randomise(Blip2VisionModel(config.vision_config), torch.float32)
    model.set_attn_implementation("eager")

    def run(inputs, layer):
        output = model(inputs, output_hidden_states=True, output_attentions=True)
        earlier = model.post_layernorm(output.hidden_states[layer])
        tokens = output.last_hidden_state if layer == 3 else earlier
        return tokens, output.attentions[layer - 1].mean((1, 2))

    return model.state_dict(), run


def janus(folder):
    sizes = {"embed_dim": 128, "depth": 3, "num_heads": 2}
    model = timm.create_model("vit_large_patch16_siglip_384", **sizes)
    blocks = randomise(model, torch.bfloat16).blocks

    def run(inputs, layer):
        model.blocks, attn, seen = blocks[:layer], blocks[layer - 1].attn, []
        attn.fused_attn = False
        with attn.attn_drop.register_forward_hook(lambda *call: seen.append(call[-1])):
            return model.forward_features(inputs), seen[0].mean((1, 2))

    return {key: value.bfloat16() for key, value in model.state_dict().items()}, run


def save(state, path):
    (save_file if path.suffix == ".safetensors" else torch.save)(state, path)


@pytest.fixture(params=list(WEIGHTS))
def tower(request, tmp_path, cache):
    torch.manual_seed(0)
    name, folder = request.param, tmp_path / "repository"
    folder.mkdir()
    state, run = {"blip2": blip2, "janus-pro": janus}[name](folder)
    others = ("language_model.lm_head.weight", "gen_vision_model.encoder.conv_in.weight")
    state = {PREFIX[name] + key: value for key, value in state.items()}
    save(state | {key: torch.zeros(4, 4) for key in others}, folder / WEIGHTS[name])
    return SimpleNamespace(
        name=name,
        folder=folder,
        path=folder / WEIGHTS[name],
        backbone=find_backbone(f"{name}:{folder}"),
        run=run,
    )


def only(name):
    return pytest.mark.parametrize("tower", [name], indirect=True)


def extract(root, backbone, layer=-1, grid=None):
    images = ImageFolder(root / "images")
    cached = cached_features(backbone, layer, grid, images, NAMES, "two", CPU)
    return [part.numpy() for part in cached]


def noise(width, height):
    return Image.fromarray(
        np.random.default_rng(0).integers(0, 256, (height, width, 3), "u1")
    )


@pytest.mark.parametrize(("layer", "depth"), [(-1, 3), (2, 2)])
def test_tokens_and_weights_equal_the_librarys(plain, tower, layer, depth):
    images = [ImageFolder(plain / "images").load(name) for name in NAMES]
    inputs = PROCESSORS[tower.name](images, return_tensors="pt").pixel_values
    expected, received = tower.run(inputs, depth)
    tokens, weights = extract(plain, tower.backbone, layer)
    assert tokens.shape[1] == {"blip2": 257, "janus-pro": 576}[tower.name]
    np.testing.assert_allclose(tokens, expected, rtol=1e-3, atol=1e-4)
    np.testing.assert_allclose(weights, received, rtol=1e-3)


def test_a_grid_pools_the_patches(plain, tower):
    first, side = {"blip2": (1, 16), "janus-pro": (0, 24)}[tower.name]
    tokens, weights = extract(plain, tower.backbone)
    pooled, shares = extract(plain, tower.backbone, grid=2)
    cells = (2, 2, side // 2, 2, side // 2, -1)
    means = tokens[:, first:].astype("f4").reshape(cells).mean((2, 4)).reshape(2, 4, -1)
    sums = weights[:, first:].reshape(cells).sum((2, 4)).reshape(2, 4)
    np.testing.assert_array_equal(pooled[:, :first], tokens[:, :first])
    np.testing.assert_allclose(pooled[:, first:], means, rtol=2e-3, atol=2e-3)
    np.testing.assert_allclose(shares[:, first:], sums, rtol=1e-4)


def test_preprocessing_equals_the_published(tower):
    transform = tower.backbone.load(CPU).transform
    for size in [(640, 425), (90, 192), (800, 10)]:
        expected = PROCESSORS[tower.name](noise(*size), return_tensors="pt").pixel_values
        torch.testing.assert_close(transform(noise(*size)), expected[0])


@only("janus-pro")
def test_janus_pro_rounds_the_short_side_down(tower):
    # 333 / 500 × 384 is 255.7.
    column = tower.backbone.load(CPU).transform(Image.new("RGB", (500, 333)))[0, :, 0]
    assert (column == -1).nonzero().flatten().tolist() == list(range(64, 64 + 255))


def test_only_the_towers_files_are_fetched(plain, tower, monkeypatch):
    fetched = []

    def download(source, file):
        fetched.append(f"{source}/{file}")
        return str(tower.folder / file)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    local, _ = extract(plain, tower.backbone)
    np.testing.assert_array_equal(extract(plain, find_backbone(tower.name))[0], local)
    blip = "Salesforce/blip2-itm-vit-g"
    expected = {
        "blip2": [f"{blip}/config.json", f"{blip}/model.safetensors"],
        "janus-pro": ["deepseek-ai/Janus-Pro-1B/pytorch_model.bin"],
    }
    assert fetched == expected[tower.name]


def test_loading_is_silent(tower, capfd, caplog, recwarn):
    library = logging.getLogger("transformers")
    library.addHandler(caplog.handler)
    capfd.readouterr(), recwarn.clear()
    network = tower.backbone.load(CPU)
    network.forward(network.transform(noise(30, 20))[None], 0)
    library.removeHandler(caplog.handler)
    assert capfd.readouterr() == ("", "")
    assert not caplog.records
    assert not recwarn.list


def test_the_identity_follows_the_content_and_not_the_place(tower, tmp_path):
    copy = shutil.copytree(tower.folder, tmp_path / "copy")
    moved = find_backbone(f"{tower.name}:{copy}")
    assert moved.identity() == tower.backbone.identity()
    for file in copy.iterdir():
        before = moved.identity()
        file.write_bytes(b"other")
        assert moved.identity() != before


def test_a_truncated_or_missing_file_is_named(tower):
    for path in list(tower.folder.iterdir()):
        whole = path.read_bytes()
        path.write_bytes(whole[:-20])
        with pytest.raises(InputError, match=f"{path.name} cannot be read.*Download the"):
            tower.backbone.load(CPU)
        path.unlink()
        with pytest.raises(InputError, match=f"{path.name} is missing.*to {tower.name} "):
            tower.backbone.load(CPU)
        path.write_bytes(whole)


@pytest.mark.parametrize(
    ("tower", "key", "shape", "fault"),
    [
        ("blip2", "encoder.layers.2.self_attn.qkv.bias", None, "lacks"),
        ("blip2", "post_layernorm.weight", (3,), "has the misshapen"),
        ("blip2", "encoder.layers.3.mlp.fc1.bias", (48,), "has the unknown"),
        ("janus-pro", "blocks.1.mlp.fc2.weight", None, "lacks"),
        ("janus-pro", "pos_embed", None, "lacks"),
        ("janus-pro", "pos_embed", (1, 577, 128), "has the misshapen"),
        ("janus-pro", "patch_embed.proj.weight", (128, 768), "has the misshapen"),
        ("janus-pro", "cls_token", (1, 1, 128), "has the unknown"),
    ],
    indirect=["tower"],
)
def test_a_wrong_key_is_named(tower, key, shape, fault):
    key = PREFIX[tower.name] + key
    state = (load_file if tower.name == "blip2" else torch.load)(tower.path)
    state = {k: v.clone() for k, v in state.items() if k != key}
    save(state | ({key: torch.zeros(shape)} if shape else {}), tower.path)
    with pytest.raises(InputError, match=f"{fault} {key}.*Expected.*Download") as error:
        tower.backbone.load(CPU)
    assert str(tower.path) in str(error.value)


@only("janus-pro")
def test_a_pickle_that_names_a_function_is_refused_and_not_run(tower, tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save(torch.load(tower.path) | {"extra": Call()}, tower.path)
    with pytest.raises(InputError, match=r"pytorch_model\.bin holds more than tensors"):
        tower.backbone.load(CPU)
    assert not (tmp_path / "ran").exists()
