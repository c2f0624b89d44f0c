"""From a user's recordings to epochs: the same channels and times from every file."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from data_modules.errors import InputError
from data_modules.preparation import eeg
from data_modules.preparation.cleaning import Cleaning
from data_modules.readers.base import Timing
from data_modules.readers.plain.recordings import Recording
from data_modules.readers.plain.table_clocks import FASTEST

MOST_SAMPLES = 40_000
"""The longest epoch, in recorded samples."""

OUTSIDE = "epochs that reach outside the recording"
MARKED = "epochs in stretches marked as bad"
LARGE = "epochs over the amplitude limit"

_STEP = 64


@dataclass(frozen=True)
class Cut:
    """How one subject's recordings become epochs, in terms that JSON can hold.

    Attributes:
        channels: The channels to keep, in the order that models get them.
        kinds: Their types.
        others: More channels that go into an average reference.
        times: The samples to keep, in seconds.
        window: The start and the end that those were chosen by.
        rate: Their rate.
        baseline: The seconds before an onset whose mean is subtracted. None if the
            recordings were epochs already.
        cleaning: What is done first.
    """

    channels: list[str]
    kinds: list[str]
    others: list[str]
    times: list[float]
    window: tuple[float, float]
    rate: float
    baseline: float | None
    cleaning: Cleaning

    def apply(
        self, recording: Recording, onsets: np.ndarray | None
    ) -> tuple[np.ndarray, Timing]:
        """The epochs, (trials, channels, times). Those that have a fault are zero."""
        if recording.continuous and self.baseline is None:
            raise InputError(
                f"{recording.path} is continuous, but the subject's other responses were "
                "epochs. Cut it into epochs in the same way, and save those."
            )
        kept = recording.named(self.channels)
        references = recording.named(self.cleaning.references)
        needed = dict.fromkeys([*kept, *recording.named(self.others), *references])
        with recording.reading():
            if self._only_copies(recording):
                data, bad = recording.header, np.isin(kept, [*recording.bad])
            else:
                data = recording.load(list(needed))
                self.cleaning.apply(data, references, recording.path)
                bad = np.isin(kept, data.info["bads"])
                if data.ch_names != kept:  # MNE would copy them all.
                    data.pick(kept)
            limits = np.where(bad, np.inf, self.cleaning.limits(self.kinds))
            if onsets is None:
                epochs, spans, faults = self._from_epochs(data, kept, limits, recording)
            else:
                epochs, spans, faults = self._from_stream(data, limits, onsets)
        epochs[:, bad], epochs[faults != ""] = 0, 0
        return epochs, Timing(spans, faults.tolist())

    def _only_copies(self, recording: Recording) -> bool:
        """Whether the epochs need no work by MNE, which would hold them all in float64."""
        as_saved = self.baseline is None and self.cleaning == Cleaning()
        return as_saved and recording.is_final and recording.rate == self.rate

    def _epoching(self, recorded: float) -> eeg.Epoching:
        assert self.baseline is not None
        return whole_epoching(recorded, self.rate, self.window, self.baseline)

    def _from_stream(
        self, raw: Any, limits: np.ndarray, onsets: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        # `get_data` would hold the whole recording twice.
        rate, signal = raw.info["sfreq"], raw._data
        how = self._epoching(rate)
        spans = onsets[:, None] - how.before + [0, len(how.matrix) - 1]
        faults = np.full(len(onsets), "", object)
        notes = raw.annotations
        for start, length, text in zip(
            notes.onset, notes.duration, notes.description, strict=True
        ):
            if text.lower().startswith("bad"):
                first = (start - raw.first_time) * rate
                faults[
                    (spans[:, 1] + 1 > first) & (spans[:, 0] < first + length * rate)
                ] = MARKED
        faults[(spans[:, 0] < 0) | (spans[:, 1] >= signal.shape[1])] = OUTSIDE
        for row in np.flatnonzero(faults == "") if np.isfinite(limits).any() else ():
            if (
                np.ptp(signal[:, spans[row, 0] : spans[row, 1] + 1], axis=1) > limits
            ).any():
                faults[row] = LARGE
        epochs = np.zeros((len(onsets), len(signal), len(self.times)), np.float32)
        good = faults == ""
        epochs[good] = eeg.cut_epochs(signal, list(range(len(signal))), onsets[good], how)
        return epochs, spans, faults

    def _from_epochs(
        self, saved: Any, kept: list[str], limits: np.ndarray, recording: Recording
    ) -> tuple[np.ndarray, ...]:
        faults = np.full(len(saved), "", object)
        if np.isfinite(limits).any():
            faults[(np.ptp(saved.get_data(copy=False), axis=2) > limits).any(1)] = LARGE
        if self.baseline is None:
            if not np.isclose(recording.rate, self.rate):
                saved.resample(self.rate)
            first, length = self.times[0], len(self.times)
        else:
            how = self._epoching(recording.rate)
            first, length = -how.before / recording.rate, len(how.matrix)
        rate = saved.info["sfreq"]
        start = round((first - saved.times[0]) * rate)
        if start < 0 or start + length > len(saved.times):
            raise InputError(
                f"{recording.path} has epochs from {saved.times[0]:g} to "
                f"{saved.times[-1]:g} s. Expected {first:g} to "
                f"{first + (length - 1) / rate:g} s at least, as for the subject's others."
            )
        if self.baseline is None:
            values = np.empty((len(saved), len(kept), length), np.float32)
            for row in range(0, len(saved), _STEP):
                some = saved.get_data(kept, slice(row, row + _STEP))
                values[row : row + _STEP] = some[..., start : start + length]
        else:
            signal = np.hstack(saved.get_data(copy=False)[..., start : start + length])
            onsets = how.before + length * np.arange(len(saved))
            values = eeg.cut_epochs(signal, list(range(len(signal))), onsets, how).numpy()
        original = recording.event_rate
        used = [first, first + (length - 1) / rate, *(saved.baseline or ())]
        spans = saved.events[:, :1] + np.round(original * np.array([min(used), max(used)]))
        gaps = np.diff(np.sort(spans[:, 0]))
        if not len(gaps) or np.median(gaps) <= max(1, FASTEST * original):
            spans = np.arange(len(saved))[:, None].repeat(2, 1)
        return values, spans.astype(int), faults


def whole_epoching(
    recorded: float, rate: float, window: tuple[float, float], baseline: float
) -> eeg.Epoching:
    """As many samples as the window has at `rate`, whatever the recording's own."""
    start, end = window
    if (baseline + end) * recorded > MOST_SAMPLES:
        raise InputError(
            f"An epoch of {baseline + end:g} s at {recorded:g} Hz has more than "
            f"{MOST_SAMPLES:,} samples. Give --data.window in seconds, or downsample first."
        )
    if round(baseline * recorded) < 1:
        raise InputError(
            f"--data.baseline is {baseline:g} s, less than a sample at {recorded:g} Hz. "
            f"Set it to at least {1 / recorded:.2g}."
        )
    count = int((end - start) * rate + 1e-6)
    while len((how := eeg.epoching(recorded, rate, start, end, baseline)).times) < count:
        end += 1 / rate
    return eeg.Epoching(how.before, how.matrix[:, :count].contiguous(), how.times[:count])
