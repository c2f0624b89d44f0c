"""Backbones against their libraries' own forward passes, on small random weights."""

import json

import numpy as np
import open_clip
import pytest
import timm
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors.torch import save_file

from data_modules import BrainDataModule, InputError
from data_modules.backbones import find_backbone
from data_modules.backbones.from_timm import Timm

VIT = {"img_size": 32, "patch_size": 8, "embed_dim": 16, "depth": 3, "num_heads": 2}
CLIP = {
    "embed_dim": 8,
    "vision_cfg": {
        "image_size": 32,
        "layers": 3,
        "width": 16,
        "head_width": 8,
        "patch_size": 8,
    },
    "text_cfg": {"context_length": 4, "vocab_size": 8, "width": 8, "heads": 1, "layers": 1},
}


def save_timm(folder, architecture, **options):
    model = timm.create_model(architecture, num_classes=0, **options).eval()
    config = model.pretrained_cfg | {"input_size": (3, 32, 32), "num_classes": 0}
    folder.mkdir(exist_ok=True)
    save_file(model.state_dict(), folder / "model.safetensors")
    about = {"architecture": architecture, "model_args": options, "pretrained_cfg": config}
    (folder / "config.json").write_text(json.dumps(about | {"num_classes": 0}))
    transform = timm.data.create_transform(**timm.data.resolve_data_config(config))
    return f"timm:local-dir:{folder}", model, transform


def inputs(root, transform):
    return torch.stack(
        [transform(Image.open(p)) for p in sorted((root / "images").iterdir())]
    )


def features(root, backbone, **options):
    return BrainDataModule(root, backbone=backbone, **options).features.float()


def assert_close(ours, expected):
    torch.testing.assert_close(ours, expected.detach(), rtol=2e-3, atol=2e-3)


@pytest.fixture
def vit(tmp_path):
    return save_timm(tmp_path / "vit", "vit_tiny_patch16_224", **VIT, reg_tokens=2)


def test_a_timm_transformer_gives_its_class_token_and_patches_at_any_layer(plain, vit):
    name, model, transform = vit
    keep = [0, *range(3, 19)]  # all but the two registers
    assert_close(
        features(plain, name), model.forward_features(inputs(plain, transform))[:, keep]
    )
    model.blocks = model.blocks[:2]
    for layer in (2, -2):
        expected = model.forward_features(inputs(plain, transform))[:, keep]
        assert_close(features(plain, name, layer=layer), expected)


def test_tokens_are_pooled_to_a_grid_or_to_the_class_token(plain, vit):
    full = features(plain, vit[0])
    blocks = full[:, 1:].reshape(40, 2, 2, 2, 2, 16).mean((2, 4)).flatten(1, 2)
    assert_close(features(plain, vit[0], grid=2), torch.cat([full[:, :1], blocks], 1))
    assert_close(features(plain, vit[0], grid=0), full[:, :1])


def test_a_convolutional_network_gives_its_positions(plain, tmp_path):
    name, model, transform = save_timm(tmp_path / "net", "test_resnet")
    maps = model.forward_features(inputs(plain, transform))
    assert_close(features(plain, name), maps.flatten(2).mT)
    assert_close(features(plain, name, grid=0), maps.mean((2, 3))[:, None])
    assert features(plain, name, layer=2).shape[1] == 64


def test_a_size_resizes_the_whole_image(vit):
    image = Image.fromarray(
        np.random.default_rng(0).integers(0, 256, (20, 50, 3), np.uint8)
    )
    network = Timm(vit[0].removeprefix("timm:"), size=16).load(torch.device("cpu"))
    resized = np.array(image.resize((16, 16), Image.Resampling.BICUBIC))
    assert_close(
        network.transform(image), torch.tensor(resized).permute(2, 0, 1) / 127.5 - 1
    )


