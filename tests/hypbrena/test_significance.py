import itertools

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from data_modules import BrainDataModule
from hypbrena import significance
from hypbrena.significance import Gallery, auc_gains, p_value, two_way_gains
from tests.recordings import write_stream


@pytest.fixture
def fewer(monkeypatch):
    monkeypatch.setattr(significance, "PERMUTATIONS", 199)


def gallery(scores):
    return Gallery(tuple(range(len(scores))), two_way_gains(scores))


@pytest.mark.parametrize("seed", range(3))
def test_it_is_the_share_of_all_pairings_that_score_as_well(seed):
    subjects = np.random.default_rng(seed).integers(0, 5, (2, 6, 6)) + np.eye(6)

    def below(order):
        return (subjects < subjects[:, range(6), order][..., None]).sum()

    every = np.array([below(order) for order in itertools.permutations(range(6))])
    found = p_value([[gallery(scores) for scores in subjects]])
    assert found == pytest.approx(np.mean(every >= every[0]), abs=0.015)


def test_any_pairing_of_the_gains_is_scikit_learns_auc():
    random = np.random.default_rng(0)
    logits, truth = random.integers(0, 6, (20, 4)), random.random((20, 4)) < 0.4
    truth[:, 3] = False
    for order in (np.arange(20), random.permutation(20)):
        expected = roc_auc_score(truth[order, :3], logits[:, :3])
        assert auc_gains(logits, truth)[range(20), order].mean() == pytest.approx(expected)


def ridge_gallery(x, y, new_x, new_y):
    x, new_x, y, new_y = x - x.mean(0), new_x - x.mean(0), y - y.mean(0), new_y - y.mean(0)
    gram = x @ x.T
    guesses = new_x @ x.T @ np.linalg.solve(gram + gram.trace() / 10 * np.eye(len(x)), y)
    return gallery(guesses @ (new_y / np.linalg.norm(new_y, axis=1, keepdims=True)).T)


@pytest.mark.parametrize("folds", [1, 5])
def test_on_noise_p_values_are_uniform(fewer, folds):
    random, values = np.random.default_rng(0), []
    tests = [np.arange(60) % 5 == fold for fold in range(folds)]
    for _ in range(600):
        x, y = random.normal(size=(60, 20)), random.normal(size=(60, 8))
        values.append(p_value([[ridge_gallery(x[~t], y[~t], x[t], y[t])] for t in tests]))
    assert stats.kstest(values, "uniform").pvalue > 0.01
    assert 0.025 < np.mean(np.array(values) <= 0.05) < 0.075


def test_so_they_are_on_rapid_streams_with_drift_and_no_signal(fewer, tmp_path):
    values = []
    for seed in range(30):
        write_stream(root := tmp_path / str(seed), images=48, runs=4, signal=0, seed=seed)
        data = BrainDataModule(root, backbone="pixels", grid=0)
        arrays = [
            part.flatten(1).double().numpy()
            for rows in (data.rows("train")[0], data.rows("test")[0])
            for part in (rows.responses, data.features[rows.image])
        ]
        values.append(p_value([[ridge_gallery(*arrays)]]))
    assert stats.kstest(values, "uniform").pvalue > 0.05
