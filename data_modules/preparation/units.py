"""Telling that new responses are in other units than those that a run was trained on."""

import logging
from pathlib import Path

import numpy as np

from data_modules.errors import InputError
from data_modules.preparation import store
from data_modules.preparation.exported import Exported
from data_modules.preparation.fmri import Statistics

log = logging.getLogger(__name__)

_TRIALS = 64
"""A file is judged by so many of its trials."""

_SMALLEST, _DOUBTFUL, _LARGEST = 1e-5, 1 / 50, 100
"""Sizes beside the training trials'. One artefact there makes all others look small."""

_FARTHEST = 10
"""The median z-score's size. By Chebyshev's bound, the training trials' is under 1.5."""


def check_units(
    run: Exported, values: np.ndarray, sessions: np.ndarray, rows: np.ndarray, source: Path
) -> None:
    """Refuse `rows` of (trials, values) that are far from the training trials."""
    rows = rows[:: 1 + len(rows) // _TRIALS]
    values, sessions, recipe, intake = values[rows], sessions[rows], run.recipe, run.intake
    if isinstance(run.scaling, Statistics):
        # Each type of sensor has its own unit.
        kinds = np.array(intake.cut.kinds if intake.cut and not recipe.crop else [""])
        ratios, scores = (
            abs(measure(values, sessions)).reshape(len(rows), len(kinds), -1)
            for measure in (run.scaling.relative, run.scaling.z_score)
        )
        for kind in np.unique(kinds):
            _check_scaled(ratios[:, kinds == kind], scores[:, kinds == kind], source)
    elif (recipe.whiten or (intake.axes and intake.axes.whitening)) and recipe.shape[1] > 1:
        # Whitened noise has a deviation near 1.
        epochs = store.model_rows(values, sessions, run.scaling, recipe.shape)
        if not 1 / 300 < (size := np.median(epochs.std(2).max(1))) < _LARGEST:
            raise InputError(_other_units(source, size, "whitened"))


def _check_scaled(ratios: np.ndarray, scores: np.ndarray, source: Path) -> None:
    # 0 is the same in all units, and is most of a sparse count.
    if not (ratios := ratios[ratios > 0]).size:
        return
    # Heavy tails raise the mean square and skew lowers the median, so each judges one side.
    if (size := np.median(ratios)) > _LARGEST:
        raise InputError(_other_units(source, size, "scaled"))
    if (size := np.sqrt(np.square(ratios).mean())) < _SMALLEST:
        raise InputError(_other_units(source, size, "scaled"))
    if scores.any() and (distance := np.median(scores[scores > 0])) > _FARTHEST:
        raise InputError(
            f"{source} has values that lie about {distance:,.0f} standard deviations from "
            "the training trials' means. Give them in the same units, and centred or "
            "z-scored only if the run's data came so."
        )
    if size < _DOUBTFUL:
        doubt = "Or else the training trials hold a huge artefact, and all is well."
        log.warning(f"{_other_units(source, size, 'scaled')} {doubt}")


def _other_units(source: Path, size: float, treated: str) -> str:
    return (
        f"{source} has values about {size:.1g} times as large as the training trials'. "
        f"Give them in the same units (MNE holds volts and teslas), and {treated} only if "
        "the run's data came so."
    )
