from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import pearsonr, zscore

from data_modules.errors import noting
from data_modules.inspection import values as scanning
from data_modules.inspection.values import scan, split_half
from data_modules.readers.base import Trials


def whole(trials):
    return trials


def recording(noise, images=400, repeats=4, voxels=30):
    """Each image's own pattern, of variance 1, in noise. Each repeat is a session."""
    random = np.random.default_rng(0)
    shown = np.concatenate([random.permutation(images) for _ in range(repeats)])
    responses = random.normal(size=(images, voxels))[shown]
    responses += noise * random.normal(size=responses.shape)
    sessions = np.arange(repeats).repeat(images)
    table = Trials(Path("a"), list(map(str, shown)), None, list(map(str, sessions)))
    return responses, table, shown


def reliability(responses, table, training=None):
    training = np.ones(len(responses), bool) if training is None else training
    return split_half(np.split(responses, [7, 50]), table, whole, training)


def test_reliability_is_spearman_brown_of_the_halves_correlation():
    responses, table, shown = recording(1, images=60, repeats=5)
    scores = zscore(responses.reshape(5, 60, -1)[:4], axis=1)
    ordered = [
        x[own.argsort()] for x, own in zip(scores, shown.reshape(5, -1), strict=False)
    ]
    r = pearsonr(ordered[0] + ordered[2], ordered[1] + ordered[3]).statistic
    found = reliability(responses, table)
    np.testing.assert_allclose(found.values, 2 * r / (1 + r), atol=1e-5)
    assert (found.repeats, found.images) == (4, 60)


@pytest.mark.parametrize("noise", [0, 1, 3, 1000])
@pytest.mark.parametrize("most", [4096, 800])
def test_reliability_is_the_share_of_signal_in_the_mean(noise, most, monkeypatch):
    monkeypatch.setattr(scanning, "MOST_TRIALS", most)
    responses, table, _ = recording(noise, voxels=100)
    found = reliability(responses, table)
    assert found.images == min(400, most // 4)
    assert found.percentiles(50) == [pytest.approx(1 / (1 + noise**2 / 4), abs=0.04)]


def test_sessions_levels_and_other_splits_change_nothing():
    responses, table, shown = recording(1)
    expected = reliability(responses, table, shown < 300).values
    responses = 1e4 + responses * np.arange(1, 5).repeat(400)[:, None]
    responses[shown >= 300] = np.nan
    found = reliability(responses, table, shown < 300).values
    np.testing.assert_allclose(found, expected, atol=1e-5)


def named(numbers):
    return list(map(str, numbers))


@pytest.mark.parametrize(("noise", "expected"), [(1000, 0), (1, 0.8)])
@pytest.mark.parametrize(
    ("part", "size"), [("sessions", 4), ("runs", 10), ("blocks", 10), ("blocks", 2)]
)
def test_a_level_that_an_images_repeats_share_is_no_signal(part, size, noise, expected):
    responses, table, shown = recording(noise, images=200, voxels=200)
    responses += noise * np.random.default_rng(1).normal(size=(200, 200))[shown // size]
    parts = {"sessions": named(0 * shown), "blocks": named(shown)}
    table = replace(table, **parts | {part: named(shown // size)})
    assert reliability(responses, table).percentiles(50) == [
        pytest.approx(expected, abs=0.05)
    ]


def test_runs_that_no_repeats_share_and_blocks_of_one_image_change_nothing():
    responses, table, shown = recording(1, images=60)
    parted = replace(table, runs=named(np.arange(240) // 3), blocks=named(shown))
    expected = reliability(responses, table).values
    np.testing.assert_allclose(reliability(responses, parted).values, expected)


def test_no_reliability_without_repeats_or_variance():
    responses, table, _ = recording(1, repeats=1)
    assert reliability(responses, table) is None
    responses, table, _ = recording(1)
    assert reliability(0 * responses, table) is None
    assert reliability(np.nan * responses, table) is None


def test_a_scan_finds_everything_across_chunks_and_files(monkeypatch):
    monkeypatch.setattr(scanning, "_CHUNK", 8)
    responses = np.random.default_rng(0).normal(size=(20, 4))
    responses[3:, 1], responses[:19, 2] = 5, 7
    responses[[4, 9], 0], responses[12, 3] = np.nan, np.inf
    with noting(found := []):
        constant = scan(np.split(responses, [11]), "ab", whole, np.arange(20) >= 3)
    assert constant.tolist() == [False, True, False, False]
    assert found[0].startswith("a has NaN or infinite values in 2 of 11 rows (4, 9)")
    assert "1 of 9 rows (1) and 1 of 4 voxels (3)" in found[1]
