"""THINGS-EEG2's raw recordings, preprocessed as its published 250 Hz copies were."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from data_modules.cache import cached
from data_modules.channels import front_to_back
from data_modules.digests import file_digest
from data_modules.errors import AGAIN, InputError, listed, reading
from data_modules.pickles import Pickled, load_dict
from data_modules.preparation import eeg
from data_modules.preparation.cleaning import Cleaning
from data_modules.preparation.cutting import Cut
from data_modules.progress import track
from data_modules.readers.base import Axes
from data_modules.readers.intake import Intake
from data_modules.readers.plain.file_names import session_of
from data_modules.readers.things_eeg.base import (
    SEED,
    SIDES,
    Block,
    ThingsEEG,
    read_block,
    write_block,
)

TARGET = 99_999
"""The event code of a catch trial."""

KEPT = {"train": 2, "test": 20}
"""How many of an image's trials a session keeps."""

_COVARIANCE = "covariance.npy"
_KEYS = ("raw_eeg_data", "ch_names", "sfreq")


class RawEpochs(NamedTuple):
    """One file's kept epochs, before whitening, by ascending event code."""

    epochs: Tensor
    codes: np.ndarray
    axes: Axes
    counts: dict[str, int]


def choose_trials(codes: np.ndarray, most: int, source: Path) -> np.ndarray:
    """The events to keep: the same number of each code, by the published rule.

    That number is `most`, or the median count in a smaller experiment.
    """
    order = codes.argsort(kind="stable")
    distinct, firsts, counts = np.unique(
        codes[order], return_index=True, return_counts=True
    )
    kept = min(most, int(np.median(counts)))
    if (counts < kept).any():
        raise InputError(
            f"{source} has fewer than {kept} trials of the images with the event codes "
            f"{listed(distinct[counts < kept])}. If the recording is cut short, download "
            "it again."
        )
    places = {n: np.random.RandomState(SEED).permutation(n)[:kept] for n in set(counts)}
    return order[
        np.concatenate([f + places[n] for f, n in zip(firsts, counts, strict=True)])
    ]


def cut_recording(
    content: dict[str, Any], source: Path, side: str, **timing: float
) -> RawEpochs:
    """Cut a raw file's content into epochs. `timing` goes to `eeg.epoching`."""
    with reading(source, "a raw recording with a stim channel", AGAIN):
        signal, names = content["raw_eeg_data"], list(map(str, content["ch_names"]))
        if signal.ndim != 2 or len(signal) != len(names):
            raise ValueError(f"it has {len(names)} names for the shape {signal.shape}")
        stim = signal[names.index("stim")]
        how = eeg.epoching(float(content["sfreq"]), **timing)
        onsets = np.flatnonzero((stim > 0) & (stim != np.roll(stim, 1)))
        codes = stim[onsets].astype(int)
        whole = (onsets >= how.before) & (
            onsets - how.before + len(how.matrix) <= len(stim)
        )
        images = np.flatnonzero(whole & (codes != TARGET))
        if not len(images):
            raise ValueError("it has no image events")
    kept = images[choose_trials(codes[images], KEPT[side], source)]
    channels = front_to_back(names)
    epochs = eeg.cut_epochs(signal, channels, onsets[kept], how)
    if not epochs.sum().isfinite():
        raise InputError(
            f"{source} has NaN or infinite values in its epochs. Download it again."
        )
    targets = int((codes == TARGET).sum())
    counts = {"target": targets, "surplus": len(codes) - targets - len(kept)}
    times = how.times.round(6).tolist()
    axes = Axes(
        [names[i] for i in channels], times, "raw", "MVNN fitted on training trials"
    )
    return RawEpochs(epochs, codes[kept], axes, counts)


def _prepare_session(train: Pickled, test: Path, folder: Path) -> None:
    for side, source in zip(SIDES, (train.path, test), strict=True):
        epochs, codes, axes, counts = cut_recording(
            train.load() if side == "train" else load_dict(test, _KEYS), source, side
        )
        if side == "train":
            np.save(folder / _COVARIANCE, covariance := eeg.noise_covariance(epochs))
            whitener, fitted = eeg.whitener(covariance), axes
        fitted.check_same(train.path, axes, source)
        whitened = ((whitener @ chunk).numpy() for chunk in epochs.split(128))
        write_block(folder, side, whitened, codes.tolist(), axes, counts)


def _entry(pair: tuple[Path, Path]) -> Path:
    """A session's whitened epochs in the cache."""
    train = Pickled(pair[0], _KEYS)
    key = {"raw": [train.digest, file_digest(pair[1])]}
    if len(set(key["raw"])) == 1:
        raise InputError(
            f"{pair[0]} and {pair[1]} are the same recording, which would leak. "
            "Download both again."
        )
    return cached("epochs", key, partial(_prepare_session, train, pair[1]))


def _covariance(pair: tuple[Path, Path]) -> Tensor:
    """What a session was whitened with. An entry need not hold it."""

    def estimate(folder: Path) -> None:
        epochs = cut_recording(load_dict(pair[0], _KEYS), pair[0], "train").epochs
        np.save(folder / _COVARIANCE, eeg.noise_covariance(epochs))

    if not ((entry := _entry(pair)) / _COVARIANCE).exists():
        entry = cached("epochs", {"noise": file_digest(pair[0])}, estimate)
    return torch.from_numpy(np.load(entry / _COVARIANCE))


class RawThingsEEG(ThingsEEG):
    """`sub-01/ses-01/raw_eeg_training.npy` and `raw_eeg_test.npy`."""

    name = "raw THINGS-EEG2"
    signs = "sub-01/ses-01/raw_eeg_training.npy"

    @classmethod
    def holds(cls, folder: Path) -> bool:
        return any(folder.glob("ses-*/raw_eeg_*.npy"))

    def _sessions(self, subject: str) -> list[tuple[Path, Path]]:
        pairs = []
        for session in sorted(filter(Path.is_dir, self.folders[subject].glob("ses-*"))):
            # Some published code has its users rename the training file.
            train, renamed = session / "raw_eeg_training.npy", session / "raw_eeg_train.npy"
            pairs.append(
                (renamed if renamed.exists() else train, session / "raw_eeg_test.npy")
            )
        return pairs

    def sources(self, subject: str) -> list[Path]:
        return [path for pair in self._sessions(subject) for path in pair]

    def read(self, subject: str) -> list[Block]:
        blocks: list[Block] = []
        sessions = self._sessions(subject)
        for pair in track(sessions, len(sessions), f"Preprocessing {subject}"):
            blocks += map(partial(read_block, _entry(pair)), SIDES, pair)
        return blocks

    def intake(self, subject: str) -> Intake:
        sessions, axes = self._sessions(subject), self.axes(subject)
        own = list(map(_covariance, sessions))
        whiteners = [eeg.whitener(each) for each in (*own, torch.stack(own).mean(0))]
        names = np.array([session_of(train) or "?" for train, _ in sessions])
        kinds = ["eeg"] * len(axes.channels)
        return replace(
            super().intake(subject),
            cut=Cut(
                axes.channels,
                kinds,
                [],
                axes.times,
                (0, 1),
                axes.rate,
                eeg.BASELINE,
                Cleaning(),
            ),
            whitening=eeg.Whitening(names, torch.stack(whiteners).numpy()),
        )
