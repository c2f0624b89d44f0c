"""Telling that new responses are in other units than those that a run was trained on."""

from pathlib import Path

import numpy as np

from data_modules.errors import InputError
from data_modules.preparation import store
from data_modules.preparation.exported import Exported
from data_modules.preparation.fmri import Statistics

_TRIALS = 64
"""A file is judged by so many of its trials."""

_SMALLEST, _LARGEST = 1 / 300, 100
"""The sizes that pass. A mean of many trials is small, so there is more room below 1."""


def check_units(
    run: Exported, values: np.ndarray, sessions: np.ndarray, rows: np.ndarray, source: Path
) -> None:
    """Refuse `rows` of (trials, values) that are far from the training trials in size."""
    rows = rows[:: 1 + len(rows) // _TRIALS]
    values, sessions, recipe, intake = values[rows], sessions[rows], run.recipe, run.intake
    sizes, remedy = [], "scaled or z-scored only as the run's data came"
    if isinstance(run.scaling, Statistics):
        ratios = run.scaling.relative(values, sessions)
        # Each type of sensor has its own unit.
        kinds = np.array(intake.cut.kinds if intake.cut and not recipe.crop else [""])
        ratios = ratios.reshape(len(rows), len(kinds), -1)
        parts = (ratios[:, kinds == kind] for kind in np.unique(kinds))
        # 0 is the same in all units, and is most of a sparse count.
        sizes = [np.median(part[part > 0]) for part in parts if part.any()]
    elif (recipe.whiten or (intake.axes and intake.axes.whitening)) and recipe.shape[1] > 1:
        # Whitened noise has a deviation near 1.
        epochs = store.model_rows(values, sessions, run.scaling, recipe.shape)
        sizes = [np.median(epochs.std(2).max(1))]
        remedy = "whitened only if the run's data came whitened"
    for size in sizes:
        if not _SMALLEST < size < _LARGEST:
            raise InputError(
                f"{source} has values about {size:.1g} times as large as those that "
                f"{run.subject} was trained on. Give them in the same units (MNE holds "
                f"volts and teslas), and {remedy}."
            )
