"""However one stream's epochs are arranged, they keep their images and their overlaps."""

from dataclasses import dataclass

import mne
import numpy as np
import pandas as pd
import pytest

from data_modules import BrainDataModule, InputError
from data_modules.splits.exclusions import overlaps
from tests.helpers import write_plain
from tests.recordings import save

IMAGES, LENGTH = 6, 60


@dataclass
class Stream:
    """Each block shows each image once, never twice in a row. An epoch holds its row."""

    root: object
    blocks: int = 6

    def __post_init__(self):
        random, shown = np.random.default_rng(0), []
        while len(shown) < IMAGES * self.blocks:
            if (order := random.permutation(IMAGES))[0] not in shown[-1:]:
                shown += order.tolist()
        self.shown, self.rows = np.array(shown), np.arange(len(shown))
        self.block, self.sorted = self.rows // IMAGES, self.shown.argsort(kind="stable")
        gaps = random.integers(20, 30, len(shown)) + 700 * (self.rows % IMAGES == 0)
        self.samples = gaps.cumsum()
        self.onset = self.samples / 100
        starts = self.onset[::IMAGES] - random.uniform(0, 0.3, self.blocks)
        self.restarting = self.onset - starts[self.block]
        self.names = [f"{i:02d}.png" for i in shown]

    def epochs(self, rows, real=False):
        events = np.c_[self.samples[rows] if real else np.arange(len(rows)), 0 * rows]
        values = rows[:, None, None] * np.full((2, LENGTH), 1e-6)
        info = mne.create_info(["Oz", "Pz"], 100, "eeg")
        return mne.EpochsArray(values, info, np.c_[events, 1 + self.shown[rows]])

    def write(self, name, saved, listed=None, epochs=None, **columns):
        file = save(epochs or self.epochs(saved), self.root / "sub-01" / name)
        table = pd.DataFrame({"image": self.names} | columns)
        path = file.with_name(f"{name.partition('.')[0]}.csv")
        table.iloc[saved if listed is None else listed].to_csv(path, index=False)

    def read(self, **options):
        """Whether all images are right, and the numbers of overlaps missed and made up."""
        layout = BrainDataModule(self.root, **options).open_layout()
        rows = (
            (1e6 * np.concatenate(layout.responses("sub-01"))[:, 0, 0]).round().astype(int)
        )
        right = layout.trials("sub-01").images == [self.names[row] for row in rows]
        spans, at = layout.timing("sub-01").spans, self.samples[rows]
        found = np.array([overlaps(spans, span[None]) for span in spans])
        near = abs(at - at[:, None]) < LENGTH
        return right, (near & ~found).sum(), (found & ~near).sum()


EXACT = True, 0, 0


@pytest.fixture
def stream(tmp_path):
    return Stream(write_plain(tmp_path, ()))


@pytest.mark.parametrize("column", ["run", "block", "session"])
@pytest.mark.parametrize("kind", ["real events", "made-up events", "EEGLAB"])
def test_a_table_sorted_by_image_may_have_another_run_in_every_row(stream, kind, column):
    columns = {"onset": stream.onset, column: stream.block}
    if kind == "real events":
        epochs = stream.epochs(stream.rows, real=True)
        stream.write("a-epo.fif", stream.rows, stream.sorted, epochs, **columns)
    else:
        stream.write("a.set" if kind == "EEGLAB" else "a-epo.fif", stream.sorted, **columns)
    assert stream.read() == EXACT


@pytest.mark.parametrize("in_order", [False, True])
def test_the_many_repeats_of_an_image_are_no_clock_of_their_own(stream, in_order):
    stream = Stream(stream.root, blocks=24)
    saved = stream.rows if in_order else stream.sorted
    stream.write("a.set", saved, stream.sorted, onset=stream.onset)
    assert stream.read() == EXACT
    # A stored run keeps what it was made with.
    assert stream.read(split_version=4) != EXACT


