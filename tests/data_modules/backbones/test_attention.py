"""Perceptual weights against attention computed another way, on small random weights."""

import json

import numpy as np
import open_clip
import pytest
import timm
import torch
import torch.nn.functional as F
from timm.layers import apply_rot_embed_cat
from timm.models.vision_transformer import ParallelThingsBlock

from data_modules.backbones import find_backbone
from data_modules.backbones.attention import Recorder, recording
from data_modules.backbones.base import Features
from data_modules.backbones.extraction import pool_weights
from data_modules.backbones.features import cached_features
from data_modules.backbones.from_timm import Timm, timm_network
from data_modules.errors import InputError
from data_modules.images import ImageFolder

CPU = torch.device("cpu")
NAMES = [f"{i:02d}.png" for i in range(10)]
VIT = {"img_size": 32, "patch_size": 8, "embed_dim": 16, "depth": 3, "num_heads": 2}
TEXT = {"context_length": 4, "vocab_size": 8, "width": 8, "heads": 1, "layers": 1}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def sharpened(model):
    """With their initial weights, transformers attend almost evenly."""
    for parameter in model.parameters():
        parameter.add_(0.3 * torch.randn_like(parameter))
    return model.eval()


def tiny(architecture="vit_tiny_patch16_224", **options):
    return sharpened(timm.create_model(architecture, num_classes=0, **VIT | options))


def input_of(module, model, images):
    seen = []
    with module.register_forward_pre_hook(lambda _, args: seen.append(args[0])):
        model(images)
    return seen[0]


def query_and_key(projected):
    return projected.unflatten(2, (3, 2, -1)).permute(2, 0, 3, 1, 4)[:2]


def received(query, key, scale=8**-0.5):
    return (query @ key.mT * scale).softmax(-1).mean((1, 2))


def assert_weights(ours, attention):
    expected = attention / attention.sum(1, keepdim=True)
    assert expected.std(1).min() > 1e-3
    torch.testing.assert_close(torch.as_tensor(ours), expected, rtol=1e-4, atol=1e-6)


def extract(root, name, layer=-1, grid=None):
    images = ImageFolder(root / "images")
    cached = cached_features(find_backbone(name), layer, grid, images, NAMES, "ten", CPU)
    return [part.numpy() for part in cached]


@pytest.mark.parametrize("layer", [0, 2])
@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize(
    ("options", "keep"),
    [
        ({}, range(17)),
        ({"reg_tokens": 2, "qk_norm": True}, [0, *range(3, 19)]),
        ({"class_token": False, "global_pool": "avg"}, range(16)),
        ({"class_token": False, "global_pool": "avg", "reg_tokens": 1}, range(1, 17)),
    ],
)
def test_a_timm_transformer_gives_the_chosen_blocks_attention(options, keep, fused, layer):
    model, images = tiny(**options), torch.randn(3, 3, 32, 32)
    attn = model.blocks[layer].attn
    attn.fused_attn = fused
    query, key = query_and_key(attn.qkv(input_of(attn, model, images)))
    expected = received(attn.q_norm(query), attn.k_norm(key))[:, keep]
    features = timm_network(model, None).forward(images, layer)
    assert_weights(pool_weights(features, None), expected)
    (unobserved,) = model.forward_intermediates(images, [layer], norm=True)[1]
    assert torch.equal(features.patches, unobserved)


def test_rotary_embeddings_are_part_of_the_attention():
    model = tiny("vit_small_patch16_dinov3", num_reg_tokens=2)
    images, attn = torch.randn(3, 3, 32, 32), model.blocks[2].attn
    both = query_and_key(attn.qkv(input_of(attn, model, images))).clone()
    rope = model.rope.get_embed((4, 4))
    both[..., 3:, :] = apply_rot_embed_cat(both[..., 3:, :], rope, half=True)
    features = timm_network(model, None).forward(images, 2)
    assert_weights(pool_weights(features, None), received(*both)[:, [0, *range(3, 19)]])


