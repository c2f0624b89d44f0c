import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from data_modules import Batch
from hypbrena.objectives import Pairs
from hypbrena.report.relevance import contributions, windows


def of_linear_model(weight, responses, targets, tokens=()):
    def model(batch):
        brain = torch.einsum("nct,ctkd->nkd", batch.responses, weight) + 3
        return Pairs(brain, batch.targets, batch.image, None)

    ids = torch.arange(len(responses))
    batches = [Batch(responses[i], i, i, targets[i], i, i) for i in ids.split(77)]
    return contributions(model, batches, tokens)


def test_a_linear_models_contributions_add_up_to_the_correlation():
    torch.manual_seed(0)
    weight, responses = torch.randn(3, 4, 5, 2), 1 + torch.randn(200, 3, 4)
    brain = torch.einsum("nct,ctkd->nkd", responses, weight)
    targets = 2 + brain + torch.arange(5.0)[:, None] * 3 * torch.randn(200, 5, 2)
    b, y = ((x - x.mean(0)).numpy() for x in (brain, targets))
    expected = [np.corrcoef(b[:, k].ravel(), y[:, k].ravel())[0, 1] for k in (..., 1, 4)]
    found = of_linear_model(weight, responses, targets, [1, 4])
    assert found.sum((0, 1)).tolist() == pytest.approx(expected, abs=1e-5)


def test_a_channel_that_only_cancels_noise_has_weight_but_no_contribution():
    torch.manual_seed(0)
    signal, noise = torch.randn(2, 4000)
    responses = torch.stack([signal + noise, noise], 1)[..., None]
    weight = torch.tensor([1.0, -1.0]).reshape(2, 1, 1, 1)
    found = of_linear_model(weight, responses, signal[:, None, None])
    assert found.ravel().tolist() == pytest.approx([1, 0], abs=0.05)


@given(
    st.sampled_from([4, 100, 250, 256, 1000]), st.integers(-300, 300), st.integers(2, 4000)
)
def test_windows_hold_each_sample_once_between_round_bounds(rate, first, samples):
    times = (first + np.arange(samples)) / rate
    starts, edges = windows(times, samples)
    assert len(starts) == len(edges) - 1 <= 21
    assert not (edges[1:-1] % 100).any()
    window = np.searchsorted(starts, np.arange(samples), "right") - 1
    assert (edges[window] - 1e-3 <= 1000 * times).all()
    assert (1000 * times < edges[window + 1] - 1e-3).all()


def test_an_epoch_of_a_second_has_ten_windows():
    assert windows(np.arange(250) / 250, 250)[1].tolist() == [*range(0, 1001, 100)]
    assert windows(None, 3)[1].tolist() == [0, 1, 2, 3]
