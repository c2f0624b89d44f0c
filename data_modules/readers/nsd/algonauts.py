"""The Algonauts 2023 challenge's copy of NSD: each image's mean response on the surface.

The challenge's training rows include NSD's shared images, which are the test set here.
Its own test images came without responses, and are not used.
"""

import re
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from data_modules.errors import AGAIN, InputError, listed, reading
from data_modules.images import ImageBrick, Stored, StoredImages
from data_modules.pickles import load_dict
from data_modules.readers.base import Trials
from data_modules.readers.nsd.base import NSDLayout, cached_betas, image_names, number
from data_modules.readers.nsd.design import shared_images
from data_modules.readers.nsd.paths import DESIGN, STIMULI
from data_modules.readers.nsd.rois import GENERAL, STANDARD, Region, atlas_regions
from data_modules.threads import ahead

HEMISPHERES = ("lh", "rh")
RESPONSES = "subj{:02d}/training_split/training_fmri/{}_training_fmri.npy"
IMAGES = "subj{:02d}/training_split/training_images"
MASKS = "subj{:02d}/roi_masks"

_STEP = 8


def _open(path: Path, axes: int) -> np.ndarray:
    with reading(path, f"a NumPy array with {axes} axes", AGAIN):
        array = np.lib.format.open_memmap(path, "r")
        if array.ndim != axes or array.dtype.kind not in "iufb":
            raise ValueError(f"it holds {array.dtype} of shape {array.shape}")
    return array