def test_a_file_for_each_image_is_no_clock_of_its_own(stream):
    for image in range(IMAGES):
        stream.write(
            f"{image}-epo.fif", stream.rows[stream.shown == image], onset=stream.onset
        )
    assert stream.read() == EXACT


def test_sorted_blocks_may_restart_the_clock_in_one_file_or_in_their_own(stream):
    stream.write("0-epo.fif", stream.sorted, onset=stream.restarting, block=stream.block)
    assert stream.read() == EXACT
    for block in range(stream.blocks):
        own = stream.sorted[stream.block[stream.sorted] == block]
        stream.write(f"{block}-epo.fif", own, onset=stream.restarting)
    assert stream.read() == EXACT


def test_blocks_that_restart_the_clock_are_joined_across_files(stream):
    for name, own in {"train": stream.shown > 1, "test": stream.shown <= 1}.items():
        columns = {"onset": stream.restarting, "block": stream.block}
        stream.write(f"{name}-epo.fif", stream.rows[own], **columns)
    assert stream.read() == EXACT


def test_unnamed_runs_that_restart_the_clock_are_joined_across_files(stream):
    stream = Stream(stream.root, blocks=40)
    half = stream.rows >= 120
    onset = stream.onset - half * (stream.onset[120] - stream.onset[0] - 0.05)
    for name, own in {"train": stream.shown > 1, "test": stream.shown <= 1}.items():
        stream.write(f"{name}-epo.fif", stream.rows[own], onset=onset)
    assert stream.read() == EXACT


def test_made_up_events_may_have_holes(stream):
    epochs = stream.epochs(stream.rows).drop([7])
    stream.write("a-epo.fif", stream.rows, epochs=epochs, onset=stream.onset)
    assert stream.read() == EXACT


@pytest.mark.parametrize("dropped", [[], [7]])
@pytest.mark.parametrize(("spacing", "version"), [(1, 4), (40, 5), (100, 5)])
def test_the_metadata_may_have_the_onsets(stream, spacing, version, dropped):
    epochs = stream.epochs(stream.rows)
    epochs.events[:, 0] *= spacing
    epochs.metadata = pd.DataFrame({"image": stream.names, "onset": stream.onset})
    save(epochs.drop(dropped), stream.root / "sub-01/a-epo.fif")
    assert stream.read() == EXACT
    assert stream.read(split_version=version) != EXACT


@pytest.mark.parametrize("rapid", [False, True])
def test_an_epoch_with_no_onset_is_dropped_if_it_may_overlap(stream, rapid):
    onsets = list(stream.onset if rapid else 4 * stream.onset)
    stream.write("a-epo.fif", stream.rows, onset=[*onsets[:9], "n/a", *onsets[10:]])

    def dropped(**options):
        layout = BrainDataModule(stream.root, **options).open_layout()
        return [row for row, fault in enumerate(layout.timing("sub-01").faults) if fault]

    assert (dropped(), dropped(split_version=5)) == ([9] * rapid, [])


@pytest.mark.parametrize("dropped", [[], [7], [1, 7, 8, 20, 33]])
def test_a_sorted_table_is_told_by_the_codes_of_the_epochs_that_are_left(stream, dropped):
    epochs = stream.epochs(stream.rows, real=True).drop(dropped)
    stream.write("a-epo.fif", stream.rows, stream.sorted, epochs)
    with pytest.raises(InputError, match="sorted by image"):
        stream.read()
    stream.write(
        "a-epo.fif", stream.sorted, None, stream.epochs(stream.sorted).drop(dropped)
    )
    assert stream.read()[0]


@pytest.mark.parametrize(
    ("spoil", "advice"),
    [
        (lambda x: 1000 * x, "in seconds"),
        (np.round, "unrounded"),
        (lambda x: x % 8, "'run'"),
    ],
)
def test_onsets_that_could_hide_an_overlap_are_refused(stream, spoil, advice):
    stream.write("a-epo.fif", stream.sorted, onset=spoil(stream.onset))
    with pytest.raises(InputError, match=f"a-epo.csv cannot tell which epochs.*{advice}"):
        stream.read()


