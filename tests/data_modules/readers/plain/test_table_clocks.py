"""Epochs whose events are made up are placed in time by their tables' onsets."""

import mne
import numpy as np
import pytest

from data_modules import BrainDataModule, InputError
from data_modules.readers.plain.layout import Plain
from data_modules.splits.exclusions import overlaps
from tests.helpers import write_plain
from tests.recordings import save

RANDOM = np.random.default_rng(0)
SAMPLES = np.cumsum(RANDOM.integers(10, 150, 40))
SHOWN = RANDOM.permutation(np.r_[:20, :20])
LENGTH = 60
KINDS = pytest.mark.parametrize("suffix", [".set", "-epo.fif"])


@pytest.fixture
def root(tmp_path):
    return write_plain(tmp_path, ())


def write(root, name, saved, listed=None, codes=1, baseline=None, **columns):
    """The epochs `saved`, each holding its image's number, and a table of rows `listed`."""
    values = SHOWN[saved, None, None] * np.full((2, LENGTH), 1e-6)
    events = np.c_[: len(saved), 0 * saved, (codes + 0 * SHOWN)[saved]]
    info = mne.create_info(["Oz", "Pz"], 100, "eeg")
    epochs = mne.EpochsArray(values, info, events, -0.1, baseline=baseline)
    file = save(epochs, root / "sub-01" / name)
    columns = {"image": [f"{i:02d}.png" for i in SHOWN], "onset": SAMPLES / 100} | columns
    rows = np.array([*columns.values()]).T[saved if listed is None else listed]
    table = file.with_name(f"{name.partition('.')[0]}.csv")
    table.write_text("\n".join(map(",".join, [columns, *rows])))


def touching(root, **options):
    spans = BrainDataModule(root, **options).open_layout().timing("sub-01").spans
    return np.array([overlaps(spans, span[None]) for span in spans])


NEAR = abs(SAMPLES - SAMPLES[:, None]) < LENGTH


@KINDS
def test_epochs_overlap_as_their_onsets_say_in_one_file_or_two(root, suffix):
    write(root, f"a{suffix}", np.arange(40))
    np.testing.assert_array_equal(touching(root), NEAR)
    np.testing.assert_array_equal(touching(root, split_version=3), np.eye(40))
    order = np.argsort(SHOWN < 5, kind="stable")
    write(root, f"a{suffix}", order[:30])
    write(root, f"b{suffix}", order[30:])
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


@KINDS
@pytest.mark.parametrize("told", ["run", "block", "files", "run-", None])
def test_runs_with_one_rhythm_and_other_starts_do_not_meet(root, suffix, told):
    run = np.arange(40) // 20
    onset = np.arange(40) % 20 + run / 2
    if told in ("files", "run-"):
        for i in (0, 1):
            write(root, f"{told}{i}{suffix}", np.flatnonzero(run == i), onset=onset)
    else:
        write(root, f"a{suffix}", np.arange(40), onset=onset, **{told or "other": run})
    assert Plain(root).trials("sub-01").images == [f"{i:02d}.png" for i in SHOWN]
    np.testing.assert_array_equal(touching(root), np.eye(40))


def test_short_blocks_may_restart_the_clock(root):
    block = np.arange(40) // 10
    write(root, "a.set", np.arange(40), onset=np.arange(40) % 10 + block / 4, block=block)
    np.testing.assert_array_equal(touching(root), np.eye(40))


def test_the_baseline_counts_outside_the_window(root):
    write(root, "a-epo.fif", np.arange(40), baseline=(-0.1, 0))
    np.testing.assert_array_equal(touching(root, window=(0.2, 0.5)), NEAR)
