from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import StandardScaler

from data_modules import BrainDataModule, InputError, ThingsEEGDataModule
from data_modules.readers.base import Trials
from data_modules.splits.draws import Shares, split_images
from data_modules.splits.exclusions import UNSEEN
from data_modules.splits.folds import image_fold
from tests.helpers import write_plain

SHARES = Shares(1, 0.1, 0.2, 0)


def table(images, **columns):
    names = [str(i) for i in images]
    return Trials(Path("trials.csv"), names, None, ["1"] * len(names), **columns)


def all_folds(tables, count, seed=0):
    tables = dict(enumerate(tables))
    return [
        image_fold(tables, count, i + 1, SHARES._replace(seed=seed))[0]
        for i in range(count)
    ]


@given(st.integers(2, 7), st.integers(30, 90), st.integers(0, 60), st.integers(0, 99))
def test_each_image_is_tested_once_and_folds_are_even_in_each_subject(k, n, shift, seed):
    seen = range(n), range(shift, shift + n)
    folds = all_folds(map(table, seen), k, seed)
    tested = Counter(name for fold in folds for name in fold if fold[name] == "test")
    assert tested == Counter(map(str, {*seen[0], *seen[1]}))
    for fold in folds:
        for own in seen:
            sides = Counter(fold[str(i)] for i in own)
            assert abs(sides["test"] - n / k) < 3
            assert sides["train"] > sides["val"] >= 2


