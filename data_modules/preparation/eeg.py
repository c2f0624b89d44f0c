"""From continuous EEG to whitened epochs."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from data_modules.preparation.fmri import FEWEST_TRIALS
from data_modules.threads import ahead

BASELINE = 0.2
"""The seconds before an onset whose mean is subtracted."""

_CHUNK = 32
"""The number of epochs to work on at a time, few enough to stay in the CPU's cache."""


class Epoching(NamedTuple):
    """Baseline removal, resampling and cropping as one matrix.

    Attributes:
        before: The number of recorded samples that an epoch takes before its onset.
        matrix: (recorded samples, output samples).
        times: The output samples' times in seconds.
    """

    before: int
    matrix: Tensor
    times: np.ndarray


@cache
def epoching(
    recorded: float,
    rate: float = 250,
    start: float = 0,
    end: float = 1,
    baseline: float = BASELINE,
) -> Epoching:
    """What MNE does to an epoch of `-baseline` to `end` seconds, kept from `start` on.

    Its baseline removal and resampling are linear, so the matrix is their result on the
    identity. That serves all epochs at the cost of one product.
    """
    import mne

    before = round(baseline * recorded)
    length, info = before + round(end * recorded) + 1, mne.create_info(1, recorded, "eeg")
    rows, step = [], max(1, 2**22 // length)
    for first in range(0, length, step):
        impulses = np.eye(min(step, length - first), length, first)[:, None]
        epochs = mne.EpochsArray(impulses, info, tmin=-before / recorded, verbose="error")
        epochs.apply_baseline((None, 0), verbose="error")
        epochs.resample(rate, verbose="error")
        kept = epochs.times > start - 0.5 / rate
        rows.append(torch.from_numpy(epochs.get_data()[:, 0, kept]).float())
    return Epoching(before, torch.cat(rows).contiguous(), epochs.times[kept])


def cut_epochs(
    signal: np.ndarray, channels: list[int], onsets: np.ndarray, how: Epoching
) -> Tensor:
    """The epochs at `onsets` of (all channels, samples), as (epochs, channels, times)."""
    length, times = how.matrix.shape

    def windows(first: int) -> Tensor:
        starts = onsets[first : first + _CHUNK] - how.before
        buffer = np.empty((len(starts), len(signal), length), np.float32)
        for target, start in zip(buffer, starts, strict=True):
            # The matrix removes any constant. Taking one off now keeps an amplifier's
            # offset from using up float32's digits.
            window = signal[:, start : start + length]
            np.subtract(window, window[:, :1], out=target, casting="same_kind")
        return torch.from_numpy(buffer)

    epochs = torch.empty(len(onsets), len(channels), times)
    firsts, kept = range(0, len(onsets), _CHUNK), torch.tensor(channels)
    for first, chunk in zip(firsts, ahead(windows, firsts), strict=True):
        torch.index_select(chunk @ how.matrix, 1, kept, out=epochs[first : first + _CHUNK])
    return epochs


def noise_covariance(epochs: Tensor) -> Tensor:
    """The mean over epochs of each one's shrunk covariance, (channels, channels).

    Each is Ledoit and Wolf's estimate on standardised channels, scaled back, with the
    time samples as observations: scikit-learn's `shrinkage="auto"`, in closed form.
    """
    _, channels, times = epochs.shape
    identity = torch.eye(channels, dtype=torch.float64)
    total = torch.zeros_like(identity)
    for chunk in epochs.split(4 * _CHUNK):
        centred = chunk - chunk.mean(2, keepdim=True)
        deviation = centred.norm(dim=2, keepdim=True) / times**0.5
        z = centred / deviation.where(deviation > 0, 1)
        correlation = (z @ z.mT).double() / times
        target = identity * correlation.diagonal(dim1=1, dim2=2).mean(1)[:, None, None]
        distance = (correlation - target).square().sum((1, 2))
        fourth = z.square().sum(1).double().square().mean(1)
        error = (fourth - correlation.square().sum((1, 2))) / times
        shrinkage = (error / distance).nan_to_num(0).clamp(0, 1)[:, None, None]
        scale = deviation.double()
        total += (scale * correlation.lerp(target, shrinkage) * scale.mT).sum(0)
    return total / len(epochs)


def whitener(covariance: Tensor) -> Tensor:
    """The symmetric inverse root, for MVNN. A channel that is flat throughout stays 0."""
    values, vectors = torch.linalg.eigh(covariance)
    inverse = values.rsqrt().where(values > 1e-12 * values.max(), 0)
    return ((vectors * inverse) @ vectors.T).float()


class Whitening(NamedTuple):
    """Each session's whitener.

    Attributes:
        sessions: The names of the sessions with one of their own.
        whiteners: (sessions + 1, channels, channels). The last is pooled over all.
    """

    sessions: np.ndarray
    whiteners: np.ndarray

    def apply(self, epochs: np.ndarray, sessions: np.ndarray) -> np.ndarray:
        """Whiten (trials, channels, times), or the same flattened, to float32."""
        own = {name: row for row, name in enumerate(self.sessions)}
        result = np.empty(epochs.shape, np.float32)
        whiteners = torch.from_numpy(self.whiteners)
        for start in range(0, len(epochs), 4 * _CHUNK):
            rows = slice(start, start + 4 * _CHUNK)
            chosen = whiteners[[own.get(name, -1) for name in sessions[rows]]]
            chunk = torch.from_numpy(epochs[rows].astype(np.float32, order="C"))
            product = chosen @ chunk.view(*chosen.shape[:2], -1)
            result[rows] = product.view(chunk.shape)
        return result


def fit_whitening(
    epochs: np.ndarray, sessions: np.ndarray, training: np.ndarray, kinds: Sequence[str]
) -> Whitening:
    """MVNN for (trials, channels, times) over the rows `training`.

    Each of the sensors' `kinds` is first brought to one scale, as volts and teslas lie so
    far apart that the smaller would count as flat.
    """
    names, counts = np.unique(sessions[training], return_counts=True)
    sums = []
    for name in names:
        rows = training[sessions[training] == name]
        chunks = np.array_split(rows, 1 + len(rows) // 1024)
        parts = [len(c) * noise_covariance(torch.from_numpy(epochs[c])) for c in chunks]
        sums.append(torch.stack(parts).sum(0))
    own = np.flatnonzero(counts >= FEWEST_TRIALS)
    covariances = [sums[i] / int(counts[i]) for i in own]
    covariances.append(torch.stack(sums).sum(0) / len(training))
    alike = torch.from_numpy(np.equal.outer(np.array(kinds), np.array(kinds))).double()
    variance = alike @ covariances[-1].diagonal() / alike.sum(1)
    scale = variance.rsqrt().where(variance > 0, 0)
    whiteners = [whitener(scale[:, None] * c * scale) * scale for c in covariances]
    return Whitening(names[own], torch.stack(whiteners).float().numpy())
