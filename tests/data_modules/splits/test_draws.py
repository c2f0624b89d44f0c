from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_modules import InputError
from data_modules.readers.base import Trials
from data_modules.splits.draws import split_images


def table(images, splits=None):
    return Trials(Path("trials.csv"), [str(i) for i in images], splits, ["1"] * len(images))


def split(*tables, seed=0):
    return split_images(dict(enumerate(tables)), 0.1, 0.2, seed)


@pytest.mark.parametrize(("images", "drawn"), [(540, 54), (30, 8)])
def test_validation_is_a_tenth_of_the_training_images_and_at_least_8(images, drawn):
    sides = split(table(range(images + 5), ["train"] * images + ["test"] * 5))
    assert Counter(sides.values()) == {"train": images - drawn, "val": drawn, "test": 5}
    assert all(sides[str(i)] == "test" for i in range(images, images + 5))


def test_stated_validation_images_are_kept_and_none_are_added():
    sides = ["train"] * 20 + ["val"] * 2 + ["test"] * 2
    assert list(split(table(range(24), sides)).values()) == sides


@given(st.permutations([*range(100)] * 2), st.integers(0, 99))
def test_a_drawn_split_depends_on_the_names_and_the_seed_alone(shown, seed):
    sides = split(table(shown), seed=seed)
    assert Counter(sides.values()) == {"train": 72, "val": 8, "test": 20}
    assert sides == split(table(range(100)), table(shown), seed=seed)
    assert sides.items() <= split(table(range(200, 300)), table(shown), seed=seed).items()
    assert sides != split(table(shown), seed=seed + 1)


def test_an_image_on_both_sides_is_refused_within_and_across_subjects():
    with pytest.raises(InputError, match=r"image 7 .* both sides"):
        split(table([7, 7], ["train", "test"]))
    with pytest.raises(InputError, match=r"image 7 .* both sides"):
        split(table([7], ["val"]), table([7], ["train"]))
    with pytest.raises(InputError, match="no split column"):
        split(table([7], ["val"]), table([7]))
