"""Images that the cache holds in another set are not encoded again."""

import shutil

import pytest
import torch

from data_modules.backbones.features import cached_features
from data_modules.backbones.pixels import Pixels
from data_modules.cache import digest
from data_modules.images import ImageFolder
from tests.helpers import assert_identical


@pytest.fixture
def encode(plain, cache):
    """Gives the features of the numbered images, and the numbers of those decoded."""

    class Watched(ImageFolder):
        def load(self, name):
            decoded.append(int(name[:2]))
            return super().load(name)

    def run(numbers, grid=2):
        decoded.clear()
        names, cpu = [f"{i:02d}.png" for i in numbers], torch.device("cpu")
        content = digest(images.identities(names))
        found = cached_features(Pixels(), -1, grid, images, names, content, cpu)
        return [part.clone() for part in found], sorted(set(decoded))

    decoded, images = [], Watched(plain / "images")
    return run


def test_a_set_is_put_together_from_others_with_the_values_of_a_fresh_one(encode, cache):
    mixed = [30, 2, 21, 9, 31, 0, 20]
    fresh, _ = encode(mixed)
    shutil.rmtree(cache)
    encode(range(12)), encode([20, 21])
    found, decoded = encode(mixed)
    assert decoded == [30, 31]
    assert_identical(found, fresh)


def test_a_subset_needs_no_network(encode, monkeypatch):
    whole, _ = encode(range(10))
    monkeypatch.delattr(Pixels, "load")
    assert_identical(encode([7, 1])[0], [part[[7, 1]] for part in whole])


def test_other_settings_and_changed_images_are_encoded(encode, plain):
    encode(range(4))
    assert encode([0, 1], grid=1)[1] == [0, 1]
    shutil.copy(plain / "images/30.png", plain / "images/01.png")
    assert encode([0, 1])[1] == [1]


def test_a_damaged_entry_lends_nothing(encode, cache):
    encode(range(4))
    next(cache.glob("features/*/tokens.npy")).write_bytes(b"")
    assert encode([0, 1])[1] == [0, 1]