class Algonauts(NSDLayout):
    """`subj01/training_split/`. Columns are the left hemisphere's, then the right's."""

    name = "Algonauts 2023"
    signs = "subj01/training_split/"
    normalised = "z-scores by session, by the publisher, with the test trials; averaged"
    within = "the challenge's vertices"

    def __init__(self, root: Path, images: Path | None = None) -> None:
        super().__init__(root)
        self._own = StoredImages(root)
        self.images = ImageBrick.at(images, root / STIMULI) if images else self._own
        self._ids: dict[str, np.ndarray] = {}

    @classmethod
    def recognises(cls, root: Path) -> bool:
        return any(root.glob("subj0[1-8]/training_split"))

    def holds(self, subject: int) -> bool:
        return (self.root / IMAGES.format(subject)).parent.is_dir()

    def response_files(self, subject: str) -> list[Path]:
        return [self.root / RESPONSES.format(number(subject), h) for h in HEMISPHERES]

    def missing(self, subjects: list[str]) -> list[Path]:
        folders = [self.root / IMAGES.format(number(subject)) for subject in subjects]
        return [path for path in folders if not path.exists()] + super().missing(subjects)

    @cached_property
    def _shared(self) -> list[int]:
        return sorted(shared_images(self.root, self.options.annotations))

    def _halves(self, subject: str) -> list[np.ndarray]:
        return [_open(path, 2) for path in self.response_files(subject)]

    def _shown(self, subject: str) -> np.ndarray:
        """Each row's NSD id. An image's name has its row from 1, then its NSD id."""
        if subject not in self._ids:
            folder = self.root / IMAGES.format(number(subject))
            names = (path.name for path in folder.glob("*"))
            matches = map(re.compile(r"train-(\d+)_nsd-(\d+)\.png").fullmatch, names)
            files = sorted((int(m[1]), int(m[2]), m[0]) for m in matches if m)
            rows = [row for row, _, _ in files]
            halves = zip(self.response_files(subject), self._halves(subject), strict=True)
            for path, half in halves:
                if rows != (expected := list(range(1, len(half) + 1))):
                    raise InputError(
                        f"{path} has {len(half):,} rows, but {folder} has {len(rows):,} "
                        "images named like train-0001_nsd-00013.png. Expected one for "
                        f"each row (lacking: {listed(sorted({*expected} - {*rows}))}). "
                        "Unpack the subject's download again."
                    )
            self._own.add({f"{i:05d}": Stored(folder / name) for _, i, name in files})
            self._ids[subject] = np.array([nsd_id for _, nsd_id, _ in files])
        return self._ids[subject]

    def _release(self, subject: str) -> int | None:
        test = np.isin(self._shown(subject), self._shared)
        return self.release(int((~test).sum()), int(test.sum()))

    def _rows(self, subject: str) -> np.ndarray:
        """The rows of the images that the chosen sessions showed, if that is known."""
        ids = self._shown(subject)
        if not (last := self.cut_after(self._release(subject))):
            return np.arange(len(ids))
        if not (shown := self.showings(subject, ids.tolist())):
            self.say(
                f"{self.name} has no session numbers, so all its images are used. Add "
                f"{Path(DESIGN).name} to keep those of sessions 1 to {last}."
            )
            return np.arange(len(ids))
        self.say(
            f"{self.name} has only means over repeats, so images first shown in sessions "
            f"1 to {last} are used with any later repeats."
        )
        return np.flatnonzero([sessions[0] <= last for sessions in shown])

    def trials(self, subject: str) -> Trials:
        ids = self._shown(subject)[self._rows(subject)]
        return Trials(
            self.root / IMAGES.format(number(subject)),
            image_names(ids),
            np.where(np.isin(ids, self._shared), "test", "train").tolist(),
            ["1"] * len(ids),
        )

    def regions(self, subject: str) -> dict[str, Region]:
        def everything() -> np.ndarray:
            return np.ones(sum(half.shape[1] for half in self._halves(subject)), bool)

        regions = {GENERAL: Region([], everything)}
        folder = self.root / MASKS.format(number(subject))
        for atlas in STANDARD:
            files = [folder / f"{h}.{atlas}_challenge_space.npy" for h in HEMISPHERES]
            load = partial(self._read_roi, subject, files)
            labels: dict[Any, str] = STANDARD[atlas]
            if (mapping := folder / f"mapping_{atlas}.npy").exists():
                files, labels = [mapping, *files], load_dict(mapping, ())
            regions |= atlas_regions(atlas, files, load, labels)
        return regions

    def _read_roi(self, subject: str, files: list[Path]) -> np.ndarray:
        masks = [_open(path, 1) for path in files]
        for path, mask, half in zip(files, masks, self._halves(subject), strict=True):
            if len(mask) != half.shape[1]:
                raise InputError(
                    f"{path} has {len(mask):,} vertices, but the responses have "
                    f"{half.shape[1]:,}. Check that both are this subject's."
                )
        return np.concatenate(masks)

    def coordinates(self, subject: str, mask: np.ndarray) -> np.ndarray | None:
        folder = self.root / MASKS.format(number(subject))
        files = [folder / f"{h}.all-vertices_fsaverage_space.npy" for h in HEMISPHERES]
        if not all(path.exists() for path in files):
            return None
        with reading(folder, "masks of the vertices that have responses", AGAIN):
            return np.argwhere([_open(path, 1) for path in files])[mask]

    def describe(self, subject: str) -> dict[str, Any]:
        rows, about = self._rows(subject), super().describe(subject)
        if not (release := self._release(subject)):
            return about | {"release": "unknown"}
        used = release if len(rows) == len(self._shown(subject)) else self.limit(release)
        return about | {"release": f"{release} sessions", "sessions": used}

    def responses(self, subject: str) -> list[np.ndarray]:
        rows = self._rows(subject)

        def chunks() -> Iterator[np.ndarray]:
            halves, mask = self._halves(subject), self.mask(subject)

            def chunk(part: np.ndarray) -> np.ndarray:
                both = np.hstack([half[part] for half in halves], dtype=np.float32)
                return both if mask.all() else both.compress(mask, 1)

            yield from ahead(chunk, np.array_split(rows, 1 + len(rows) // _STEP))

        return cached_betas(self.key(subject, rows), len(rows), chunks())