@pytest.mark.parametrize(
    ("columns", "whole"),
    [
        ({"concepts": [i // 5 for i in range(60)]}, 5),
        ({"runs": [i // 10 for i in range(60)], "timed": True}, 10),
        ({"runs": [0] * 60, "blocks": [i // 6 for i in range(60)], "timed": True}, 6),
    ],
    ids=["concepts", "runs", "blocks"],
)
def test_concepts_runs_and_blocks_stay_whole(columns, whole):
    trials = table(range(60), **columns)
    for split in [*all_folds([trials], 3), split_images({0: trials}, SHARES)]:
        assert (
            len({(int(name) // whole, side) for name, side in split.items()}) == 60 / whole
        )
        assert set(split.values()) == {"train", "val", "test"}


def test_runs_that_share_their_images_or_are_not_timed_do_not_change_the_split():
    expected = split_images({0: table(range(60))}, SHARES)
    for trials in (
        table([*range(60)] * 4, runs=[i // 60 for i in range(240)], timed=True),
        table(range(60), runs=[i // 10 for i in range(60)]),
    ):
        assert split_images({0: trials}, SHARES) == expected


def test_folds_set_a_stated_split_aside_and_need_a_fold_for_rows(plain):
    data = BrainDataModule(plain, folds=4)
    assert (data.fold_count, BrainDataModule(plain).fold_count) == (4, 1)
    with pytest.raises(InputError, match=r"no fold is chosen.*1 to 4"):
        data.rows("test")
    folds = [
        BrainDataModule(plain, folds=4, fold=i, backbone="pixels") for i in range(1, 5)
    ]
    tested = [i for fold in folds for i in fold.rows("test")[0].image.tolist()]
    assert sorted(tested) == list(range(40))
    assert folds[0].describe()["protocol"] == (
        "4-fold cross-validation by image, on unseen images; the data's own split is set "
        "aside"
    )


@pytest.fixture
def in_runs(tmp_path):
    """Four runs of the same 20 images, except that one trial of the second has another."""
    root, shown = write_plain(tmp_path), np.tile(np.arange(20), 4)
    shown[39] = 30
    rows = (f"{i:02d}.png,{1 + t // 40},{1 + t // 20 % 2}" for t, i in enumerate(shown))
    (root / "sub-01/trials.csv").write_text("\n".join(["image,session,run", *rows]))
    return root


def test_leaving_a_run_out_tests_seen_images_with_training_statistics(in_runs):
    data = BrainDataModule(
        in_runs, folds="runs", fold=2, normalisation="pooled", backbone="pixels"
    )
    raw = np.load(in_runs / "sub-01/responses.npy")
    training = np.r_[:20, 60:80]
    scores = StandardScaler().fit(raw[training]).transform(raw)
    for side, rows in (("train", training), ("test", np.r_[20:39]), ("val", np.r_[40:60])):
        np.testing.assert_allclose(data.rows(side)[0].responses, scores[rows], atol=1e-6)
    found = data.describe()
    assert found["protocol"] == "leave-one-run-out over 4 runs, on images seen in training"
    assert found["subjects"]["sub-01"]["trials_left_out"] == {UNSEEN: 1}
    refit = data.without_validation()
    assert [len(refit.rows(side)[0].image) for side in ("train", "test")] == [60, 19]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fold": 1}, "needs --data.folds"),
        ({"folds": 1}, "from 2 to"),
        ({"folds": "run"}, "a number, or runs"),
        ({"folds": 3, "fold": 4}, "there are 3 folds"),
        ({"folds": 30, "fold": 1}, "at most 20"),
        ({"folds": "runs"}, "at least 3 runs.*column 'run'"),
    ],
    ids=str,
)
def test_folds_that_cannot_be_are_refused(plain, options, message):
    with pytest.raises(InputError, match=message):
        BrainDataModule(plain, **options).rows("test")


def test_folds_are_refused_where_whitening_has_seen_their_test_trials(things):
    with pytest.raises(InputError, match="would leak"):
        ThingsEEGDataModule(things("nice"), folds=2, fold=1).rows("test")


def test_that_refusal_comes_before_any_recording_is_cut(things, cache):
    with pytest.raises(InputError, match="would leak"):
        ThingsEEGDataModule(things("raw"), folds=2, fold=1).rows("test")
    assert not list(cache.rglob("*.npy"))


def in_parts(root, column, size, stated=False):
    """Arrays whose 40 images come in parts of `size` images, each twice."""
    root = write_plain(root)
    rows = [f"{t % 40:02d}.png,{t % 40 // size}" for t in range(80)]
    header = f"image,{column}" + ",split" * stated
    rows = [r + stated * (",train" if t % 4 else ",test") for t, r in enumerate(rows)]
    (root / "sub-01/trials.csv").write_text("\n".join([header, *rows]))
    return root


@pytest.mark.parametrize("options", [{}, {"folds": 4, "fold": 2}], ids=str)
@pytest.mark.parametrize("column", ["run", "block", "session"])
def test_arrays_keep_runs_blocks_and_small_sessions_whole(tmp_path, column, options):
    data = BrainDataModule(in_parts(tmp_path / "parts", column, 5), **options)
    sides = data.selection.sides["sub-01"]
    assert len({(t % 40 // 5, side) for t, side in enumerate(sides)}) == 8
    assert f"by {column}," in data.describe()["protocol"]
    assert "cautions" not in data.describe()
    by_image = BrainDataModule(data.root, split_by="image", **options)
    without = BrainDataModule(write_plain(tmp_path / "bare", split=False), **options)
    assert by_image.selection.sides == without.selection.sides
    assert f"{column}s with images of their own" in by_image.describe()["cautions"][0]


def test_large_sessions_are_kept_whole_only_if_their_offsets_would_stay(tmp_path):
    root = write_plain(tmp_path)
    rows = (f"{t % 40:02d}.png,{t % 40 // 10}" for t in range(160))
    (root / "sub-01/trials.csv").write_text("\n".join(["image,session", *rows]))
    for normalisation, unit in (("session", "image"), ("pooled", "session")):
        protocol = BrainDataModule(root, normalisation=normalisation).selection.protocol
        assert f"drawn by {unit}," in protocol


def test_runs_that_cannot_stay_whole_leave_the_draw_by_concept_alone():
    columns = {"concepts": [str(i // 5) for i in range(60)] * 2}
    expected = split_images({0: table([*range(60)] * 2, **columns)}, SHARES)
    columns |= {"runs": [0] * 60 + [1] * 60, "timed": True}
    assert split_images({0: table([*range(60)] * 2, **columns)}, SHARES) == expected


def test_a_stated_split_through_runs_is_pointed_out(tmp_path, in_runs, messages):
    data = BrainDataModule(in_parts(tmp_path / "parts", "run", 5, True), sessions=37)
    (caution,) = data.describe()["cautions"]
    assert "puts 8 runs with images of their own into both training and test" in caution
    assert messages == [caution]
    assert "cautions" not in BrainDataModule(in_runs).describe()


@pytest.mark.parametrize("folds", [{}, {"folds": 4, "fold": 2}], ids=str)
@pytest.mark.parametrize(
    ("normalisation", "repeats", "cautioned"),
    [("pooled", 8, True), ("none", 8, True), ("session", 1, True), ("session", 8, False)],
)
def test_a_session_whose_offset_spans_whole_runs_of_both_sides_is_pointed_out(
    tmp_path, normalisation, repeats, cautioned, folds
):
    """Two sessions of 20 images, in runs of 4. Too few trials leave the offsets in too."""
    root = write_plain(tmp_path)
    rows = [f"{i:02d}.png,{i // 20},{i // 4}" for i in range(40)] * repeats
    (root / "sub-01/trials.csv").write_text("\n".join(["image,session,run", *rows]))
    selection = BrainDataModule(root, normalisation=normalisation, **folds).selection
    assert "by run," in selection.protocol
    cautions = selection.cautions()
    assert len(cautions) == cautioned
    assert all("a session's trials have in common" in each for each in cautions)


def test_sessions_that_share_their_images_are_not_pointed_out(tmp_path):
    root = write_plain(tmp_path)
    rows = [f"{t % 40:02d}.png,{t // 40},{t % 40 // 4}" for t in range(80)]
    (root / "sub-01/trials.csv").write_text("\n".join(["image,session,run", *rows]))
    assert BrainDataModule(root, normalisation="none").selection.cautions() == []
