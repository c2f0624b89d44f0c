"""The encoding model's algebra, against scikit-learn, SciPy and dense formulas."""

import numpy as np
import pytest
import torch
from scipy.linalg import fractional_matrix_power
from scipy.optimize import minimize_scalar
from scipy.stats import multivariate_normal
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from hypbrena.tasks.encoding import kernels, regression, spectrum
from hypbrena.tasks.encoding.design import FOCUS, Design
from hypbrena.tasks.encoding.kernels import Stimuli
from hypbrena.tasks.encoding.noise import Noise, Trials
from hypbrena.tasks.encoding.regression import Regression, decompose
from hypbrena.tasks.encoding.spectrum import Spectrum

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def centred(*shape):
    x = torch.randn(*shape, dtype=torch.float64)
    return x - x.mean(0)


def dense(found):
    identity = torch.eye(len(found.vectors)).double()
    return found.times(found.values[:, None], identity, found.rotate(identity))


@pytest.mark.parametrize("shape", [(30, 8), (8, 30)], ids=["tall", "wide"])
def test_a_spectrum_of_rows_is_their_second_moments(shape):
    rows = centred(*shape)
    torch.testing.assert_close(dense(Spectrum.of_rows(rows)), rows.T @ rows / len(rows))


@pytest.mark.parametrize("kept", [5, 30], ids=["sought", "cut"])
def test_a_large_matrix_with_a_level_tail_loses_nothing(monkeypatch, kept):
    monkeypatch.setattr(spectrum, "KEPT", kept)
    strong, y = 30 * centred(40, 4), centred(40, 3)
    matrix = strong @ strong.T + 2 * torch.eye(40)
    found = Spectrum.of(matrix)
    assert found.vectors.shape == (40, kept)
    inverse = 1 / found.values[:, None]
    rotated, solved, then = found.rotate(y), torch.linalg.solve(matrix, y), centred(3, 2)
    torch.testing.assert_close(found.times(inverse, y, rotated), solved)
    each = inverse.expand(-1, 3)
    torch.testing.assert_close(found.times(each, y, rotated, then), solved @ then)
    torch.testing.assert_close(found.diagonal(inverse)[:, 0], matrix.inverse().diagonal())
    quadratic = (y.T @ matrix.inverse() @ y).diagonal()
    torch.testing.assert_close(inverse[:, 0] @ found.energies(y, rotated), quadratic)
    torch.testing.assert_close(found.counts() @ found.values.log(), matrix.logdet())


def test_one_penalty_gives_scikit_learns_ridge_and_its_left_out_errors(monkeypatch):
    monkeypatch.setattr(regression, "PENALTIES", torch.tensor([0.5]))
    x, y = centred(60, 80) / 80**0.5, centred(60, 3)
    found = Regression([decompose(x @ x.T)], y)
    (dual,) = found.duals()
    np.testing.assert_allclose(x.T @ dual, Ridge(0.5).fit(x, y).coef_.T, atol=1e-9)
    left_out = cross_val_predict(Ridge(0.5), x, y, cv=LeaveOneOut())
    # Here the mean has a weak penalty, where scikit-learn's has none.
    np.testing.assert_allclose(
        found.residuals(), y.numpy() - left_out, rtol=1e-3, atol=1e-3
    )


def test_a_lone_units_posterior_follows_scipys_likelihood(monkeypatch):
    penalties = [0.3, 3.0]
    monkeypatch.setattr(regression, "PENALTIES", torch.tensor(penalties))
    monkeypatch.setattr(regression, "_PRIOR_STEPS", 1)
    features, y = [centred(40, 9) / 3 for _ in range(2)], centred(40, 1)
    # The responses' contrasts: all directions but their mean.
    contrasts = torch.linalg.svd(torch.ones(1, 40).double()).Vh[1:]

    def likelihood(x, penalty):
        covariance = contrasts @ (x @ x.T + penalty * torch.eye(40)) @ contrasts.T

        def loss(log_scale):
            law = multivariate_normal(cov=np.exp(log_scale) * covariance.numpy())
            return -law.logpdf((contrasts @ y)[:, 0])

        return -minimize_scalar(loss).fun - np.log(40 + penalty) / 2

    expected = torch.tensor([likelihood(x, p) for x in features for p in penalties])
    found = Regression([decompose(x @ x.T) for x in features], y).posterior.flatten()
    torch.testing.assert_close(found, expected.softmax(0), rtol=1e-5, atol=1e-9)


