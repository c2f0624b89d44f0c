from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import top_k_accuracy_score

from data_modules import InputError
from hypbrena.metrics import NWayRetrieval
from hypbrena.ranking import chance


def measure(scores, n_way, **options):
    values = NWayRetrieval(n_way, **options)(torch.as_tensor(scores))
    return {name: float(value) for name, value in values.items()}


def over_all_draws(scores, n_way, k):
    hits = [
        sum(row[j] >= row[i] for j in drawn) < k
        for i, row in enumerate(scores)
        for drawn in combinations([j for j in range(len(row)) if j != i], n_way - 1)
    ]
    return np.mean(hits)


@given(st.integers(2, 8), st.integers(2, 8), st.integers(1, 20), st.integers(0, 999))
def test_equals_the_mean_over_every_possible_draw(gallery, n_way, levels, seed):
    n_way = min(n_way, gallery)
    scores = np.random.default_rng(seed).integers(levels, size=(gallery, gallery))
    expected = {
        f"{direction}_top{k}": over_all_draws(matrix, n_way, k)
        for direction, matrix in (("brain_to_image", scores), ("image_to_brain", scores.T))
        for k in (1, 5)
    }
    expected["two_way"] = over_all_draws(scores, 2, 1)
    assert measure(scores.astype(float), n_way) == pytest.approx(expected)


@pytest.fixture
def scores():
    return np.random.default_rng(0).normal(size=(400, 400)) + 2 * np.eye(400)


@pytest.mark.parametrize("k", [1, 5])
def test_the_whole_gallery_gives_scikit_learns_top_k(scores, k):
    expected = top_k_accuracy_score(np.arange(400), scores, k=k)
    assert measure(scores, 400)[f"brain_to_image_top{k}"] == pytest.approx(expected)


def test_random_draws_are_seeded_and_close_to_the_exact_mean(scores):
    drawn, exact = measure(scores, 100, draws=30), measure(scores, 100)
    assert drawn == measure(scores, 100, draws=30) != exact
    assert drawn == pytest.approx(exact, abs=0.01)


def test_rows_are_brains():
    values = measure([[0.90, 0.80], [0.95, 0.99]], 2)
    assert (values["brain_to_image_top1"], values["image_to_brain_top1"]) == (1, 0.5)


@pytest.mark.parametrize("collapsed", ["brains", "images", "both"])
def test_a_collapsed_model_is_at_or_below_chance(collapsed):
    ranks = torch.arange(50.0).expand(50, 50)
    scores = {"brains": ranks, "images": ranks.T, "both": 0 * ranks}[collapsed]
    values = measure(scores, 20)
    assert all(values[name] <= level + 1e-9 for name, level in chance(20).items())


@pytest.mark.parametrize("column", [0, 1])
@pytest.mark.parametrize("bad", [torch.nan, torch.inf, -torch.inf])
def test_a_score_that_is_not_finite_is_an_error(bad, column):
    scores = torch.eye(3)
    scores[0, column] = bad
    with pytest.raises(InputError, match="not finite"):
        measure(scores, 3)


def test_a_gallery_smaller_than_n_is_an_error():
    with pytest.raises(ValueError, match="4-way"):
        measure(torch.eye(3), 4)
