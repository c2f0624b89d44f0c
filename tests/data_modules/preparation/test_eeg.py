import mne
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.discriminant_analysis import _cov

from data_modules.preparation import eeg


@pytest.mark.parametrize(
    ("recorded", "rate", "start", "end"), [(1000, 250, 0, 1), (500, 100, -0.2, 0.8)]
)
def test_epochs_are_mnes_even_on_a_large_offset(recorded, rate, start, end):
    random = np.random.default_rng(0)
    signal = 1e-5 * random.normal(size=(3, 20_000)) + np.array([[0.5], [-0.02], [0]])
    onsets = np.arange(300, 15_000, 201)
    how = eeg.epoching(recorded, rate, start, end)
    raw = mne.io.RawArray(signal, mne.create_info(3, recorded, "eeg"), verbose="error")
    events = np.column_stack([onsets, 0 * onsets, 0 * onsets + 1])
    epochs = mne.Epochs(raw, events, tmin=-0.2, tmax=end, preload=True, verbose="error")
    epochs.resample(rate, verbose="error").crop(start, verbose="error")
    np.testing.assert_allclose(how.times, epochs.times)
    ours = eeg.cut_epochs(signal, [2, 0], onsets, how)
    np.testing.assert_allclose(ours, epochs.get_data()[:, [2, 0]], rtol=0, atol=1e-10)


@given(st.integers(2, 20), st.integers(3, 100), st.floats(0, 2), st.integers(0, 99))
def test_the_covariance_is_scikit_learns(channels, times, mixing, seed):
    random = np.random.default_rng(seed)
    mixer = np.eye(channels) + mixing * random.normal(size=(channels, channels))
    epochs = 1e-5 * mixer @ random.normal(size=(5, channels, times))
    expected = np.mean([_cov(x.T, shrinkage="auto") for x in epochs], 0)
    ours = eeg.noise_covariance(torch.tensor(epochs, dtype=torch.float32))
    np.testing.assert_allclose(ours, expected, rtol=0, atol=1e-5 * expected.max())


def test_a_flat_channel_stays_zero_and_leaves_the_others_white():
    epochs = 1e-5 * torch.randn(50, 4, 250, generator=torch.Generator().manual_seed(0))
    epochs[:, 2] = 0
    whitened = eeg.whitener(eeg.noise_covariance(epochs)) @ epochs
    assert whitened.std((0, 2)).tolist() == pytest.approx([1, 1, 0, 1], abs=0.05)
