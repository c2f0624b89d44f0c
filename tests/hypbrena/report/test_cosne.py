import geoopt
import numpy as np
import pytest
import torch
from scipy.spatial.distance import squareform
from scipy.stats import spearmanr
from sklearn.manifold._t_sne import _joint_probabilities

from hypbrena.report.cosne import GAMMA, affinities, cosne, divergence
from tests.helpers import points

BALL = geoopt.PoincareBall(torch.tensor(1.0, dtype=torch.float64))


def distances(places):
    places = torch.as_tensor(places)
    return BALL.dist(places[:, None], places)


def test_affinities_are_scikit_learns():
    cloud = np.random.default_rng(0).normal(size=(60, 5))
    apart = np.linalg.norm(cloud[:, None] - cloud, axis=-1)
    expected = squareform(_joint_probabilities(apart**2, 12, 0))
    np.testing.assert_allclose(affinities(apart, 12), expected, atol=1e-6)


def test_the_divergence_and_its_slopes_are_as_printed():
    random, others = np.random.default_rng(0), ~torch.eye(12, dtype=torch.bool)
    joint = squareform(random.random(66))
    joint /= joint.sum()
    polar = torch.tensor(random.uniform(0.1, 3, (2, 12)), requires_grad=True)
    radii, angles = polar
    places = (radii / 2).tanh()[:, None] * torch.stack([angles.cos(), angles.sin()], 1)
    kernel = GAMMA**2 / (distances(places)[others] ** 2 + GAMMA**2)
    expected = -(torch.tensor(joint)[others] * (kernel / kernel.sum()).log()).sum()
    expected.backward()
    value, *slopes = divergence(*polar.numpy(force=True), joint)
    assert value == pytest.approx(expected.item())
    np.testing.assert_allclose(slopes, polar.grad, atol=1e-9)


@pytest.mark.parametrize("span", [(0.05, 0.2), (0.3, 1), (1, 3), (4, 4.1)])
def test_planted_clusters_and_the_order_of_radii_are_kept(span):
    random, cluster = np.random.default_rng(0), np.arange(150) % 5
    directions = random.normal(size=(5, 32))[cluster] + 0.5 * random.normal(size=(150, 32))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    radii = random.uniform(*span, 150)
    places = cosne(np.sinh(radii)[:, None] * directions)
    neighbours = distances(places).argsort(1)[:, 1:6].numpy()
    assert (cluster[neighbours] == cluster[:, None]).mean() > 0.95
    drawn = BALL.dist0(torch.tensor(places)).numpy()
    assert spearmanr(drawn, radii).statistic > 0.99
    np.testing.assert_allclose(drawn, radii, atol=0.05)


@pytest.mark.parametrize("count", [2, 4, 30])
@pytest.mark.parametrize("radius", [0, 1, 12])
def test_few_or_equal_points_stay_in_the_disk(count, radius):
    spread = points(count, 3, radius=radius).numpy()
    for cloud in (spread, spread[[0] * count]):
        assert (np.linalg.norm(cosne(cloud), axis=1) < 1).all()
