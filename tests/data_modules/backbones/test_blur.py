"""The prefixes blur: and projected:."""

import json

import numpy as np
import open_clip
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from torchvision.transforms.functional import gaussian_blur, pil_to_tensor, resize

from data_modules import BrainDataModule, InputError
from data_modules.backbones import find_backbone
from data_modules.backbones.blur import blurred_views, split_views
from tests.data_modules.backbones.test_features import (
    CLIP,
    VIT,
    assert_close,
    features,
    inputs,
    save_timm,
)


def test_the_views_are_the_described_blends():
    noise = np.random.default_rng(0).integers(0, 256, (12, 20, 3), np.uint8)
    image = Image.fromarray(noise).resize((300, 260), Image.Resampling.NEAREST)
    sharp = pil_to_tensor(resize(image, [224, 224])).float()
    offsets = torch.arange(224.0) - 112
    share = 0.5 * (-3 * (offsets.hypot(offsets[:, None]) / 157).clamp(max=1)).exp()
    for view, k in zip(blurred_views(image), (45, 51, 57), strict=True):
        blurred = gaussian_blur(sharp, k, 0.3 * ((k - 1) / 2 - 1) + 0.8)
        expected = share * sharp + (1 - share) * blurred
        assert (pil_to_tensor(view) - expected).abs().max() < 0.51


def test_each_view_has_the_inner_backbones_tokens_at_several_layers(plain, tmp_path):
    name = save_timm(tmp_path / "vit", "vit_tiny_patch16_224", **VIT)[0]
    options = {"layer": [1, 3], "grid": 2}
    ours = BrainDataModule(plain, backbone=f"blur:{name}", **options).targets
    views = {path: blurred_views(Image.open(path)) for path in (plain / "images").iterdir()}
    for index in range(3):
        for path, each in views.items():
            each[index].save(path, compress_level=0)
        expected = BrainDataModule(plain, backbone=name, **options).targets
        assert torch.equal(split_views(ours.tokens)[..., index], expected.tokens)
        assert torch.equal(ours.weights, expected.weights) == (index == 1)


@pytest.mark.parametrize(
    ("tower", "tokens"),
    [(CLIP["vision_cfg"], 17), ({"image_size": 32, "layers": [1] * 4, "width": 4}, 1)],
    ids=["transformer", "resnet"],
)
def test_the_projected_class_token_is_clips_embedding(plain, tmp_path, tower, tokens):
    (tmp_path / "Small.json").write_text(json.dumps(CLIP | {"vision_cfg": tower}))
    open_clip.add_model_config(tmp_path / "Small.json")
    model, _, transform = open_clip.create_model_and_transforms("Small")
    torch.save(model.state_dict(), tmp_path / "weights.pt")
    name = f"open_clip:Small/{tmp_path / 'weights.pt'}"
    ours, plainer = features(plain, f"projected:{name}"), features(plain, name)
    assert ours.shape == (40, tokens, 8)
    assert plainer.shape[2] != 8
    assert_close(ours[:, 0], model.eval().encode_image(inputs(plain, transform)))
    if tokens > 1:
        assert_close(ours, F.linear(plainer, model.visual.proj.T))


@pytest.mark.parametrize("name", ["clip-h14", "clip-rn50"])
def test_open_clip_knows_the_presets_weights(name):
    architecture, tag = find_backbone(name).name.split("/")
    assert open_clip.get_pretrained_cfg(architecture, tag)
    assert open_clip.get_model_config(architecture)["embed_dim"] == 1024


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("blur:file:features.npz", "must be followed by a network"),
        ("blur:blur:pixels", "must be followed by a network"),
        ("projected:dinov2-small", "only CLIP has such a projection"),
        ("blur:clip", "Unknown backbone 'clip'"),
    ],
)
def test_a_prefix_before_the_wrong_name_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        find_backbone(name)
