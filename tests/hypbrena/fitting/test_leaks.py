"""Test data decides nothing, and nothing is learned where there is nothing."""

import csv
import shutil
from dataclasses import replace

import numpy as np
import pytest

from tests.helpers import (
    TINY,
    TINY_BRENA,
    TINY_LABELS,
    assert_identical,
    read_results,
    read_weights,
)

MODELS = {
    "hypbrain": TINY,
    "brena": TINY_BRENA,
    "ridge": ["--config=ridge", "--data.backbone=pixels", TINY[-1]],
}
every_model = pytest.mark.parametrize("base", MODELS.values(), ids=MODELS)


def altered(root, copy, change):
    """A copy of a plain data set, after `change(responses, is_test)` on each subject."""
    shutil.copytree(root, copy)
    for folder in copy.glob("sub-*"):
        rows = csv.DictReader((folder / "trials.csv").read_text().splitlines())
        responses = np.load(folder / "responses.npy")
        change(responses, np.array([row["split"] == "test" for row in rows]))
        np.save(folder / "responses.npy", responses)
    return copy


def scramble(responses, is_test):
    responses[is_test] = 50 * np.random.default_rng(0).normal(size=responses[is_test].shape)


def assert_at_chance(run):
    # 3.5 standard errors over 120 queries.
    mean = read_results(run)["mean"]
    assert mean["two_way"] == pytest.approx(0.5, abs=0.09)
    assert mean["brain_to_image_top1"] < 0.06


@every_model
@pytest.mark.parametrize("refit", [False, True])
def test_noise_for_test_responses_changes_no_bit_of_the_weights(
    fit, nsd_plain, tmp_path, base, refit
):
    noisy = altered(nsd_plain, tmp_path / "data", scramble)
    runs = [
        fit(root, tmp_path / name, f"--refit={str(refit).lower()}", base=base)
        for name, root in (("clean", nsd_plain), ("noisy", noisy))
    ]
    assert_identical(
        *(read_weights(run, "refit/best" if refit else "best") for run in runs)
    )
    assert read_results(runs[0])["mean"]["two_way"] > 0.85
    assert_at_chance(runs[1])


@every_model
def test_shuffled_pairs_score_at_chance(fit, nsd_plain, tmp_path, base):
    def shuffle(responses, is_test):
        responses[~is_test] = np.random.default_rng(0).permutation(responses[~is_test])

    assert_at_chance(
        fit(altered(nsd_plain, tmp_path / "data", shuffle), tmp_path / "run", base=base)
    )


@every_model
def test_no_signal_scores_at_chance(fit, simulation, tmp_path, base):
    replace(simulation, signal=0).write(tmp_path / "data")
    assert_at_chance(fit(tmp_path / "data", tmp_path / "run", base=base))


def test_labels_are_chosen_without_the_test_responses(fit, nsd_plain, tmp_path):
    noisy = altered(nsd_plain, tmp_path / "data", scramble)
    runs = [
        fit(root, tmp_path / str(i), base=TINY_LABELS)
        for i, root in enumerate((nsd_plain, noisy))
    ]
    assert_identical(*map(read_weights, runs))
    assert read_results(runs[1])["mean"]["auc"] == pytest.approx(0.5, abs=0.06)
