"""A small imitation of the Natural Scenes Dataset.

Each voxel has a Gaussian receptive field and a colour preference. Its beta is a
saturating function of the image there, plus noise, under a gain and a baseline that
change between scan sessions.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from data_modules.errors import check_range
from data_modules.readers.nsd.rois import STANDARD
from data_modules.readers.nsd.volumes import SCALE
from data_modules.simulators.base import new_data_set, picture, receptive_fields
from data_modules.simulators.nsd_layouts import LAYOUTS

REPEATS = 3
ALL_SUBJECTS = 8
SHARED = 0.3
"""The share of a subject's images that all subjects see, which is the test set."""


@dataclass(frozen=True)
class SimulatedNSD:
    """The experiment. The same settings give the same recording in every layout.

    Attributes:
        subjects: Which of the 8 subjects to write.
        sessions: The number of scan sessions.
        trials: The number of trials in a session.
        signal: The strength of the image's effect; at 0 the betas are noise.
        seed: Seeds everything.
    """

    subjects: Sequence[int] = (1, 2, 5, 7)
    sessions: int = 4
    trials: int = 750
    signal: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        for subject in self.subjects:
            check_range("A subject", subject, 1, ALL_SUBJECTS)
        check_range("--sessions", self.sessions, 1, 40)
        check_range("--trials", self.trials, 30, 750)
        check_range("--signal", self.signal, 0, 100)
        check_range("--seed", self.seed, 0)

    def write(self, root: Path, layout: str = "raw") -> None:
        """Write the data set to `root`, which must be new or empty."""
        with new_data_set(root, self) as draft:
            LAYOUTS[layout](self, draft)

    def design(self) -> dict[str, np.ndarray]:
        """The arrays of `nsd_expdesign.mat`, which count from 1."""
        random = np.random.default_rng([self.seed, 0])
        count = self.sessions * self.trials
        slots = math.ceil(count / REPEATS)
        shared = round(SHARED * slots)
        ids = random.permutation(shared + ALL_SUBJECTS * (slots - shared)) + 1
        common = np.tile(np.sort(ids[:shared]), (ALL_SUBJECTS, 1))
        order = random.permutation(np.arange(count) % slots) + 1
        return {
            "masterordering": order[None].astype(np.uint16),
            "subjectim": np.hstack([common, ids[shared:].reshape(ALL_SUBJECTS, -1)]),
            "sharedix": common[:1],
            "stimpattern": np.ones((self.sessions, 1, self.trials), np.uint8),
        }

    def shown(self, subject: int) -> np.ndarray:
        """The NSD id of each of the subject's trials."""
        design = self.design()
        return design["subjectim"][subject - 1, design["masterordering"].ravel() - 1] - 1

    def image(self, nsd_id: int) -> np.ndarray:
        """The picture with this NSD id, (height, width, 3) in 8 bits."""
        return picture([self.seed, 1, nsd_id])

    def mask(self, subject: int) -> np.ndarray:
        """(X, Y, Z): -1 outside the cortex, 1 in `nsdgeneral` and 0 elsewhere."""
        random = np.random.default_rng([self.seed, 2, subject])
        grid = (8 + subject % 3, 12, 9 + subject % 2)
        return random.choice([-1, 0, 1], grid, p=[0.4, 0.2, 0.4]).astype(np.int16)

    def atlases(self, subject: int) -> dict[str, np.ndarray]:
        """A few ROI files' labels, which overlap and reach outside `nsdgeneral`."""
        random, mask = np.random.default_rng([self.seed, 4, subject]), self.mask(subject)
        return {
            name: np.where(
                mask < 0, -1, random.integers(len(STANDARD[name]) + 1, size=mask.shape)
            )
            for name in ("prf-visualrois", "streams", "floc-faces", "floc-bodies")
        }

    def betas(self, subject: int, ids: np.ndarray) -> np.ndarray:
        """The int16 betas in `nsdgeneral` for the images `ids`, (trials, voxels)."""
        random = np.random.default_rng([self.seed, 3, subject])
        voxels = int((self.mask(subject) > 0).sum())
        fields = receptive_fields(random, voxels)
        distinct, shown = np.unique(ids, return_inverse=True)
        pictures = np.stack([self.image(i).ravel() for i in distinct]) / 127.5 - 1
        drive = pictures @ fields.T
        response = self.signal * np.tanh(drive / drive.std(0))[shown]
        response += 3 * random.normal(size=response.shape)
        session = np.arange(len(ids)) // self.trials
        gain = random.uniform(0.7, 1.3, (self.sessions, voxels))[session]
        baseline = random.normal(1, 1, (self.sessions, voxels))[session]
        betas = SCALE * (gain * response + baseline)
        return betas.round().clip(-32_768, 32_767).astype(np.int16)
