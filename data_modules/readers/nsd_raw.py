"""The Natural Scenes Dataset as its authors publish it, with NIfTI betas at 1.8 mm.

NSD's tables count images from 1 (the 73k ID) and its stimulus array from 0 (the NSD
id). This reader converts once, and names every image by its NSD id.
"""

import gzip
import logging
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path

import nibabel
import numpy as np
from scipy.io import loadmat

from data_modules.cache import cached, file_digest
from data_modules.errors import InputError, reading
from data_modules.files import write_rows
from data_modules.images import ImageBrick
from data_modules.progress import track
from data_modules.readers.base import Layout, Trials
from data_modules.readers.tables import read_table

log = logging.getLogger(__name__)

DESIGN = "nsddata/experiments/nsd/nsd_expdesign.mat"
STIMULI = "nsddata_stimuli/stimuli/nsd/nsd_stimuli.hdf5"
MASK = "nsddata/ppdata/subj{:02d}/func1pt8mm/roi/nsdgeneral.nii.gz"
BEHAVIOUR = "nsddata/ppdata/subj{:02d}/behav/responses.tsv"
BETAS = "nsddata_betas/ppdata/subj{:02d}/func1pt8mm"
SESSION = "betas_session{:02d}.nii.gz"
VERSIONS = ("betas_fithrf_GLMdenoise_RR", "betas_fithrf", "betas_assumehrf")
"""The beta versions, in order of preference."""
SCALE = 300
"""Integer betas are this many times the percent signal change."""

_VOXELS = (15_724, 14_278, 15_226, 13_153, 13_039, 17_907, 12_682, 14_386)
_AGAIN = "Download it again."


def _number(subject: str) -> int:
    return int(subject.removeprefix("sub-"))


@contextmanager
def _nifti(path: Path) -> Iterator[nibabel.Nifti1Image]:
    with reading(path, "a gzipped NIfTI volume", _AGAIN), gzip.open(path) as stream:
        yield nibabel.Nifti1Image.from_stream(stream)


