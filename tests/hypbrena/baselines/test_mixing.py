import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from hypbrena.baselines.mixing import Mix, Mixer, soft_info_nce
from hypbrena.objectives.losses import info_nce

numbers = st.lists(st.integers(0, 3), min_size=2, max_size=12).map(torch.tensor)


@given(numbers)
def test_rows_are_blends_within_a_subject_and_the_targets_are_their_shares(subject):
    torch.manual_seed(len(subject))
    responses = torch.randn(len(subject), 2, 3)
    mixed, mix = Mixer(1, 2)(responses, subject)
    partner = torch.arange(len(subject)) + mix.offset
    assert sorted(partner.tolist()) == [*range(len(subject))]
    assert torch.equal(subject[partner], subject)
    torch.testing.assert_close(mixed.flatten(1), mix.targets() @ responses.flatten(1))
    two_ranks = Mix(*(x.repeat(2) for x in mix)).targets()
    assert torch.equal(two_ranks, torch.block_diag(mix.targets(), mix.targets()))


def test_the_weights_follow_the_beta_distribution_in_the_given_share_of_rows():
    torch.manual_seed(0)
    rows = torch.zeros(20_000, 1), torch.zeros(20_000, dtype=torch.long)
    weight = Mixer(0.3, 0.15)(*rows)[1].weight
    for bound in (1e-4, 0.1, 0.5, 0.9, 0.9999):
        expected = 0.3 * stats.beta.cdf(bound, 0.15, 0.15)
        assert (weight < bound).float().mean() == pytest.approx(expected, abs=0.01)


@given(numbers)
def test_hard_targets_give_info_nce_with_its_rule_for_repeated_images(ids):
    torch.manual_seed(len(ids))
    logits, eye = torch.randn(len(ids), len(ids)), torch.eye(len(ids))
    torch.testing.assert_close(soft_info_nce(logits, ids, eye, eye), info_nce(logits, ids))
