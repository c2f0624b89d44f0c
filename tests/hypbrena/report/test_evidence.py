import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_modules.errors import InputError
from hypbrena.report import evidence
from hypbrena.report.evidence import Relevance, choose_examples
from hypbrena.report.sections import pooled


@given(st.integers(2, 30), st.integers(1, 50), st.integers(0, 99))
def test_examples_are_the_best_matches_with_ties_against_the_right_one(size, levels, seed):
    scores = np.random.default_rng(seed).integers(levels, size=(size, size))
    _, _, *sides = choose_examples("sub-01", scores, [str(i) for i in range(size)])
    for matrix, shown, found, ranks in zip((scores, scores.T), *sides, strict=True):
        assert len(set(shown)) == min(5, size)
        assert ranks.tolist() == sorted(ranks)
        for query, matches, rank in zip(map(int, shown), found, ranks, strict=True):
            order = sorted(range(size), key=lambda i: (-matrix[query, i], i == query))
            assert [*map(int, matches)] == order[:5]
            assert rank == 1 + order.index(query)


def test_examples_span_the_ranks():
    scores = np.tri(100) - 0.5 * np.eye(100)
    ranks = choose_examples("sub-01", scores, [""] * 100).ranks
    assert ranks.tolist() == [[11, 31, 51, 71, 91]] * 2


def test_thumbnails_keep_their_names(tmp_path):
    colours = {"red": (255, 0, 0), "é <b>": (0, 0, 255), "grey": (90, 90, 90)}
    shape = evidence.THUMBNAIL, evidence.THUMBNAIL, 3
    given = {name: np.full(shape, rgb, np.uint8) for name, rgb in colours.items()}
    evidence.write_stimuli(tmp_path, given)
    for name, picture in given.items():
        assert np.abs(evidence.read_stimuli(tmp_path)[name] - picture.astype(int)).max() < 3


def test_a_later_format_or_a_pickle_is_refused(tmp_path, trap):
    np.savez(tmp_path / "report.npz", format=2, side="test")
    with pytest.raises(InputError, match="has the format 2"):
        evidence.read_evidence(tmp_path)
    np.savez(tmp_path / "report.npz", format=1, side=np.array([trap]))
    with pytest.raises(InputError, match=r"report\.npz cannot be read"):
        evidence.read_evidence(tmp_path)
    assert not trap.path.exists()


def test_pooling_averages_a_subjects_runs_and_skips_other_channels():
    def part(subject, value, channel="Oz"):
        values = np.full((1, 1, 1), value)
        return Relevance([subject], [channel], [0, 100], "ms", [0], values, -values)

    found = pooled([None, part("b", 1), part("a", 5), part("b", 3), part("a", 9, "Pz")])
    assert found.subjects.tolist() == ["b", "a"]
    assert found.values.ravel().tolist() == (-found.by_token).ravel().tolist() == [2, 5]