@pytest.fixture
def clip(tmp_path):
    (tmp_path / "Tiny.json").write_text(json.dumps(CLIP))
    open_clip.add_model_config(tmp_path / "Tiny.json")
    model, _, transform = open_clip.create_model_and_transforms("Tiny")
    torch.save(model.state_dict(), tmp_path / "weights.pt")
    return tmp_path / "weights.pt", model.eval(), transform


def test_open_clip_gives_the_tokens_behind_its_embedding(plain, clip):
    path, model, transform = clip
    model.visual.output_tokens = True
    embedding, patches = model.visual(inputs(plain, transform))
    ours = features(plain, f"open_clip:Tiny/{path}")
    assert_close(ours[:, 0] @ model.visual.proj.detach(), embedding)
    assert_close(ours[:, 1:], patches)
    assert not torch.allclose(features(plain, f"open_clip:Tiny/{path}", layer=1), ours)


def test_weights_trained_with_quick_gelu_run_with_it(plain, clip, monkeypatch):
    path, _, transform = clip
    published = {"tag": {"file": str(path), "quick_gelu": True}}
    monkeypatch.setitem(open_clip.pretrained._PRETRAINED, "Tiny", published)
    monkeypatch.setattr(
        open_clip.factory, "download_pretrained", lambda *_, **__: str(path)
    )
    model = open_clip.create_model("Tiny", str(path), force_quick_gelu=True).eval()
    model.visual.output_tokens = True
    assert_close(
        features(plain, "open_clip:Tiny/tag")[:, 1:],
        model.visual(inputs(plain, transform))[1],
    )


def test_pixel_tokens_are_the_thumbnail_and_its_patches_in_place(plain):
    tokens = features(plain, "pixels")[0].reshape(17, 3, 16, 16)
    image = Image.open(plain / "images/00.png").resize((16, 16), Image.Resampling.BICUBIC)
    assert_close(tokens[0], torch.tensor(np.array(image)).permute(2, 0, 1) / 127.5 - 1)
    assert_close(tokens[2], F.pad(tokens[0, :, :4, 4:8], (4, 8, 0, 12)))
    assert_close(tokens[1:].sum(0), tokens[0])


def test_the_cache_follows_the_images_the_weights_and_each_setting(
    plain, vit, cache, tmp_path
):
    def entries():
        return len(list(cache.glob("features/*/tokens.npy")))

    first = features(plain, vit[0])
    features(plain, vit[0], batch_size=8, split_seed=3)
    assert entries() == 1
    features(plain, vit[0], layer=1), features(plain, vit[0], grid=1)
    assert entries() == 3
    Image.new("RGB", (8, 8)).save(plain / "images/03.png")
    second = features(plain, vit[0])
    assert (second != first).flatten(1).any(1).nonzero().tolist() == [[3]]
    save_timm(tmp_path / "vit", "vit_tiny_patch16_224", **VIT, reg_tokens=2)
    assert not torch.allclose(features(plain, vit[0]), second)


def test_filling_the_cache_leaves_the_random_state_alone(plain, vit, cache):
    before = torch.get_rng_state()
    features(plain, vit[0])
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layer": 4}, "layers are 1 to 3"),
        ({"layer": 0}, "1 to 3"),
        ({"grid": 5}, "only 4×4"),
    ],
)
def test_a_layer_or_grid_that_is_not_there_is_refused(plain, vit, cache, options, message):
    with pytest.raises(InputError, match=message):
        features(plain, vit[0], **options)
    assert not list(cache.glob("features/*/*"))


@pytest.mark.parametrize("name", ["timm:no_such_net", "open_clip:ViT-B-32/no-such-tag"])
def test_a_network_that_cannot_be_loaded_is_named(plain, name):
    with pytest.raises(InputError, match=f"{name} cannot be loaded"):
        features(plain, name)


@pytest.mark.parametrize("name", ["dino", "timm:", "open_clip:ViT-B-32"])
def test_an_unknown_backbone_lists_the_known_ones(name):
    with pytest.raises(InputError, match="dinov2-small"):
        find_backbone(name)
