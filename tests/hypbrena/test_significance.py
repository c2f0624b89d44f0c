import itertools

import numpy as np
import pytest
from PIL import Image
from scipy import stats
from sklearn.metrics import roc_auc_score

from data_modules import BrainDataModule
from hypbrena import significance
from hypbrena.significance import Gallery, auc_gains, p_value, two_way_gains
from hypbrena.studies.resampling import resample
from tests.helpers import read_results, write_plain
from tests.recordings import write_stream


@pytest.fixture
def fewer(monkeypatch):
    monkeypatch.setattr(significance, "PERMUTATIONS", 199)


def gallery(scores, blocks=None):
    images = tuple(range(len(scores)))
    return Gallery(images, blocks or (0,) * len(images), two_way_gains(scores))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("blocks", ["000000", "012345", "010122", "011002"])
def test_it_is_the_share_of_all_pairings_that_keep_blocks_and_score_as_well(seed, blocks):
    blocks = np.array([*map(int, blocks)])
    together = blocks[:, None] == blocks
    subjects = np.random.default_rng(seed).integers(0, 5, (2, 6, 6)) + np.eye(6)

    def below(order):
        return (subjects < subjects[:, range(6), order][..., None]).sum()

    orders = map(list, itertools.permutations(range(6)))
    every = np.array([below(o) for o in orders if (together[o][:, o] == together).all()])
    found = p_value([[gallery(scores, tuple(blocks)) for scores in subjects]])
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


def test_a_likeness_within_blocks_is_not_taken_for_decoding(fit, tmp_path):
    """Two test blocks, each of one colour and with its own offset, fit half of the time."""
    root = write_plain(tmp_path / "data", images=60)
    block, random = np.arange(60) // 10, np.random.default_rng(0)
    for i, shade in enumerate(30 + 180 * (block % 2)):
        pixels = shade + random.integers(0, 9, (8, 8, 3))
        Image.fromarray(pixels.astype(np.uint8)).save(root / f"images/{i:02d}.png")
    responses = random.normal(size=(60, 6)) + 5 * (block[:, None] % 2)
    np.save(root / "sub-01/responses.npy", responses)
    rows = (f"{i:02d}.png,{b},{'test' if b > 3 else 'train'}" for i, b in enumerate(block))
    (root / "sub-01/trials.csv").write_text("\n".join(["image,block,split", *rows]))
    ridge = ["--config=ridge", "--data.backbone=pixels"]
    results = read_results(fit(root, tmp_path / "run", base=ridge))
    assert results["mean"]["two_way"] > 0.7
    assert results["p_value"] > 0.02
    assert resample(tmp_path / "run", "sub-01", 2).units == {"40.png", "50.png"}


def test_runs_that_share_their_images_are_not_resampled_whole(fit, tmp_path):
    root = write_plain(tmp_path / "data", images=60)
    # Some images lack a run, as if their trials had been rejected.
    shown = [(i, run) for run in range(3) for i in range(60) if i % 7 != run]
    np.save(root / "sub-01/responses.npy", np.random.default_rng(0).random((len(shown), 6)))
    rows = (f"{i:02d}.png,{run}" for i, run in shown)
    (root / "sub-01/trials.csv").write_text("\n".join(["image,run", *rows]))
    run = fit(root, tmp_path / "run", base=["--config=ridge", "--data.backbone=pixels"])
    found = resample(run, "sub-01", 2)
    assert found.units == found.images


def test_they_are_uniform_on_rapid_streams_with_drift_and_no_signal(fewer, tmp_path):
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
