"""The Natural Scenes Dataset as its authors publish it, with betas at 1.8 mm."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from data_modules.errors import AGAIN, InputError, reading
from data_modules.images import ImageBrick
from data_modules.progress import track
from data_modules.readers.base import Trials
from data_modules.readers.intake import Intake
from data_modules.readers.nifti import Grid, affine_of
from data_modules.readers.nsd.base import NSDLayout, cached_betas, image_names, number
from data_modules.readers.nsd.design import Design, find_file, read_design
from data_modules.readers.nsd.paths import (
    BEHAVIOUR,
    BETAS,
    DESIGN,
    LABELS,
    ROI,
    ROIS,
    SESSION,
    STIMULI,
    VERSIONS,
)
from data_modules.readers.nsd.rois import (
    GENERAL,
    STANDARD,
    Region,
    atlas_regions,
    read_ctab,
)
from data_modules.readers.nsd.volumes import (
    SCALE,
    SUFFIXES,
    read_session,
    read_shape,
    read_volume,
)
from data_modules.readers.tables import read_table
from data_modules.threads import cores


def _sessions(folder: Path) -> list[Path]:
    """Each session up to the last: in whichever container is there, or else as NIfTI."""
    held = {path.name for path in folder.glob("*") if path.exists()}
    stems = [SESSION.format(n + 1).removesuffix(SUFFIXES[0]) for n in range(40)]
    names = [
        next((stem + end for end in SUFFIXES if stem + end in held), stem + SUFFIXES[0])
        for stem in stems
    ]
    last = max((n for n, name in enumerate(names, 1) if name in held), default=0)
    return [folder / name for name in names[:last]]


class RawNSD(NSDLayout):
    """`nsddata/`, `nsddata_betas/` and `nsddata_stimuli/`."""

    name = "raw NSD"
    signs = (
        f"nsddata/, nsddata_stimuli/ and {BETAS.format(1)}/{VERSIONS[0]}/"
        f"{SESSION.format(1)} (or .hdf5)"
    )
    within = None
    images: ImageBrick

    def __init__(self, root: Path, images: Path | None = None) -> None:
        super().__init__(root)
        self.images = ImageBrick.at(images, root / STIMULI)

    @classmethod
    def recognises(cls, root: Path) -> bool:
        # Not `nsddata/`: its tables and masks are kept beside other layouts too.
        return (root / "nsddata_betas").is_dir()

    def holds(self, subject: int) -> bool:
        return (self.root / BETAS.format(subject)).is_dir()

    def response_files(self, subject: str) -> list[Path]:
        """Every session's file up to the last one wanted, of the best version held."""
        space = self.root / BETAS.format(number(subject))
        files = {version: _sessions(space / version) for version in VERSIONS}
        last = {version: len(own) for version, own in files.items()}
        best = next(filter(last.get, VERSIONS), None)
        if not best:
            return [space / VERSIONS[0] / SESSION.format(1)]
        fullest, wanted = max(VERSIONS, key=last.__getitem__), self.options.sessions or 40
        if last[best] < min(last[fullest], wanted):
            self.say(
                f"{space / best} is used, which ends at session {last[best]}, though "
                f"{fullest} has {last[fullest]}. Complete it, or move it away."
            )
        return files[best][: self.limit(last[best])]

    def regions(self, subject: str) -> dict[str, Region]:
        folder = self.root / ROIS.format(number(subject))
        held = [path.name.removesuffix(".nii.gz") for path in folder.glob("[!.]*.nii.gz")]
        regions: dict[str, Region] = {}
        for atlas in dict.fromkeys([GENERAL, *STANDARD, *sorted(held)]):
            files, labels = (
                [self.root / ROI.format(number(subject), atlas)],
                STANDARD.get(atlas, {}),
            )
            table = self.root / LABELS.format(number(subject), atlas)
            if atlas in held and atlas != GENERAL and table.exists():
                files, labels = [table, *files], read_ctab(table)
            load = partial(self._read_roi, subject, files[-1])
            regions |= atlas_regions(atlas, files, load, labels)
        return regions

    def _read_roi(self, subject: str, path: Path) -> np.ndarray:
        volume, session = read_volume(path), self.response_files(subject)[0]
        if (shape := read_shape(session))[:-1] != volume.shape:
            raise InputError(
                f"{session} has the shape {shape}. Expected trials on the grid "
                f"{volume.shape} of {path}. Check that both files are this subject's, "
                "from func1pt8mm."
            )
        if path.name == f"{GENERAL}.nii.gz":
            self.check_voxels(subject, path, int((volume > 0).sum()))
        return volume

    def intake(self, subject: str) -> Intake:
        files = (path for path in self.sources(subject) if path.suffix == ".gz")
        return Intake(Grid(self.mask(subject), affine_of(next(files))), divisor=SCALE)

    def coordinates(self, subject: str, mask: np.ndarray) -> np.ndarray:
        return np.argwhere(mask)

    @property
    def _design_file(self) -> Path:
        return find_file(DESIGN, self.root, self.options.annotations) or self.root / DESIGN

    @cached_property
    def _design(self) -> Design:
        return read_design(self._design_file)

    def missing(self, subjects: list[str]) -> list[Path]:
        shared = [p for p in (self._design_file, self.images.path) if not p.exists()]
        return shared + super().missing(subjects)

    def describe(self, subject: str) -> dict[str, Any]:
        version = self.response_files(subject)[0].parent.name
        return {"betas": version} | super().describe(subject)

    def _session_length(self, subject: str) -> int:
        """The trials in a session, on which the design and all sessions must agree."""
        grid, trials = self.mask(subject).shape, self._design.trials or 0
        for path in self.response_files(subject):
            shape = read_shape(path)
            trials = trials or shape[-1]
            if shape != (*grid, trials):
                raise InputError(
                    f"{path} has the shape {shape}. Expected {trials} trials on the grid "
                    f"{grid}. Check that the file is this subject's, from func1pt8mm."
                )
        return trials

    def trials(self, subject: str) -> Trials:
        source, shown, shared, _ = self._design
        length = self._session_length(subject)
        count = length * len(self.response_files(subject))
        if count > shown.shape[1] or number(subject) > len(shown):
            raise InputError(
                f"{source} plans {shown.shape[1]:,} trials for {len(shown)} subjects, but "
                f"the betas of {subject} have {count:,}. {AGAIN}"
            )
        ids = shown[number(subject) - 1, :count]
        self._check_behaviour(subject, ids)
        return Trials(
            source,
            image_names(ids),
            np.where(np.isin(ids, shared), "test", "train").tolist(),
            [str(trial // length + 1) for trial in range(count)],
        )

    def _check_behaviour(self, subject: str, ids: np.ndarray) -> None:
        """The behaviour table is optional, but must not contradict the design."""
        path = self.root / BEHAVIOUR.format(number(subject))
        if not path.exists():
            return
        lines, columns = read_table(path, "73kid")
        with reading(path, "NSD's behaviour table", AGAIN):
            for line, cell, nsd_id in zip(lines, columns["73kid"], ids, strict=False):
                if float(cell) != nsd_id + 1:
                    raise InputError(
                        f"{path}, line {line}: 73KID is {cell}, but {self._design.source} "
                        f"gives {nsd_id + 1}. Download both again."
                    )

    def responses(self, subject: str) -> list[np.ndarray]:
        sessions = self.response_files(subject)
        count = len(sessions) * self._session_length(subject)
        pool = ThreadPoolExecutor(min(8, cores()))

        def chunks() -> Iterator[np.ndarray]:
            betas = pool.map(partial(read_session, mask=self.mask(subject)), sessions)
            yield from track(betas, len(sessions), f"Reading the betas of {subject}")

        try:
            return cached_betas(self.key(subject), count, chunks())
        finally:
            pool.shutdown(cancel_futures=True)