def test_parallel_attentions_count_as_more_heads():
    model, images = tiny(block_fn=ParallelThingsBlock), torch.randn(3, 3, 32, 32)
    expected = sum(
        received(*query_and_key(branch.attn.qkv(input_of(branch.attn, model, images))))
        for branch in model.blocks[2].attns
    )
    features = timm_network(model, None).forward(images, 2)
    assert_weights(pool_weights(features, None), expected)


def test_a_class_token_that_joins_after_the_blocks_is_left_out():
    model, images = tiny("cait_xxs24_224"), torch.randn(3, 3, 32, 32)
    mixing = model.blocks[2].attn.proj_w  # takes the attention with its heads last
    features = timm_network(model, None).forward(images, 2)
    assert features.summary is None
    assert_weights(features.attention, input_of(mixing, model, images).mean((1, 3)))


def save_clip(folder, **vision):
    vision = {"image_size": 32, "patch_size": 8, "layers": 3, "width": 16} | vision
    config = {"embed_dim": 8, "vision_cfg": {"head_width": 8} | vision, "text_cfg": TEXT}
    (folder / "Small.json").write_text(json.dumps(config))
    open_clip.add_model_config(folder / "Small.json")
    model, _, transform = open_clip.create_model_and_transforms("Small")
    torch.save(sharpened(model).state_dict(), folder / "weights.pt")
    images = torch.stack([transform(ImageFolder(folder / "images").load(n)) for n in NAMES])
    return f"open_clip:Small/{folder / 'weights.pt'}", model.visual, images


@pytest.mark.parametrize("options", [{}, {"qk_norm": True}, {"scaled_cosine_attn": True}])
def test_open_clip_gives_the_chosen_blocks_attention(plain, cache, options):
    name, tower, images = save_clip(plain, **options)
    block = tower.transformer.resblocks[1]
    attn, tokens = block.attn, block.ln_1(input_of(block, tower, images))
    query, key = query_and_key(F.linear(tokens, attn.in_proj_weight, attn.in_proj_bias))
    if "qk_norm" in options:
        query, key = attn.ln_q(query), attn.ln_k(key)
    if "scaled_cosine_attn" in options:
        query, key = F.normalize(query, dim=-1), F.normalize(key, dim=-1)
        expected = received(query, key, attn.logit_scale.exp())
    else:
        expected = received(query, key)
    assert_weights(extract(plain, name, layer=2)[1], expected)


def test_an_open_clip_tower_from_timm_gives_its_attention(plain, cache):
    name, tower, images = save_clip(plain, timm_model_name="test_vit", image_size=160)
    attn = tower.trunk.blocks[-1].attn
    query, key = query_and_key(attn.qkv(input_of(attn, tower, images)))
    assert_weights(extract(plain, name)[1], received(query, key, attn.scale))


def test_pytorchs_own_attention_module_is_observed():
    attn = sharpened(torch.nn.MultiheadAttention(16, 2, batch_first=True))
    tokens = torch.randn(3, 5, 16)
    with recording(attn) as recorder:
        attn(tokens, tokens, tokens, need_weights=False)
    projected = F.linear(tokens, attn.in_proj_weight, attn.in_proj_bias)
    assert_weights(*recorder.received, received(*query_and_key(projected)))


@pytest.mark.parametrize(
    ("heads", "options"),
    [
        (4, {"attn_mask": torch.arange(100.0).reshape(4, 5, 5).sin(), "scale": 0.7}),
        (4, {"attn_mask": torch.arange(25).reshape(5, 5) % 3 > 0}),
        (4, {"is_causal": True}),
        (2, {"enable_gqa": True}),
    ],
)
def test_every_option_of_fused_attention_is_followed(heads, options):
    query, key = torch.randn(3, 4, 5, 8), torch.randn(3, heads, 5, 8)
    identity = torch.eye(5).expand(3, heads, 5, 5)
    with Recorder() as recorder:
        attention = F.scaled_dot_product_attention(query, key, identity, **options)
    assert_weights(*recorder.received, attention.mean((1, 2)))