def test_units_find_their_own_layer_and_place():
    features = torch.randn(200, 17, 2 * 3)
    design = Design(Stimuli(features, torch.arange(200), 2, CPU), True, 3, folded=False)
    top_left, bottom_right = features[:, [1, 2, 5, 6]], features[:, [11, 12, 15, 16]]
    drives = features[:, :, 3:], top_left, bottom_right
    y = torch.stack([x.flatten(1) @ torch.randn(x[0].numel()) for x in drives], 1)
    found = Regression(design.spectra, y - y.mean(0)).posterior.sum(1).argmax(0)
    # The whole, two layers, then nine windows in reading order.
    assert found.tolist() == [2, 3, 11]


@pytest.mark.parametrize("tokens", [1, 3, 4, 17])
def test_kernels_and_weights_are_the_dense_ones_in_any_chunks(monkeypatch, tokens):
    monkeypatch.setattr(kernels, "_CHUNK", 20 * tokens * 2)
    features, images = (5 + torch.randn(30, tokens, 2 * 5)).half(), torch.arange(5, 25)
    design = Design(Stimuli(features, images, 2, CPU), True, 3, folded=True)
    x = (features.double() - features[images].double().mean(0)).unflatten(2, (2, 5))
    beliefs = [design.whole, *(design.whole.lerp(b, FOCUS) for b in design.focused)]
    grams = [torch.einsum("itlf,ltu,julf->ij", x, b, x[images]).float() for b in beliefs]
    for gram in grams:
        assert gram[images].diagonal().mean() == pytest.approx(1, abs=1e-4)
    found, basis = Regression(design.spectra, centred(20, 4).float()), torch.randn(4, 2)
    expected = sum(k @ dual for k, dual in zip(grams, found.duals(), strict=True)) @ basis
    ours = x.flatten(1).float() @ design.weights(found, basis).flatten(0, 1)
    torch.testing.assert_close(ours, expected, rtol=1e-3, atol=1e-4)

    assert sorted(torch.cat([fold.held for fold in design.folds]).tolist()) == [*range(20)]
    for fold in design.folds:
        assert not torch.isin(fold.held, fold.train).any()
        own = x[images] - x[images][fold.train].mean(0)
        across = torch.einsum(
            "itlf,ltu,julf->ij", own[fold.held], beliefs[0], own[fold.train]
        )
        torch.testing.assert_close(fold.across, across.float(), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("units", [5, 60])
def test_whitening_is_by_the_pooled_covariance_of_the_usable_images(units):
    responses, shown = centred(36, units, 1), torch.arange(12).repeat(3)
    trials = Trials.of(responses, shown, True).binned(torch.ones(1, 1).double())
    residuals, usable = centred(10, units), torch.arange(10)
    within = np.mean([np.cov(responses[shown == i, :, 0].T) / 3 for i in usable], 0)
    covariance = (within + (residuals.T @ residuals / 10).numpy()) / 2
    deviation = covariance.diagonal() ** 0.5
    values, vectors = np.linalg.eigh(covariance / np.outer(deviation, deviation))
    floored = vectors * values.clip(0.8) @ vectors.T
    expected = fractional_matrix_power(floored, -0.5).real / deviation[:, None]
    noise, identity = Noise(residuals, trials, usable), torch.eye(units).double()
    np.testing.assert_allclose(noise.whitener(identity)(0.8), expected, atol=1e-8)
    np.testing.assert_allclose(noise.weights(identity, 0.8), expected, atol=1e-8)


@pytest.mark.parametrize("chunk", [1, 50, 10**6])
def test_trials_are_grouped_alike_in_chunks_of_any_size(monkeypatch, chunk):
    monkeypatch.setattr("hypbrena.tasks.encoding.noise._CHUNK", chunk)
    responses, shown = torch.randn(6, 5, 4), torch.tensor([2, 0, 2, 1, 0, 2])
    given = responses.clone()
    trials = Trials.of(given, shown, True)
    means = torch.stack([responses[shown == i].mean(0) for i in range(3)])
    scale = torch.tensor([1, 0, 0.5**0.5])[shown, None, None]
    deviations = ((responses - means[shown]) * scale)[shown != 1]
    torch.testing.assert_close(tuple(trials), (means, deviations, shown[shown != 1]))
    assert given.equal(responses)
