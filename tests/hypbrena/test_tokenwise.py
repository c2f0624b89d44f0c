"""Token-wise alignment, against geoopt. test_models.py has what all models share."""

from functools import partial

import geoopt
import pytest
import torch
import torch.nn.functional as F

from data_modules import InputError
from hypbrena.geometry import Flat, Lorentz
from hypbrena.objectives import GlobalLocal, Pairs, Tokenwise, tokenwise
from tests.helpers import SHAPES, TINY, TINY_BRENA, random_batch, read_results, tiny_task
from tests.reference.lorentz import lift

CURVATURE = 2.0


def closeness(space, x, y):
    if space is Flat:
        return F.cosine_similarity(x, y, dim=-1)
    c = torch.tensor(CURVATURE).double()
    return -geoopt.Lorentz(1 / c).dist(lift(x, c), lift(y, c))


@pytest.mark.parametrize(
    "space", [Flat, partial(Lorentz, CURVATURE)], ids=["flat", "curved"]
)
def test_scores_are_means_over_corresponding_tokens(monkeypatch, space):
    monkeypatch.setattr(tokenwise, "_AT_ONCE", 2)
    task = tiny_task(space, objective=partial(Tokenwise, top_k=3)).double()
    brain, *others = task(random_batch(dtype=torch.float64))
    pairs = Pairs(brain, *(x[:5] for x in others))
    each = closeness(space, pairs.brain[:, None], pairs.image)
    third = pairs.weights.topk(3).values[:, -1:]
    shares = F.normalize(pairs.weights * (pairs.weights >= third), p=1)
    expected = each.mean(2), (each * shares).sum(2)
    torch.testing.assert_close(task.scores(pairs), expected, rtol=1e-6, atol=1e-6)


def test_a_token_is_entailed_beyond_its_images_token_and_not_before_it():
    objective = Tokenwise(SHAPES, Lorentz(), SHAPES.features, entailment=1)
    batch = random_batch()

    def entailment(brain):
        pairs = Pairs(brain, batch.targets, batch.image, batch.weights)
        return objective.loss(pairs)["entailment"].item()

    assert entailment(2 * batch.targets) == 0
    one_inward = batch.targets * torch.tensor([0.5, 2, 2, 2, 2])[:, None]
    aperture = (0.2 / batch.targets[:, 0].norm(dim=-1)).asin().mean().item()
    assert entailment(one_inward) == pytest.approx((torch.pi - aperture) / 5, abs=1e-5)


def test_without_a_head_the_widths_must_agree():
    with pytest.raises(InputError, match="image_head"):
        tiny_task(objective=partial(Tokenwise, image_head=False))


@pytest.mark.parametrize(
    ("base", "cross"), [(TINY_BRENA, "brena-lorentz"), (TINY, "hypbrain-local")]
)
def test_the_crosses_learn(fit, nsd, tmp_path, base, cross):
    options = f"--config={cross}", "--data.subjects=1"
    results = read_results(fit(nsd, tmp_path, *options, base=base))
    assert results["mean"]["two_way"] > 0.75
    assert "without_local" in results


def test_an_encoders_only_token_stands_for_all_and_other_numbers_are_refused(monkeypatch):
    monkeypatch.setattr(tokenwise, "_AT_ONCE", 2)
    batch, token = random_batch(), torch.randn(8, 1, SHAPES.features)
    objective = Tokenwise(SHAPES, Flat(), SHAPES.features, image_head=False)
    pairs = Pairs(*objective.embed(token, batch), batch.image, batch.weights)
    expected = F.cosine_similarity(token[:, None], batch.targets, dim=-1).mean(2)
    torch.testing.assert_close(objective.scores(pairs), expected)
    for each, count in ((objective, 2), (GlobalLocal(SHAPES, Flat(), SHAPES.features), 1)):
        with pytest.raises(InputError, match=f"they number {count} and 5"):
            each.embed(token.expand(-1, count, -1), batch)
