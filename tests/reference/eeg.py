"""THINGS-EEG2's published preprocessing, by the plain route: MNE and scikit-learn."""

import mne
import numpy as np
import scipy.linalg
from sklearn.discriminant_analysis import _cov


def epoch(path, keep, channels):
    """One raw file's kept epochs, (images, keep, channels, 250), and their event codes."""
    content = np.load(path, allow_pickle=True).item()
    info = mne.create_info(content["ch_names"], content["sfreq"], content["ch_types"])
    raw = mne.io.RawArray(content.pop("raw_eeg_data"), info, verbose="error")
    events = mne.find_events(raw, "stim", verbose="error")
    events = events[events[:, 2] != 99_999]
    raw.pick(list(channels))
    epochs = mne.Epochs(
        raw, events, tmin=-0.2, tmax=1, baseline=(None, 0), preload=True, verbose="error"
    )
    del raw
    data = epochs.resample(250, verbose="error").get_data(copy=False)[..., 50:]
    codes, chosen = np.unique(events[:, 2]), []
    for code in codes:
        trials = np.flatnonzero(events[:, 2] == code)
        chosen.append(
            trials[np.random.RandomState(20200220).permutation(len(trials))[:keep]]
        )
    return data[np.array(chosen)], codes


def whitener(epochs):
    """MVNN's matrix from (..., channels, times)."""
    each = epochs.reshape(-1, *epochs.shape[-2:])
    covariance = sum(_cov(x.T, shrinkage="auto") for x in each) / len(each)
    return scipy.linalg.fractional_matrix_power(covariance, -0.5).real
