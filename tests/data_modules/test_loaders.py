import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from data_modules import InputError
from data_modules.batches import Rows, Targets
from data_modules.loaders import OrderedBatches, Source, TrainBatches

FEATURES = Targets(
    torch.arange(1000.0).reshape(-1, 1, 1),
    torch.arange(1000.0)[:, None],
    torch.zeros(1000, 0),
)


def subjects(counts):
    """Row r of subject s holds 100 s + r, and shows the image of that number."""
    numbers = [100 * s + torch.arange(count) for s, count in enumerate(counts)]
    return {s: Rows(each[:, None].float(), each) for s, each in enumerate(numbers)}


def epoch(counts, size, number=0, seed=0, rank=0, ranks=1):
    return TrainBatches(
        Source(subjects(counts), FEATURES), size, seed, lambda: number, rank, ranks
    )


def assert_paired(batch):
    assert batch.responses.flatten().tolist() == batch.image.tolist()
    assert batch.targets.flatten().tolist() == batch.image.tolist()
    assert batch.weights.flatten().tolist() == batch.image.tolist()
    assert batch.subject.tolist() == (batch.image // 100).tolist()


@given(
    st.lists(st.integers(3, 60), min_size=1, max_size=4),
    st.integers(12, 300),
    st.integers(1, 3),
)
def test_an_epoch_covers_every_trial_in_equal_shares(counts, size, ranks):
    loaders = [epoch(counts, size, rank=rank, ranks=ranks) for rank in range(ranks)]
    whole = loaders[0].batch_size
    assert whole % (len(counts) * ranks) == 0
    assert 0 <= min(size, len(counts) * max(counts)) - whole < len(counts) * ranks
    seen = set()
    for alone, *parts in zip(epoch(counts, whole), *loaders, strict=True):
        assert sorted(torch.cat([p.image for p in parts]).tolist()) == sorted(
            alone.image.tolist()
        )
        for part in parts:
            assert_paired(part)
            assert part.subject.bincount().tolist() == [
                whole // len(counts) // ranks
            ] * len(counts)
        seen.update(alone.image.tolist())
    assert len(seen) == sum(counts)
    assert len(loaders[0]) == len(list(loaders[0]))


def test_the_order_follows_the_seed_and_the_epoch():
    def order(**options):
        return torch.cat([batch.image for batch in epoch([40], 8, **options)]).tolist()

    assert order() == order()
    assert order(number=1) != order() != order(seed=1)


def test_a_batch_too_small_to_share_is_refused():
    with pytest.raises(InputError, match="at least 8"):
        epoch([9] * 4, 6, ranks=2)


def test_ordered_batches_give_each_row_once():
    loader = OrderedBatches(Source(subjects([5, 2]), FEATURES), 4)
    assert [b.image.tolist() for b in loader] == [[0, 1, 2, 3], [4], [100, 101]]
    assert len(loader) == 3
    for batch in loader:
        assert_paired(batch)
