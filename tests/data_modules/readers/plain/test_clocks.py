import mne
import numpy as np
import pytest

from data_modules import InputError
from data_modules.readers.plain.layout import Plain
from data_modules.readers.plain.sources import Source
from data_modules.readers.plain.subject_files import RECORDING, Part
from data_modules.splits.exclusions import overlaps
from tests.recordings import save, stream

PICTURES = np.zeros((40, 32, 32, 3))
ONSETS = 200 + 150 * np.arange(40)


def onsets(folder, first, column, values, clue=None):
    raw = stream(PICTURES, 0, 100, 1.5)[0]
    codes = np.isin(np.arange(raw.n_times), ONSETS)[None] * (clue == "stim")
    raw.add_channels([mne.io.RawArray(codes, mne.create_info(["STI"], 100, "stim"))])
    raw = mne.io.RawArray(raw.get_data(), raw.info, first_samp=first)
    if clue == "notes":
        raw.set_annotations(mne.Annotations(ONSETS / 100, 0, "image"))
    (table := folder / "events.csv").write_text("\n".join([column, *map(str, values)]))
    return Source(Part(RECORDING, save(raw, folder / "raw.fif"), table), False).onsets


@pytest.mark.parametrize("included", [False, True])
@pytest.mark.parametrize(("first", "clue"), [(150, "stim"), (150, "notes"), (9000, None)])
def test_samples_may_include_first_samp(tmp_path, first, clue, included):
    found = onsets(tmp_path, first, "sample", ONSETS + first * included, clue)
    assert found.tolist() == ONSETS.tolist()


def test_samples_that_fit_both_ways_are_refused_and_onsets_are_not(tmp_path):
    with pytest.raises(InputError, match=r"sample / 100 .* \(sample - 150\) / 100"):
        onsets(tmp_path, 150, "sample", ONSETS + 150)
    assert onsets(tmp_path, 150, "onset", ONSETS / 100).tolist() == ONSETS.tolist()


@pytest.mark.parametrize("included", [False, True])
@pytest.mark.parametrize("first", [150, 170])
@pytest.mark.parametrize("clue", ["stim", "notes"])
def test_onsets_may_include_first_samp(tmp_path, clue, first, included):
    found = onsets(tmp_path, first, "onset", (ONSETS + first * included) / 100, clue)
    assert found.tolist() == ONSETS.tolist()


def test_onsets_that_lag_their_triggers_are_not_shifted_by_a_rhythm(tmp_path):
    found = onsets(tmp_path, 153, "onset", (ONSETS + 3) / 100, "stim")
    assert found.tolist() == (ONSETS + 3).tolist()


def overlapping(root, files, counts):
    """How many epochs of the first file overlap one of the second."""
    for name, data, count in zip("ab", files, counts, strict=True):
        save(data, root / f"sub-01/{name}.fif")
        rows = (f"{2 + 0.5 * i},x.png" for i in range(count))
        lines = ["onset,image", *rows]
        raw = isinstance(data, mne.io.BaseRaw)
        text = "\n".join(lines if raw else ["image", *["x.png"] * count])
        (root / f"sub-01/{name}.csv").write_text(text)
    spans = Plain(root).timing("sub-01").spans
    return overlaps(spans[: counts[0]], spans[counts[0] :]).sum()


def cut(seed, rows, date, decim=1, late=0):
    raw = stream(PICTURES, 0, 100, 0.5, seed)[0].set_meas_date(date)
    events = np.c_[200 + late + 50 * rows, 0 * rows, 0 * rows + 1]
    return mne.Epochs(raw, events, tmin=-0.2, tmax=0.6, decim=decim, preload=True)


@pytest.mark.parametrize(("date", "decim"), [(None, 1), (10**9, 1), (10**9, 4)])
def test_epoch_files_of_one_recording_share_its_clock(tmp_path, date, decim):
    ours, theirs = np.r_[:10, 11:30], np.r_[10, 30:40]
    files = [cut(0, rows, date, decim) for rows in (ours, theirs)]
    assert overlapping(tmp_path, files, (29, 11)) == 3


@pytest.mark.parametrize("late", [0, 25])
@pytest.mark.parametrize("date", [None, 10**9])
def test_runs_with_one_schedule_and_an_anonymised_date_do_not(tmp_path, date, late):
    files = [cut(seed, np.arange(30), date, late=seed * late) for seed in (0, 1)]
    assert overlapping(tmp_path, files, (30, 30)) == 0


def test_overlapping_crops_of_a_recording_share_its_clock(tmp_path):
    raw = stream(PICTURES, 0, 100, 0.5)[0]
    # The first has epochs at 2 to 11.5 s, and the second from 11 s on, each 1.2 s long.
    assert overlapping(tmp_path, [raw.copy().crop(0, 14), raw.crop(9)], (20, 20)) == 4
