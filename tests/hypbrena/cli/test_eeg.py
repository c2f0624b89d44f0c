"""BRENA on simulated EEG, within a subject and leaving one out."""

import shutil

import numpy as np
import pytest

from hypbrena.cli import main
from tests.helpers import TINY, TINY_BRENA, assert_identical, read_results, read_weights

BASE = [*TINY_BRENA, "--data.window=[0,0.6]", "--trainer.max_epochs=6"]
LOSO = ["--config=brena-loso", *BASE[1:], "--data.batch_size=32"]


def simulate(root, *options):
    small = [
        "--layout=neurobridge",
        "--concepts=10",
        "--test_images=40",
        "--test_repeats=1",
    ]
    main(["simulate", "things-eeg", str(root), *small, *options])
    return root


@pytest.fixture(scope="module")
def eeg(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("eeg"), "--subjects=1,2,3", "--signal=3")


def with_noise(root, copy, pattern):
    shutil.copytree(root, copy)
    for path in copy.glob(f"preprocessed_eeg/{pattern}"):
        np.save(
            path, np.random.default_rng(0).normal(size=np.load(path).shape).astype("f4")
        )
    return copy


def test_within_a_subject_it_learns_and_test_eeg_decides_nothing(fit, eeg, tmp_path):
    run = fit(eeg, tmp_path / "run", "--data.subjects=1", base=BASE)
    results = read_results(run)
    assert results["mean"]["two_way"] > 0.7
    assert results["without_local"]["mean"]["two_way"] > 0.7
    assert (
        results["protocol"].items()
        >= {"selection": "val/two_way", "gallery": "the images shown"}.items()
    )
    assert results["data"]["backbone"].keys() >= {"library", "layer", "grid"}
    assert (
        np.load(run / "scores/sub-01.npz")["images"][0]
        == "test_images/00001_new_0/new_0_01s.jpg"
    )

    noisy = with_noise(eeg, tmp_path / "noisy", "sub-*/test.npy")
    other = fit(noisy, tmp_path / "other", "--data.subjects=1", base=BASE)
    assert_identical(read_weights(other), read_weights(run))
    assert read_results(other)["choices"] == results["choices"]
    assert read_results(other)["mean"]["two_way"] == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize("average", ["--data.average=true", "--data.average=false"])
def test_shuffled_pairs_score_at_chance(fit, eeg, tmp_path, average):
    root = shutil.copytree(eeg, tmp_path / "data")
    for path in root.glob("preprocessed_eeg/sub-*/train.npy"):
        epochs = np.load(path)
        by_image = np.random.default_rng(0).permutation(epochs.reshape(100, -1))
        np.save(path, by_image.reshape(epochs.shape))
    run = fit(root, tmp_path / "run", average, "--trainer.max_epochs=2", base=BASE)
    assert read_results(run)["mean"]["two_way"] == pytest.approx(0.5, abs=0.12)


def test_no_signal_scores_at_chance(fit, tmp_path):
    root = simulate(tmp_path / "data", "--subjects=1", "--signal=0", "--test_images=150")
    two_way = read_results(fit(root, tmp_path / "run", base=BASE))["mean"]["two_way"]
    assert two_way == pytest.approx(0.5, abs=0.08)


def test_a_fold_is_the_same_alone_after_another_and_whatever_its_subject_gave(
    fit, eeg, tmp_path, capsys
):
    alone = fit(eeg, tmp_path / "alone", "--data.subjects=2", base=LOSO)
    results = read_results(alone)
    assert (list(results["subjects"]), results["protocol"]["training"]) == (
        ["sub-02"],
        "leave-subject-out",
    )
    assert list(results["validation"]["subjects"]) == ["sub-01", "sub-03"]
    assert results["mean"]["two_way"] > 0.7

    assert list(read_results(fit(eeg, tmp_path / "first", base=LOSO))["subjects"]) == [
        "sub-03"
    ]
    after = fit(eeg, tmp_path / "after", "--data.held_out=2", base=LOSO)
    assert read_results(after) == results
    noisy = with_noise(eeg, tmp_path / "noisy", "sub-02/*.npy")
    for run in (after, fit(noisy, tmp_path / "other", "--data.subjects=2", base=LOSO)):
        assert_identical(read_weights(run), read_weights(alone))

    capsys.readouterr()
    main(["test", str(alone)])
    assert f"{100 * results['mean']['two_way']:.1f}" in capsys.readouterr().out


def test_a_model_with_weights_for_each_subject_cannot_hold_one_out(
    fit, eeg, tmp_path, refusal
):
    for base in (TINY, ["--config=ridge", "--data.backbone=pixels"]):
        assert "never be trained" in refusal(
            fit, eeg, tmp_path, "--data.held_out=1", base=base
        )
    assert "no subject to train on" in refusal(
        fit, eeg, tmp_path, "--data.held_out=1,2,3", base=BASE
    )


def test_prepare_builds_all_that_fit_needs(fit, things, cache, tmp_path):
    main(["prepare", *BASE, f"--data.root={things('raw')}"])
    before = {path: path.stat().st_mtime_ns for path in cache.rglob("*")}
    fit(things("raw"), tmp_path / "run", base=BASE)
    assert {path: path.stat().st_mtime_ns for path in cache.rglob("*")} == before


def test_a_file_can_extend_a_preset(fit, plain, tmp_path):
    (tmp_path / "mine.yaml").write_text("extends: brena-small\ndata: {tokens: [0, 2, 4]}")
    run = fit(
        plain,
        tmp_path / "run",
        base=[f"--config={tmp_path / 'mine.yaml'}", "--data.backbone=pixels"],
    )
    assert read_weights(run)["encoder.fusion.weight"].shape == (3 * 768, 6)
