"""Epochs whose events are made up are placed in time by their tables' onsets."""

import mne
import numpy as np
import pytest

from data_modules import InputError
from data_modules.readers.plain.layout import Plain
from data_modules.splits.exclusions import overlaps
from tests.helpers import write_plain
from tests.recordings import save

RANDOM = np.random.default_rng(0)
SAMPLES = np.cumsum(RANDOM.integers(40, 90, 40))
SHOWN = RANDOM.permutation(np.r_[:20, :20])
LENGTH = 60
KINDS = pytest.mark.parametrize("suffix", [".set", "-epo.fif"])


@pytest.fixture(autouse=True)
def quiet():
    with mne.use_log_level("error"):
        yield


@pytest.fixture
def root(tmp_path):
    return write_plain(tmp_path, ())


def write(root, name, saved, listed=None, codes=1, **columns):
    """The epochs `saved`, each holding its image's number, and a table of rows `listed`."""
    values = SHOWN[saved, None, None] * np.full((2, LENGTH), 1e-6)
    events = np.c_[: len(saved), 0 * saved, (codes + 0 * SHOWN)[saved]]
    info = mne.create_info(["Oz", "Pz"], 100, "eeg")
    file = save(mne.EpochsArray(values, info, events), root / "sub-01" / name)
    columns = {"image": [f"{i:02d}.png" for i in SHOWN], "onset": SAMPLES / 100} | columns
    rows = np.array([*columns.values()]).T[saved if listed is None else listed]
    table = file.with_name(f"{name[0]}.csv")
    table.write_text("\n".join(map(",".join, [columns, *rows])))


def touching(root):
    spans = Plain(root).timing("sub-01").spans
    return np.array([overlaps(spans, span[None]) for span in spans])


NEAR = abs(SAMPLES - SAMPLES[:, None]) < LENGTH


@KINDS
def test_epochs_overlap_as_their_onsets_say_in_one_file_or_two(root, suffix):
    write(root, f"a{suffix}", np.arange(40))
    np.testing.assert_array_equal(touching(root), NEAR)
    order = np.r_[:40:2, 1:40:2]
    write(root, f"a{suffix}", order[:20])
    write(root, f"b{suffix}", order[20:])
    np.testing.assert_array_equal(touching(root), NEAR[order][:, order])


@KINDS
@pytest.mark.parametrize("named", [False, True])
def test_runs_whose_clocks_start_anew_do_not_meet(root, suffix, named):
    run = np.arange(40) // 20
    onset = (SAMPLES - run * SAMPLES[19]) / 100
    write(root, f"a{suffix}", np.arange(40), onset=onset, **{"run": run} if named else {})
    np.testing.assert_array_equal(touching(root), NEAR & (run == run[:, None]))


@KINDS
@pytest.mark.parametrize("onset", [0 * SAMPLES, RANDOM.random(40), ["n/a"] * 40], ids=type)
def test_onsets_that_are_no_clock_make_nothing_overlap(root, suffix, onset):
    write(root, f"a{suffix}", np.arange(40), onset=onset)
    np.testing.assert_array_equal(touching(root), np.eye(40))


@pytest.mark.parametrize("sorted_too", [False, True])
def test_a_sorted_table_is_paired_with_eeglabs_epochs_by_codes_or_refused(root, sorted_too):
    order = SHOWN.argsort()
    saved = order if sorted_too else np.arange(40)
    write(root, "a.set", saved, order, codes=1 + SHOWN)
    layout = Plain(root)
    held = layout.responses("sub-01")[0][:, 0, 0]
    assert layout.trials("sub-01").images == [f"{round(1e6 * x):02d}.png" for x in held]
    write(root, "a.set", saved, order)
    with pytest.raises(InputError, match="Sort the table by run and onset"):
        Plain(root).trials("sub-01")


def test_runs_that_could_be_one_sorted_table_are_told_by_their_column(root):
    run = np.arange(40) // 20
    onset = 2 * (np.arange(40) % 20) + run
    write(root, "a.set", np.arange(40), onset=onset)
    with pytest.raises(InputError, match="add a column 'run'"):
        Plain(root).trials("sub-01")
    write(root, "a.set", np.arange(40), onset=onset, run=run)
    assert Plain(root).trials("sub-01").images == [f"{i:02d}.png" for i in SHOWN]
