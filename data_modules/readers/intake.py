"""What a reader tells a run, so that the run can later read more of a subject's files."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from data_modules.preparation.cutting import Cut
    from data_modules.preparation.eeg import Whitening
    from data_modules.readers.base import Axes
    from data_modules.readers.nifti import Grid


@dataclass(frozen=True)
class Intake:
    """How more of a subject's files become responses like those that the reader gives.

    Attributes:
        grid: The mask for volumes.
        columns: Which columns of a wider array to keep.
        divisor: What integer betas are divided by.
        cut: How recordings are cut.
        axes: The channels and times of THINGS-EEG2's files.
        codes: The images of its event codes from 1, by the published split.
        whitening: What the reader whitens epochs with.
        recorded: All channels of the subject's first recording, in that file's order.
    """

    grid: Grid | None = None
    columns: np.ndarray | None = None
    divisor: int = 1
    cut: Cut | None = None
    axes: Axes | None = None
    codes: dict[str, list[str]] = field(default_factory=dict)
    whitening: Whitening | None = None
    recorded: list[str] = field(default_factory=list)
