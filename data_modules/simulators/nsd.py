"""A small imitation of the Natural Scenes Dataset.

Each voxel has a Gaussian receptive field and a colour preference. Its beta is a
saturating function of the image there, plus noise, under a gain and a baseline that
change between scan sessions. The files have NSD's names, keys and types.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import h5py
import nibabel
import numpy as np
from PIL import Image
from scipy.io import savemat

from data_modules.errors import check_range
from data_modules.files import write_text
from data_modules.readers import nsd_raw
from data_modules.simulators.base import new_data_set, picture, receptive_fields
from data_modules.simulators.coco import write_coco, write_label_table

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
            {"raw": self._write_raw, "plain": self._write_plain}[layout](
                draft, self.design()
            )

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

    def image(self, nsd_id: int) -> np.ndarray:
        """The picture with this NSD id, (height, width, 3) in 8 bits."""
        return picture([self.seed, 1, nsd_id])

    def mask(self, subject: int) -> np.ndarray:
        """(X, Y, Z): -1 outside the cortex, 1 in `nsdgeneral` and 0 elsewhere."""
        random = np.random.default_rng([self.seed, 2, subject])
        grid = (8 + subject % 3, 12, 9 + subject % 2)
        return random.choice([-1, 0, 1], grid, p=[0.4, 0.2, 0.4]).astype(np.int16)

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
        betas = nsd_raw.SCALE * (gain * response + baseline)
        return betas.round().clip(-32_768, 32_767).astype(np.int16)

    def _write_raw(self, root: Path, design: dict[str, np.ndarray]) -> None:
        def place(relative: str) -> Path:
            (root / relative).parent.mkdir(parents=True, exist_ok=True)
            return root / relative

        def save(volume: np.ndarray, relative: str) -> None:
            affine = np.diag([1.8, 1.8, 1.8, 1])
            nibabel.Nifti1Image(volume, affine).to_filename(place(relative))

        ids = {name: design[name].astype(np.int32) for name in ("subjectim", "sharedix")}
        savemat(place(nsd_raw.DESIGN), design | ids)
        with h5py.File(place(nsd_raw.STIMULI), "w") as file:
            count = design["subjectim"].max()
            file["imgBrick"] = np.stack([self.image(i) for i in range(count)])
        write_coco(root, count, design["sharedix"].ravel() - 1, self.image)
        for subject in self.subjects:
            mask = self.mask(subject)
            save(mask, nsd_raw.MASK.format(subject))
            betas = self.betas(subject, _shown(design, subject))
            folder = f"{nsd_raw.BETAS.format(subject)}/{nsd_raw.VERSIONS[0]}"
            for session, rows in enumerate(np.split(betas, self.sessions), 1):
                volumes = np.zeros((*mask.shape, self.trials), np.int16)
                volumes[mask > 0] = rows.T
                save(volumes, f"{folder}/{nsd_raw.SESSION.format(session)}")

    def _write_plain(self, root: Path, design: dict[str, np.ndarray]) -> None:
        (root / "images").mkdir(parents=True)
        seen = np.unique([_shown(design, subject) for subject in self.subjects])
        write_label_table(root / "labels.csv", seen, self.image)
        shared = set(design["sharedix"].ravel() - 1)
        for subject in self.subjects:
            ids, folder = _shown(design, subject), root / f"sub-{subject:02d}"
            rows = [
                f"{i:05d}.png,{'test' if i in shared else 'train'},{t // self.trials + 1}\n"
                for t, i in enumerate(ids)
            ]
            write_text(folder / "trials.csv", "image,split,session\n" + "".join(rows))
            betas = self.betas(subject, ids).astype(np.float32) / nsd_raw.SCALE
            np.save(folder / "responses.npy", betas)
            for i in np.unique(ids):
                Image.fromarray(self.image(i)).save(root / "images" / f"{i:05d}.png")


def _shown(design: dict[str, np.ndarray], subject: int) -> np.ndarray:
    """The NSD id of each of the subject's trials."""
    return design["subjectim"][subject - 1, design["masterordering"].ravel() - 1] - 1