def _read_session(path: Path, mask: np.ndarray) -> np.ndarray:
    """The masked betas in percent signal change, (trials, voxels), in C order of XYZ."""
    # A volume lies in the file with X fastest, and volumes follow one another.
    places = np.ravel_multi_index(np.nonzero(mask), mask.shape, order="F")
    with _nifti(path) as image:
        betas = np.empty((image.shape[3], len(places)), np.float32)
        step = max(1, 2**21 // mask.size)
        for start in range(0, len(betas), step):
            volumes = image.dataobj[..., start : start + step].T
            betas[start : start + step] = volumes.reshape(len(volumes), -1)[:, places]
        # gzip compares its checksum only at the end of the stream.
        image.file_map["image"].fileobj.read()  # type: ignore[union-attr]
        return betas / SCALE if volumes.dtype.kind == "i" else betas


class RawNSD(Layout):
    """`nsddata/`, `nsddata_betas/` and `nsddata_stimuli/`, inside `nsdgeneral`."""

    name = "raw NSD"
    signs = "nsddata/, nsddata_betas/ and nsddata_stimuli/"
    dataset = "nsd"
    shares_training_images = False

    def __init__(self, root: Path, images: Path | None = None) -> None:
        super().__init__(root)
        if images and images.is_dir():
            images = images / Path(STIMULI).name
        self.stimuli = images or root / STIMULI
        self.images = ImageBrick(self.stimuli)

    @classmethod
    def recognises(cls, root: Path) -> bool:
        return (root / "nsddata").is_dir() or (root / "nsddata_betas").is_dir()

    def subjects(self) -> list[str]:
        found = [n for n in range(1, 9) if (self.root / BETAS.format(n)).is_dir()]
        if not found:
            raise InputError(
                f"{self.root} has no betas. Download {BETAS.format(1)}/{VERSIONS[0]}/"
                f"{SESSION.format(1)} and the sessions after it, for each subject wanted."
            )
        return [f"sub-{n:02d}" for n in found]

    def _sessions(self, subject: str) -> list[Path]:
        """Every session's file up to the last one there, of the best version held."""
        space = self.root / BETAS.format(_number(subject))
        for version in VERSIONS:
            held = [
                n for n in range(1, 41) if (space / version / SESSION.format(n)).exists()
            ]
            if held:
                return [space / version / SESSION.format(n + 1) for n in range(held[-1])]
        return [space / VERSIONS[0] / SESSION.format(1)]

    def sources(self, subject: str) -> list[Path]:
        return [*self._sessions(subject), self.root / MASK.format(_number(subject))]

    def missing(self, subjects: list[str]) -> list[Path]:
        shared = [path for path in (self.root / DESIGN, self.stimuli) if not path.exists()]
        return shared + super().missing(subjects)

    def describe(self, subject: str) -> dict[str, str]:
        return {"betas": self._sessions(subject)[0].parent.name, "roi": "nsdgeneral"}

    @cached_property
    def _design(self) -> tuple[np.ndarray, np.ndarray, int | None]:
        """Each subject's NSD id by trial, the shared ids, and the trials a session."""
        path = self.root / DESIGN
        with reading(path, "NSD's design, a MATLAB 5 file", _AGAIN):
            design = loadmat(path)
            slots = design["masterordering"].ravel().astype(int) - 1
            pattern = design.get("stimpattern")
            return (
                design["subjectim"][:, slots].astype(int) - 1,
                design["sharedix"].ravel().astype(int) - 1,
                None if pattern is None else int(pattern[0].sum()),
            )

    def _shape(self, subject: str) -> tuple[int, ...]:
        """(X, Y, Z, trials), which the design, the mask and all sessions must share."""
        *sessions, mask = self.sources(subject)
        with _nifti(mask) as image:
            grid = image.shape
        trials = self._design[2]
        for path in sessions:
            with _nifti(path) as image:
                trials = trials or image.shape[-1]
                if image.shape != (*grid, trials):
                    raise InputError(
                        f"{path} has the shape {image.shape}. Expected {trials} trials "
                        f"on the grid {grid} of {mask}. Check that both files are this "
                        "subject's, from func1pt8mm."
                    )
        return image.shape

    def trials(self, subject: str) -> Trials:
        shown, shared, _ = self._design
        per_session = self._shape(subject)[3]
        count = per_session * len(self._sessions(subject))
        if count > shown.shape[1] or _number(subject) > len(shown):
            raise InputError(
                f"{self.root / DESIGN} plans {shown.shape[1]:,} trials for {len(shown)} "
                f"subjects, but the betas of {subject} have {count:,}. {_AGAIN}"
            )
        ids = shown[_number(subject) - 1, :count]
        self._check_behaviour(subject, ids)
        return Trials(
            self.root / DESIGN,
            [f"{nsd_id:05d}" for nsd_id in ids],
            np.where(np.isin(ids, shared), "test", "train").tolist(),
            [str(trial // per_session + 1) for trial in range(count)],
        )

    def _check_behaviour(self, subject: str, ids: np.ndarray) -> None:
        """The behaviour table is optional, but must not contradict the design."""
        path = self.root / BEHAVIOUR.format(_number(subject))
        if not path.exists():
            return
        lines, columns = read_table(path, "73kid")
        with reading(path, "NSD's behaviour table", _AGAIN):
            for line, cell, nsd_id in zip(lines, columns["73kid"], ids, strict=False):
                if float(cell) != nsd_id + 1:
                    raise InputError(
                        f"{path}, line {line}: 73KID is {cell}, but {self.root / DESIGN} "
                        f"gives {nsd_id + 1}. Download both again."
                    )

    def responses(self, subject: str) -> list[np.ndarray]:
        key = {"sources": [file_digest(path) for path in self.sources(subject)]}
        entry = cached("betas", key, partial(self._extract, subject))
        return [np.load(entry / "betas.npy", mmap_mode="r")]

    def _extract(self, subject: str, folder: Path) -> None:
        *sessions, mask_path = self.sources(subject)
        with _nifti(mask_path) as image:
            # -1 is not cortex, and 0 is cortex outside the region.
            mask = np.asarray(image.dataobj) > 0
        found, known = int(mask.sum()), _VOXELS[_number(subject) - 1]
        if not found:
            raise InputError(f"{mask_path} has no voxel above 0. {_AGAIN}")
        if found != known and not self.simulated:
            log.warning(f"{mask_path} selects {found:,} voxels, where NSD has {known:,}.")
        count = len(sessions) * self._shape(subject)[3]
        pool = ThreadPoolExecutor(min(8, os.cpu_count() or 1))
        try:
            betas = pool.map(partial(_read_session, mask=mask), sessions)
            shown = track(betas, len(sessions), f"Reading the betas of {subject}")
            write_rows(folder / "betas.npy", count, shown)
        finally:
            pool.shutdown(cancel_futures=True)
