"""MindEye2's copy of NSD: betas and images in HDF5, and trials in behaviour tars."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from data_modules.errors import AGAIN, InputError, reading
from data_modules.images import ImageBrick
from data_modules.progress import track
from data_modules.readers.base import Trials
from data_modules.readers.nsd.base import NSDLayout, cached_betas, image_names, number
from data_modules.readers.nsd.rois import GENERAL, Region
from data_modules.readers.nsd.tars import listing, read_array, read_samples, shards
from data_modules.readers.nsd.volumes import hdf5_betas

log = logging.getLogger(__name__)

BETAS = "betas_all_subj{:02d}_fp32_renorm.hdf5"
IMAGES = "coco_images_224_float16.hdf5"
MASKS = "brain_region_masks.hdf5"
TARS = "wds/subj{:02d}"

COLUMNS = 17
NSD_ID, SUBJECT, SESSION, ROW = 0, 1, 2, 5
"""Columns of the behaviour. The first is documented as a COCO index, which it is not."""

_MASKS = "an HDF5 file with a group of masks for each subject"
_STEP = 256


def _read_behaviour(path: Path, subject: int) -> np.ndarray:
    """A row for each trial in a tar."""

    def read() -> object:
        samples = read_samples(path, ("behav.npy",))
        with reading(path, f"samples of {COLUMNS} behavioural values", AGAIN):
            rows = [read_array(sample["behav.npy"]).reshape(COLUMNS) for sample in samples]
        return np.nan_to_num(rows, nan=-1).astype(int).tolist()

    table = np.array(listing(path, "behaviour", read), int).reshape(-1, COLUMNS)
    if (table[:, SUBJECT] != subject).any() or (table[:, [NSD_ID, SESSION, ROW]] < 0).any():
        raise InputError(
            f"{path} has trials that are not subject {subject}'s, or that lack an image, a "
            f"session or a number. {AGAIN}"
        )
    return table


class MindEye2(NSDLayout):
    """`betas_all_subj01_fp32_renorm.hdf5`, `wds/subj01/` and one file of images."""

    name = "MindEye2"
    signs = f"{BETAS.format(1)}, {TARS.format(1)}/ and {IMAGES}"
    normalised = (
        "z-scores by the publisher: from training trials by its paper, but by session "
        "with the test trials by its script"
    )
    images: ImageBrick

    def __init__(self, root: Path, images: Path | None = None) -> None:
        super().__init__(root)
        self.images = ImageBrick.at(images, root / IMAGES)
        self._tables: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    @classmethod
    def recognises(cls, root: Path) -> bool:
        return any(root.glob("betas_all_subj*.hdf5")) or any(root.glob("wds/subj*/train"))

    def holds(self, subject: int) -> bool:
        # The small tars are often fetched for all subjects, and the betas for a few.
        if any(self.root.glob("betas_all_subj*_fp32_renorm.hdf5")):
            return (self.root / BETAS.format(subject)).exists()
        return (self.root / TARS.format(subject)).is_dir()

    def response_files(self, subject: str) -> list[Path]:
        return [self.root / BETAS.format(number(subject))]

    def _tars(self, subject: str) -> list[Path]:
        """A tar for each chosen session's training trials, and last the test trials'."""
        folder = self.root / TARS.format(number(subject))
        train = shards(folder / "train")
        # `test` has the early release's sessions, and `new_test` all of them.
        tests = [folder / "new_test/0.tar", folder / "test/0.tar"]
        return [
            *train[: self.limit(len(train))],
            next(filter(Path.exists, tests), tests[0]),
        ]

    def missing(self, subjects: list[str]) -> list[Path]:
        needed = [self.images.path, *(tar for s in subjects for tar in self._tars(s))]
        return [path for path in needed if not path.exists()] + super().missing(subjects)

    @contextmanager
    def _betas(self, subject: str) -> Iterator[h5py.Dataset]:
        (path,) = self.response_files(subject)
        with hdf5_betas(path, "floats of shape (trials, voxels)") as betas:
            if betas.ndim != 2 or betas.dtype.kind != "f":
                raise ValueError(f"it holds {betas.dtype} of shape {betas.shape}")
            yield betas

    def _table(self, subject: str) -> tuple[np.ndarray, np.ndarray]:
        """The chosen trials' behaviour in order of time, and which are test trials."""
        if subject not in self._tables:
            tars = self._tars(subject)
            with self.digesting(subject):
                shown = track(tars, len(tars), f"Listing {subject}")
                parts = [_read_behaviour(path, number(subject)) for path in shown]
            table = np.concatenate(parts)
            test = np.arange(len(table)) >= len(table) - len(parts[-1])
            kept = table[:, ROW].argsort()
            kept = kept[table[kept, SESSION] <= (self.options.sessions or np.inf)]
            rows = table[kept, ROW]
            with self._betas(subject) as betas:
                if not len(rows) or rows[-1] >= len(betas) or not np.diff(rows).all():
                    raise InputError(
                        f"{tars[0].parents[1]} lists {len(rows):,} trials, numbered up to "
                        f"{rows.max(initial=0):,}. Expected each to be a different one of "
                        f"the {len(betas):,} rows of {betas.file.filename}. Download both "
                        "again."
                    )
            if (last := table[kept, SESSION].max()) >= len(tars):
                log.warning(
                    f"{subject} has training tars for {len(tars) - 1} sessions, but test "
                    f"trials from {last}. Add the other tars, or set --data.sessions."
                )
            self._tables[subject] = table[kept], test[kept]
        return self._tables[subject]

    def trials(self, subject: str) -> Trials:
        table, test = self._table(subject)
        return Trials(
            self.root / TARS.format(number(subject)),
            image_names(table[:, NSD_ID]),
            np.where(test, "test", "train").tolist(),
            list(map(str, table[:, SESSION])),
        )

    def regions(self, subject: str) -> dict[str, Region]:
        regions = {GENERAL: Region([], partial(self._everything, subject))}
        path, group = self.root / MASKS, f"subj{number(subject):02d}"
        if path.exists() or self.options.rois != (GENERAL,):
            with (
                reading(path, _MASKS, "Download it from MindEye2."),
                h5py.File(path) as file,
            ):
                names = [name for name in file.get(group, []) if name != "nsd_general"]
            for name in names:
                read = partial(self._read_roi, subject, f"{group}/{name}")
                regions[name] = Region([path], read)
        return regions

    def _everything(self, subject: str) -> np.ndarray:
        with self._betas(subject) as betas:
            self.check_voxels(subject, Path(betas.file.filename), betas.shape[1])
            return np.ones(betas.shape[1], bool)

    def _read_roi(self, subject: str, key: str) -> np.ndarray:
        path, shape = self.root / MASKS, self._everything(subject).shape
        with reading(path, _MASKS, AGAIN), h5py.File(path) as file:
            if (mask := file[key][()] > 0).shape != shape:
                raise ValueError(f"{key} has the shape {mask.shape}, and the betas {shape}")
        return mask

    def responses(self, subject: str) -> list[np.ndarray]:
        rows, mask = self._table(subject)[0][:, ROW], self.mask(subject)
        with self._betas(subject) as betas:
            # An array that is neither chunked nor compressed has an offset.
            start, in_a_row = betas.id.get_offset(), rows[-1] == len(rows) - 1
            if start and in_a_row and betas.dtype == np.float32 and mask.all():
                shape = len(rows), len(mask)
                return [np.memmap(betas.file.filename, np.float32, "r", start, shape)]

        def chunks() -> Iterator[np.ndarray]:
            parts = np.array_split(rows, 1 + len(rows) // _STEP)
            for part in track(parts, len(parts), f"Reading the betas of {subject}"):
                with self._betas(subject) as betas:
                    span = betas[part[0] : part[-1] + 1]
                yield span[part - part[0]].compress(mask, 1).astype(np.float32, copy=False)

        return cached_betas(self.key(subject, rows), len(rows), chunks())
