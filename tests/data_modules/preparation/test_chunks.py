from pathlib import Path

import numpy as np
import pytest

from data_modules import InputError
from data_modules.preparation import store


@pytest.fixture(autouse=True, params=[1, 50, 10_000])
def chunk(request, monkeypatch):
    monkeypatch.setattr(store, "_CHUNK", request.param)


def test_blocks_are_joined_in_order_and_the_first_fault_is_named():
    values = np.random.default_rng(0).normal(size=(30, 3, 4)).astype(np.float16)
    blocks, sources = np.split(values, [13]), [Path("first"), Path("second")]
    recipe = store.Recipe((2, 2), crop=([2, 0], (1, 3)))
    expected = values[:, [2, 0], 1:3].reshape(30, 4)
    np.testing.assert_array_equal(store.joined(blocks, sources, recipe), expected)
    values[[20, 29], 0, 1] = np.nan
    with pytest.raises(InputError, match=r"second: .* nan in row 7, column 2"):
        store.joined(blocks, sources, recipe)


def test_each_row_is_its_own_groups_mean():
    random = np.random.default_rng(0)
    values = random.normal(size=(20, 5)).astype(np.float32)
    groups = np.split(random.permutation(20), [1, 2, 5, 7, 8, 12, 15, 19])
    chunks = store.model_chunks(values, np.full(20, "1"), groups, None, (5,))
    expected = [values[rows].mean(0) for rows in groups]
    np.testing.assert_array_equal(np.concatenate(list(chunks)), expected)
