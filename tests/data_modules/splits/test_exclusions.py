from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from data_modules.readers.base import Timing, Trials
from data_modules.splits.exclusions import OVERLAPPING, final_sides, overlaps

SPANS = st.lists(st.tuples(st.integers(0, 50), st.integers(0, 9)), max_size=9)


@given(SPANS, SPANS)
def test_spans_overlap_if_they_share_a_sample(ours, theirs):
    taken = {t for start, length in theirs for t in range(start, start + length + 1)}
    expected = [bool(taken & {*range(start, start + n + 1)}) for start, n in ours]
    arrays = (np.array(each, int).reshape(-1, 2).cumsum(1) for each in (ours, theirs))
    assert overlaps(*arrays).tolist() == expected


def test_validation_gives_way_to_the_test_and_training_to_both():
    planned = ["test"] * 2 + ["val"] * 3 + ["train"] * 4 + ["test"]
    timing = Timing(10 * np.arange(10)[:, None] + [0, 10], [""] * 9 + ["noisy"])
    assert final_sides(
        Trials(Path("trials.csv"), list("0123456789"), None, ["1"] * 10),
        planned,
        timing,
        False,
    ) == [
        *("test", "test", OVERLAPPING["val"], "val", "val", OVERLAPPING["train"]),
        *("train", "train", "train", "noisy"),
    ]
