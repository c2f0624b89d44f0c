import mne
import numpy as np
import pytest
from scipy.signal import lfilter

from data_modules.channels import FRONT_TO_BACK
from data_modules.preparation.cut_options import Wishes, plan_cut
from data_modules.readers.plain.recordings import Recording
from data_modules.readers.plain.triggers import is_auxiliary, stepping
from tests.recordings import CHANNELS, save, stream


def test_names_tell_triggers_and_no_electrode():
    assert all(map(is_auxiliary, ["TRG", "TTL 1", "StimTrak", "DIN1", "sync", "Ergo-Left"]))
    montage = mne.channels.make_standard_montage("biosemi256").ch_names
    assert not any(map(is_auxiliary, [*FRONT_TO_BACK, *montage, "TTP7h", "MEG 0113"]))


@pytest.mark.parametrize("epoched", [False, True])
def test_values_tell_steps_and_pulses_from_blinks_pops_and_flat_channels(tmp_path, epoched):
    raw, onsets = stream(np.zeros((40, 32, 32, 3)), 0, 200, 1.5)
    random, onsets = np.random.default_rng(0), (200 * onsets).round().astype(int)
    impulses, noise = np.zeros(raw.n_times), random.normal(size=raw.n_times)
    impulses[onsets] = random.integers(1, 40, 40)
    extra = {
        "X1": lfilter(np.ones(20), 1, impulses),
        "X2": impulses.cumsum(),
        "X3": lfilter(np.ones(10), 1, impulses > 0) + 0.003 * noise,
        "blinks": lfilter(30 * np.hanning(60), 1, impulses > 0) + noise,
        "flat": 0 * noise,
        "pop": noise + 1e4 * (np.arange(raw.n_times) > 450),
    }
    info = mne.create_info(list(extra), 200, "eeg")
    with mne.use_log_level("error"):
        raw.add_channels([mne.io.RawArray(1e-5 * np.array([*extra.values()]), info)])
        data = (
            mne.Epochs(raw, np.c_[onsets, 0 * onsets, 0 * onsets + 1]) if epoched else raw
        )
        recording = Recording(save(data, tmp_path / "a.fif"))
    assert plan_cut(recording, Wishes()).channels == [*CHANNELS, "blinks", "flat", "pop"]


def test_an_artefact_in_all_channels_and_a_stuck_electrode_are_no_triggers():
    steps, noise = np.arange(500) // 100, np.random.default_rng(0).normal(size=(2, 500))
    assert stepping(["a", "b", "c"], [np.array([steps] * 3)]) == set()
    assert stepping(["Oz", "a", "b", "c"], [np.array([steps, steps, *noise])]) == {"a"}
