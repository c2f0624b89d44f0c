"""Each saved epoch holds its image's number, so a wrong pairing shows in the values."""

import mne
import numpy as np
import pandas as pd
import pytest

from data_modules import InputError
from data_modules.readers.plain.layout import Plain
from tests.helpers import write_plain
from tests.recordings import CHANNELS, save

RANDOM = np.random.default_rng(0)
SHOWN = RANDOM.permutation(np.r_[:20, :20, [-1] * 4])
SAMPLES = 200 + np.cumsum(RANDOM.integers(100, 200, len(SHOWN)))
ROWS, REAL = np.arange(len(SHOWN)), np.flatnonzero(SHOWN >= 0)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return write_plain(tmp_path_factory.mktemp("stimuli"), ()) / "images"


def name(number):
    return f"{number:02d}.png" if number >= 0 else "n/a"


def epochs_of(codes=SHOWN + 2, event_id=None):
    values = np.zeros((len(CHANNELS), SAMPLES[-1] + 100))
    values[:, SAMPLES] = SHOWN
    raw = mne.io.RawArray(values, mne.create_info(CHANNELS, 100, "eeg"), first_samp=77)
    events = np.c_[SAMPLES + 77, 0 * SHOWN, codes + 0 * SHOWN]
    return mne.Epochs(raw, events, event_id, 0, 0.1, baseline=None, preload=True)


@pytest.fixture
def pairs(tmp_path, images):
    """Save epochs and a table of `rows`, and check the pairing. It gives their number."""

    def run(epochs, rows, onsets=None, metadata=False):
        held = epochs.get_data()[:, 0, 0].round().astype(int)
        if metadata:
            epochs.metadata = pd.DataFrame({"Image": map(name, held)})
        save(epochs, tmp_path / "sub-01/sub-01-epo.fif")
        if rows is not None:
            lines = ["image", *map(name, SHOWN[rows])]
            if onsets is not None:
                lines = map("{},{}".format, lines, ["onset", *onsets[rows]])
            (tmp_path / "sub-01/trials.csv").write_text("\n".join(lines))
        layout = Plain(tmp_path, images)
        (values,) = layout.responses("sub-01")
        assert layout.trials("sub-01").images == [name(round(x)) for x in values[:, 0, 0]]
        assert len(values) == (held >= 0).sum()
        return len(values)

    return run


@pytest.mark.parametrize("onsets", [None, SAMPLES / 100], ids=["plain", "onsets"])
@pytest.mark.parametrize("dropped", [0, 3, 4])
def test_dropped_epochs_may_be_as_many_as_the_rows_with_no_image(pairs, dropped, onsets):
    epochs = epochs_of().drop(REAL[:dropped])
    assert pairs(epochs, ROWS, onsets) == 40 - dropped
    assert pairs(epochs, epochs.selection, onsets) == 40 - dropped


def test_the_table_may_lack_the_events_that_were_not_asked_for(pairs):
    assert pairs(epochs_of(event_id=list(range(2, 22))).drop([0, 5]), REAL) == 38


@pytest.mark.parametrize("as_saved", [False, True])
@pytest.mark.parametrize("clue", ["onsets", "metadata", "codes", None])
def test_sorted_epochs_are_paired_by_any_clue_or_refused(pairs, clue, as_saved):
    order = SHOWN.argsort()
    epochs = epochs_of(SHOWN + 2 if clue == "codes" else 1)[order]
    rows, onsets = order if as_saved else ROWS, SAMPLES / 100 if clue == "onsets" else None
    if clue:
        assert pairs(epochs, rows, onsets, clue == "metadata") == 40
    else:
        with pytest.raises(InputError, match=r"reordered.*Add a column 'onset'"):
            pairs(epochs, rows)


def test_a_sorted_table_is_matched_by_its_onsets_or_refused_by_the_metadata(pairs):
    assert pairs(epochs_of(), SHOWN.argsort(), 5 + SAMPLES / 100) == 40
    with pytest.raises(InputError, match=r"metadata of epoch \d+ has the image.*but line"):
        pairs(epochs_of(), SHOWN.argsort(), metadata=True)


@pytest.mark.parametrize("onsets", [None, SAMPLES / 100 % 25], ids=["plain", "restarting"])
def test_a_sorted_table_is_refused_by_the_event_codes(pairs, onsets):
    with pytest.raises(InputError, match="sorted by image, but by their codes"):
        pairs(epochs_of(), SHOWN.argsort(), onsets)


def test_a_table_that_lacks_another_trial_than_the_epochs_is_refused(pairs):
    with pytest.raises(InputError, match=r"epochs 3 and 4 are .* s apart, but the onsets"):
        pairs(epochs_of().drop([3]), np.delete(ROWS, 30), SAMPLES / 100)


def test_onsets_may_restart_and_jitter_and_events_may_be_made_up(pairs):
    onsets = SAMPLES / 100 % 25 + np.random.default_rng(1).uniform(0, 0.03, len(ROWS))
    epochs = epochs_of()
    assert pairs(epochs, ROWS, onsets) == 40
    assert pairs(mne.EpochsArray(epochs.get_data(), epochs.info), ROWS, onsets) == 40


def test_metadata_serves_as_the_table(pairs):
    with pytest.raises(InputError, match=r"needs one table.*'image' in their metadata"):
        pairs(epochs_of(), None)
    assert pairs(epochs_of().drop(REAL[:2]), None, metadata=True) == 38
