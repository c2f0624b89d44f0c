"""Intervals and tests, on simulated experiments whose truth is known."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import average_precision_score, roc_auc_score

from hypbrena.metrics import NWayRetrieval
from hypbrena.studies import resampling
from hypbrena.studies.statistics import Sample, difference, estimate, holm

IMAGES = 60
WEIGHTS = resampling.image_weights(tuple(f"{i}.png" for i in range(IMAGES)))[:250]
METRICS = ("brain_to_image_top1", "image_to_brain_top5", "two_way")


def experiment(random, methods, subjects, seeds, seed_effect, skill=1.6):
    """Equally good methods on new images, of which some are easy and some are hubs.

    Gives each method's `Sample` for each metric.
    """
    ease, hubs = random.normal(0, 0.8, IMAGES), random.normal(0, 0.4, IMAGES)
    recordings = random.normal(0, 0.7, (subjects, IMAGES, IMAGES))
    found = []
    for _ in range(methods):
        liking, runs = random.normal(0, 0.3, IMAGES), []
        for luck in random.normal(0, seed_effect, seeds):
            signal = np.diag(skill + ease + liking + luck)
            scores = recordings + random.normal(0, 0.7, recordings.shape) + hubs + signal
            each = [resampling.image_values(own, 20) for own in scores]
            runs.append([np.mean([own[m] for own in each], 0) for m in METRICS])
        values = np.array(runs).transpose(1, 0, 2)
        shifts = (values - values.mean(2, keepdims=True)) @ WEIGHTS.T
        found.append(
            [Sample(v.mean(1), s, IMAGES) for v, s in zip(values, shifts, strict=True)]
        )
    return found


def covered(intervals):
    """The share that holds the truth, which is the mean of all the experiments."""
    value, low, high = np.array([(x.value, x.low, x.high) for x in intervals]).T
    return np.mean((low <= value.mean()) & (value.mean() <= high))


DESIGNS = {
    "one run": {"subjects": 1, "seeds": 1, "seed_effect": 0},
    "shared images": {"subjects": 4, "seeds": 1, "seed_effect": 0},
    "alike seeds": {"subjects": 1, "seeds": 3, "seed_effect": 0},
    "unlike seeds": {"subjects": 1, "seeds": 3, "seed_effect": 0.2},
}


@pytest.mark.parametrize("design", DESIGNS)
def test_intervals_cover_and_the_paired_test_holds_its_level(design):
    random = np.random.default_rng(0)
    trials = [experiment(random, 2, **DESIGNS[design]) for _ in range(400)]
    for i in range(len(METRICS)):
        assert 0.92 <= covered([estimate(own[i]) for t in trials for own in t]) <= 0.985
        tests = [difference(a[i], b[i]) for a, b in trials]
        assert 0.01 <= np.mean([test.p < 0.05 for test in tests]) <= 0.08
        assert all((test.p < 0.05) == (test.low * test.high > 0) for test in tests)


def on_noise(random, features, blocks, folds):
    """A linear decoder's two-way accuracy on noise with an offset for each of `blocks`."""
    noise, offsets = random.normal(size=(2, IMAGES, 40))
    responses, found, values = noise + offsets[blocks], [], []
    for test in np.split(np.arange(IMAGES), 5)[:folds]:
        x, y = (np.delete(each, test, 0) for each in (responses, features))
        scores = responses[test] @ (x.T @ y) @ features[test].T
        names, own = list(map(str, test)), list(map(str, blocks[test]))
        found.append(resampling.resampled(names, own, scores, None, 2))
        values.append(resampling.image_values(scores, 2)["two_way"].mean())
    whole = resampling.pooled(found)
    return resampling.over_subjects(np.mean(values)[None], [[whole]], "two_way")


@pytest.mark.parametrize(("folds", "size"), [(5, 1), (1, 3), (1, 6), (5, 6)])
def test_intervals_cover_with_folds_and_with_blocks_that_have_an_offset(folds, size):
    random, blocks, trials = np.random.default_rng(0), np.arange(IMAGES) // size, []
    for _ in range(400):
        own, shared = random.normal(size=(2, IMAGES, 12))
        features = own + 2 * shared[blocks]
        trials.append([on_noise(random, features, blocks, folds) for _ in range(2)])
    assert 0.91 <= covered([estimate(own) for pair in trials for own in pair]) <= 0.985
    assert 0.01 <= np.mean([difference(*pair).p < 0.05 for pair in trials]) <= 0.09