def test_recording_ends_when_the_block_fails():
    block = torch.nn.Linear(2, 2)
    with pytest.raises(RuntimeError), recording(block) as recorder:
        block(torch.ones(3))
    torch.ones(1, 1, 2, 2).softmax(-1)
    assert not recorder.received


@pytest.mark.parametrize(
    ("architecture", "options"),
    [
        ("test_resnet", {}),
        ("swin_tiny_patch4_window7_224", {"embed_dim": 12, "img_size": 64}),
        ("samvit_base_patch16", VIT | {"window_size": 2, "global_attn_indexes": ()}),
        ("xcit_nano_12_p16_224", {"depth": 2}),
        ("hiera_tiny_224", {"embed_dim": 8, "img_size": 224}),
        ("sam2_hiera_tiny", {"embed_dim": 8}),
    ],
)
def test_without_global_attention_the_weights_are_equal(architecture, options):
    network = timm_network(timm.create_model(architecture, **options).eval(), None)
    size = options.get("img_size", 64)
    features = network.forward(torch.randn(2, 3, size, size), 1)
    assert features.attention is None
    torch.testing.assert_close(pool_weights(features, 3), torch.full((2, 9), 1 / 9))


@pytest.mark.parametrize(("grid", "count"), [(None, 17), (3, 10), (0, 1)])
def test_pixels_have_equal_weights(plain, cache, grid, count):
    tokens, weights = extract(plain, "pixels", grid=grid)
    assert weights.shape == tokens.shape[:2] == (10, count)
    assert weights.dtype == np.float32
    np.testing.assert_allclose(weights, 1 / count, rtol=1e-6)


def test_a_cell_has_the_attention_of_its_patches():
    attention = torch.rand(2, 25)
    features = Features(torch.ones(2, 1), torch.ones(2, 1, 4, 6), attention)
    cells = attention[:, 1:].reshape(2, 2, 2, 2, 3).sum((2, 4)).flatten(1)
    assert_weights(pool_weights(features, 2), torch.cat([attention[:, :1], cells], 1))
    assert pool_weights(features, 0).tolist() == [[1], [1]]


def test_overlapping_cells_split_the_patches_that_they_share():
    attention = torch.tensor([[10.0, 4, 2, 0, 0, 4, 0, 0, 0, 0]])
    features = Features(torch.ones(1, 1), torch.ones(1, 1, 3, 3), attention)
    assert_weights(pool_weights(features, 2), torch.tensor([[10.0, 6, 2, 1, 1]]))


def test_one_pass_caches_both_and_lost_weights_are_made_again(plain, cache, monkeypatch):
    loads = []

    def load(self, device):
        loads.append(self)
        torch.manual_seed(0)
        return timm_network(tiny(), open_clip.image_transform(32, is_train=False))

    monkeypatch.setattr(Timm, "load", load)
    _, first = extract(plain, "dino-b16", grid=3)
    np.testing.assert_array_equal(extract(plain, "dino-b16", grid=3)[1], first)
    assert len(loads) == 1
    next(cache.glob("features/*/weights.npy")).unlink()
    np.testing.assert_array_equal(extract(plain, "dino-b16", grid=3)[1], first)


def test_open_clip_never_runs_on_random_weights(plain, cache, caplog):
    save_clip(plain)
    caplog.clear()
    with pytest.raises(InputError, match="open_clip:Small/ cannot be loaded"):
        extract(plain, "open_clip:Small/")
    assert not caplog.records


@pytest.mark.parametrize(
    ("published", "told"),
    [({}, False), ({"mean": (0, 0, 0)}, True), ({"quick_gelu": True}, True)],
)
def test_a_file_is_not_run_unlike_published_weights_in_silence(
    plain, messages, monkeypatch, published, told
):
    name, *_ = save_clip(plain)
    tags = {"theirs": open_clip.pretrained._pcfg(**published)}
    monkeypatch.setitem(open_clip.pretrained._PRETRAINED, "Small", tags)
    find_backbone(name).tower(CPU)
    assert any("published as theirs" in text for text in messages) == told
