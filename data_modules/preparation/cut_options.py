"""What the options for recordings mean for each subject's files."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from data_modules.channels import Window, front_to_back, parse_window, select_channels
from data_modules.errors import InputError, listed
from data_modules.preparation import eeg
from data_modules.preparation.cleaning import Cleaning
from data_modules.preparation.cutting import Cut, whole_epoching
from data_modules.readers.plain.recordings import Recording

RATE = 250
"""The rate that faster continuous recordings are brought to."""


class Wishes(NamedTuple):
    """The options for recordings, as `DataOptions` explains them."""

    channels: str | list[str] | None = None
    window: Window | None = None
    rate: float | None = None
    baseline: float | None = None
    cleaning: Cleaning = Cleaning()


def plan_cut(recording: Recording, wishes: Wishes) -> Cut:
    """What the options mean for a subject with this first recording."""
    triggers, cleaning = recording.triggers(), wishes.cleaning
    sensors = {k: kind for k, kind in recording.sensors.items() if k not in triggers}
    names = list(sensors)
    chosen = front_to_back(names)
    if wishes.channels:
        chosen = select_channels(wishes.channels, names, list(sensors.values()), "")
    kept = [names[i] for i in chosen]
    kinds = [sensors[name] for name in kept]
    cleaning.check(set(kinds), recording.path)
    averaged = names if cleaning.reference and not cleaning.references else []
    others = [name for name in averaged if sensors[name] == "eeg" and name not in kept]
    plan = _plan_continuous if recording.continuous else _plan_epochs
    times, window, rate, baseline = plan(recording, wishes)
    return Cut(
        kept, kinds, others, times.round(6).tolist(), window, rate, baseline, cleaning
    )


_Plan = tuple[np.ndarray, tuple[float, float], float, float | None]


def _plan_continuous(recording: Recording, wishes: Wishes) -> _Plan:
    rate = wishes.rate or min(RATE, recording.rate)
    baseline = wishes.baseline or eeg.BASELINE
    start, end = window = parse_window(wishes.window or (0, 1))
    if start < -baseline or end <= 0 or (end - start) * rate < 4 - 1e-6:
        raise InputError(
            f"--data.window is {start:g} to {end:g} s. Expected a start from {-baseline:g} "
            f"on (see --data.baseline), and an end after the onset and at least 4 samples "
            f"at {rate:g} Hz later."
        )
    return (
        whole_epoching(recording.rate, rate, window, baseline).times,
        window,
        rate,
        baseline,
    )


def _plan_epochs(recording: Recording, wishes: Wishes) -> _Plan:
    if wishes.baseline:
        raise InputError(
            f"{recording.path} has epochs, which keep the baseline that they were saved "
            "with. Leave out --data.baseline."
        )
    rate, saved = wishes.rate or recording.rate, recording.header.times
    times = saved[0] + np.arange(max(1, round(len(saved) * rate / recording.rate))) / rate
    whole = float(times[0]), float(times[-1] + 1 / rate)
    start, end = window = parse_window(wishes.window or whole)
    kept = times[(times > start - 1e-7) & (times < end - 1e-7)]
    if not len(kept) or start < whole[0] - 1 / rate or end > whole[1] + 1 / rate:
        raise InputError(
            f"--data.window is {start:g} to {end:g} s, but {recording.path} has epochs "
            f"from {whole[0]:g} to {whole[1]:g} s. Give a start and an end within that."
        )
    return kept, window, rate, None


def common_cut(cuts: Mapping[str, Cut | None]) -> Cut | None:
    """The first subject's cut, if all give a model the same channels and times."""
    (subject, cut), *others = cuts.items()
    for other, theirs in others:
        if not cut and not theirs:
            continue
        if not cut or not theirs or (cut.baseline is None) != (theirs.baseline is None):
            raise InputError(
                f"{subject} and {other} have different kinds of responses. Give all "
                "subjects continuous recordings, or all epochs, or all arrays."
            )
        own, its = ({name.casefold(): name for name in c.channels} for c in (cut, theirs))
        if odd := [(own | its)[key] for key in sorted(own.keys() ^ its.keys())]:
            raise InputError(
                f"Only one of {subject} and {other} has the channels {listed(odd)}. Name "
                "those that all subjects have with --data.channels."
            )
        if len(cut.times) != len(theirs.times) or not np.allclose(
            cut.times, theirs.times, rtol=0, atol=1 / cut.rate
        ):
            found = (
                f"{c.times[0]:g} to {c.times[-1]:g} s at {c.rate:g} Hz"
                for c in (cut, theirs)
            )
            raise InputError(
                f"{subject} and {other} differ in their times: {', against '.join(found)}. "
                "Set --data.window and --data.rate to what all subjects have."
            )
    return cut