def in_own_runs(random, ease, runs):
    """The mean two-way accuracy of subjects who saw the same images in their own `runs`."""
    names, found, values = list(map(str, range(IMAGES))), [], []
    signal = ease + random.normal(0, 0.4, IMAGES)
    for own in runs:
        offsets = random.normal(0, 0.4, IMAGES)[own]
        scores = random.normal(0, 0.7, (IMAGES, IMAGES)) + np.diag(signal + offsets)
        units = [names[first] for first in (own[:, None] == own).argmax(1)]
        found.append(resampling.resampled(names, units, scores, None, 2))
        values.append(resampling.image_values(scores, 2)["two_way"].mean())
    return resampling.over_subjects(np.mean(values)[None], [found], "two_way")


def test_intervals_cover_where_subjects_share_images_but_not_runs():
    random, trials = np.random.default_rng(0), []
    runs = [random.permutation(IMAGES) % 10 for _ in range(6)]
    for ease in random.normal(1, 0.7, (300, IMAGES)):
        trials.append([in_own_runs(random, ease, runs) for _ in range(2)])
    assert 0.92 <= covered([estimate(own) for pair in trials for own in pair]) <= 0.985
    assert 0.01 <= np.mean([difference(*pair).p < 0.05 for pair in trials]) <= 0.08


def test_label_intervals_cover():
    random, found = np.random.default_rng(0), []
    for _ in range(400):
        truth = random.random((IMAGES, 4)) < [0.5, 0.3, 0.2, 0.15]
        logits = truth * random.normal(1.2, 0.5, (IMAGES, 1)) + random.normal(
            -1, 1, truth.shape
        )
        values = resampling.label_scores(logits, truth, np.full((1, IMAGES), 1 / IMAGES))
        shifts = resampling.label_shifts(logits, truth, WEIGHTS)
        found.append([estimate(Sample(values[m], shifts[m][None], IMAGES)) for m in values])
    for intervals in zip(*found, strict=True):
        assert 0.91 <= covered(intervals) <= 0.985


def test_with_one_seed_the_paired_test_is_students():
    random = np.random.default_rng(1)
    weights = resampling.image_weights(tuple(map(str, range(IMAGES))))
    first = random.random(IMAGES)
    second = first + random.normal(0.02, 0.05, IMAGES)
    a, b = (
        Sample(x.mean()[None], (weights @ (x - x.mean()))[None], IMAGES)
        for x in (first, second)
    )
    found, expected = difference(a, b), stats.ttest_rel(first, second)
    assert (found.low, found.high) == pytest.approx(
        expected.confidence_interval(), abs=1e-3
    )
    assert found.p < 0.05 < stats.ttest_ind(first, second).pvalue


def test_an_interval_has_a_width_when_every_image_is_missed():
    missed = Sample(np.zeros(1), np.zeros((1, 100)), 200)
    expected = stats.binomtest(0, 200).proportion_ci(method="wilson")
    assert estimate(missed)[2:4] == pytest.approx(expected, abs=5e-4)
    assert difference(missed, missed).p == 1


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])


@given(st.integers(2, 30), st.integers(0, 30), st.integers(0, 1000))
def test_images_values_average_to_the_runs_scores(n_way, more, seed):
    scores = np.random.default_rng(seed).integers(0, 9, (n_way + more,) * 2).astype(float)
    expected = NWayRetrieval(n_way)(torch.from_numpy(scores))
    found = resampling.image_values(scores, n_way)
    assert {k: v.mean() for k, v in found.items()} == pytest.approx(
        {k: float(v) for k, v in expected.items()}, abs=1e-8
    )


def test_weighted_label_scores_are_scikit_learns():
    random = np.random.default_rng(0)
    truth = random.random((IMAGES, 4)) < [0.5, 0.2, 0.1, 0]
    logits = (truth + random.normal(size=truth.shape)).round(1)
    found = resampling.label_scores(logits, truth, WEIGHTS[:3])
    for name, score in (("map", average_precision_score), ("auc", roc_auc_score)):
        expected = [
            score(truth[:, :3], logits[:, :3], sample_weight=w) for w in WEIGHTS[:3]
        ]
        assert found[name] == pytest.approx(expected, abs=1e-5)


def test_an_images_weight_follows_its_name():
    first, second = (
        resampling.image_weights(("a", "b")),
        resampling.image_weights(("c", "b", "a")),
    )
    np.testing.assert_allclose(first[:, 0] / first[:, 1], second[:, 2] / second[:, 1])