@pytest.mark.parametrize("numbered", [False, True])
def test_it_is_said_if_there_are_no_onsets_to_check(stream, numbered):
    stream.write(
        "a-epo.fif", stream.rows, **{"sample": 20 + stream.rows} if numbered else {}
    )
    layout = BrainDataModule(stream.root).open_layout()
    assert "no onsets to check" in layout.describe("sub-01")["source"]
    stream.write("a-epo.fif", stream.rows, onset=stream.onset)
    layout = BrainDataModule(stream.root).open_layout()
    assert "onsets" not in layout.describe("sub-01")["source"]


@pytest.mark.parametrize("real", [False, True])
def test_it_is_said_if_events_seem_made_up(stream, real):
    stream.samples = stream.samples if real else 100 * stream.rows
    stream.write("a-epo.fif", stream.rows, epochs=stream.epochs(stream.rows, real=True))
    layout = BrainDataModule(stream.root).open_layout()
    assert ("evenly spaced" in layout.describe("sub-01")["source"]) != real


@pytest.mark.parametrize("dropped", [[], [3, 20, 21]])
@pytest.mark.parametrize("clock", ["onset", "sample"])
def test_an_exact_rhythm_outranks_its_own_times_in_other_units(stream, clock, dropped):
    stream.samples = 25 * stream.rows
    epochs = stream.epochs(stream.rows, real=True)
    times = stream.rows if clock == "onset" else 10 * stream.samples + stream.rows % 3
    epochs.metadata = pd.DataFrame({"image": stream.names, clock: times})
    save(epochs.drop(dropped), stream.root / "sub-01/a-epo.fif")
    assert stream.read() == EXACT


def test_one_code_for_the_deviants_is_not_that_of_the_standard(stream):
    stream.names = [f"{i:02d}.png" for i in np.where(stream.rows % 6, 0, stream.block + 1)]
    events = np.c_[stream.samples, 0 * stream.rows, 1 + (stream.rows % 6 == 0)]
    raw = mne.io.RawArray(np.ones((2, 6000)), mne.create_info(["Oz", "Pz"], 100, "eeg"))
    epochs = mne.Epochs(raw, events, 2, 0, 0.5, baseline=None, preload=True)
    stream.write("a-epo.fif", stream.rows, epochs=epochs)
    layout = BrainDataModule(stream.root).open_layout()
    assert layout.trials("sub-01").images == stream.names[::6]


@pytest.mark.parametrize("in_a_row", [1, 3])
def test_short_runs_and_repeats_in_a_row_may_restart_the_clock(stream, in_a_row):
    stream = Stream(stream.root, blocks=6 * in_a_row)
    stream.names = [stream.names[row // in_a_row] for row in stream.rows]
    stream.shown = stream.shown[stream.rows // in_a_row]
    run = stream.rows // (12 * in_a_row)
    starts = stream.onset[:: 12 * in_a_row] - [0, 0.05, 0.11]
    stream.write("a-epo.fif", stream.rows, onset=stream.onset - starts[run])
    assert stream.read() == EXACT


def test_recordings_with_their_own_images_and_one_rhythm_are_apart(stream):
    stream.samples = 70 * stream.rows
    for name, start, own in (("a", 0, stream.shown < 3), ("b", 0.2, stream.shown >= 3)):
        stream.write(f"{name}-epo.fif", stream.rows[own], onset=start + 0.7 * own.cumsum())
    assert stream.read() == EXACT


def test_shuffled_rows_have_the_clocks_of_their_blocks(stream):
    order = np.random.default_rng(0).permutation(stream.rows)
    stream.write("a-epo.fif", order, onset=stream.restarting, block=stream.block)
    assert stream.read() == EXACT
