"""Several layers at once, against the same layers one at a time."""

import pytest
import torch
import torch.nn.functional as F

from data_modules import BrainDataModule, InputError
from data_modules.backbones.layers import layer_indices, parse_layers
from tests.data_modules.backbones.test_features import VIT, save_timm


def targets(root, backbone, layer, grid=2):
    return BrainDataModule(root, backbone=backbone, layer=layer, grid=grid).targets


@pytest.mark.parametrize(
    ("depth", "expected"), [(1, [1, 1, 1, 1]), (12, [4, 6, 9, 12]), (24, [8, 12, 18, 24])]
)
def test_shares_suit_any_depth(depth, expected):
    layers = parse_layers(["33%", "50 %", "75.0%", -1])
    assert [index + 1 for index in layer_indices(layers, depth)] == expected


@pytest.mark.parametrize("layer", ["0%", "101%", "half", "0.5", [], [1, 2000]])
def test_a_layer_that_means_nothing_is_refused(layer):
    with pytest.raises(InputError, match=r"--data\.layer"):
        parse_layers(layer)


def test_layers_lie_side_by_side_in_the_order_given(plain, tmp_path):
    name, *_ = save_timm(tmp_path / "vit", "vit_tiny_patch16_224", **VIT)
    joined = targets(plain, name, [3, 1, -1])
    alone = {layer: targets(plain, name, layer) for layer in (1, 3)}
    assert torch.equal(joined.tokens, torch.cat([alone[n].tokens for n in (3, 1, 3)], 2))
    assert torch.equal(joined.weights, alone[3].weights)


def test_stages_of_unequal_size_are_padded_once_they_share_a_grid(plain, tmp_path):
    name, *_ = save_timm(tmp_path / "cnn", "test_resnet")
    narrow, wide = (targets(plain, name, layer).tokens for layer in (2, 4))
    assert narrow.shape[2] < wide.shape[2]
    padded = F.pad(narrow, (0, wide.shape[2] - narrow.shape[2]))
    assert torch.equal(targets(plain, name, [2, 4]).tokens, torch.cat([padded, wide], 2))
    with pytest.raises(InputError, match=r"Set --data\.grid"):
        targets(plain, name, [2, 4], grid=None)
