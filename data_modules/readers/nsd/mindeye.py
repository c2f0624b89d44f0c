"""MindEye's tars of NSD, packed or unpacked as MindBridge has them."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from data_modules.cache import digest
from data_modules.errors import AGAIN, InputError, listed, reading
from data_modules.floats import as_float32
from data_modules.images import ImageBrick, StoredImages
from data_modules.progress import track
from data_modules.readers.base import SIMULATED, Trials
from data_modules.readers.nsd.base import (
    RELEASES,
    NSDLayout,
    cached_betas,
    image_names,
    number,
)
from data_modules.readers.nsd.design import TRIALS
from data_modules.readers.nsd.paths import DESIGN, STIMULI
from data_modules.readers.nsd.rois import GENERAL, Region
from data_modules.readers.nsd.samples import ROWS, Sample, samples_in
from data_modules.readers.nsd.tars import read_array, shards
from data_modules.threads import ahead

FOLDERS = {"train": "train", "val": "train", "test": "test"}
"""Each folder's side of the split. `val` is a random draw from the training images."""

_STEP = 4
_ONE_RELEASE = "Take all files from one of webdataset_avg_split and webdataset_avg_new."


def _homes(root: Path) -> list[Path]:
    """The folders of splits: `root`, or those just below it."""

    def has_samples(home: Path, side: str) -> bool:
        tars = home.glob(f"{side}/{side}_subj0[1-8]_*.tar")
        return any(tars) or any(home.glob(f"{side}/subj0[1-8]/*.nsdgeneral.npy"))

    homes = [root, *sorted(root.glob("[!.]*/"))]
    return [home for home in homes if any(has_samples(home, side) for side in FOLDERS)]


class MindEye(NSDLayout):
    """`train/`, `val/` and `test/`, with each subject's tars or folder of samples."""

    name = "MindEye"
    signs = "train/train_subj01_0.tar (or train/subj01/), val/ and test/"
    normalised = "z-scores by session, by the publisher, probably with the test trials"

    def __init__(self, root: Path, images: Path | None = None) -> None:
        super().__init__(root)
        self.home, *others = _homes(root) or [root]
        if others:
            raise InputError(
                f"{root} mixes releases: {listed([self.home, *others])}. Set --data.root "
                "to one of them."
            )
        self.simulated |= (self.home / SIMULATED).exists()
        self._own = StoredImages(root)
        self.images = ImageBrick.at(images, root / STIMULI) if images else self._own
        self._samples: dict[str, list[Sample]] = {}
        self._releases: dict[str, int] = {}

    @classmethod
    def recognises(cls, root: Path) -> bool:
        return bool(_homes(root))

    def _parts(self, subject: int) -> dict[Path, str]:
        """The tars, or else the unpacked folder, of each split."""
        parts: dict[Path, str] = {}
        for side in FOLDERS:
            tars = shards(self.home / side, f"{side}_subj{subject:02d}_")
            folder = self.home / side / f"subj{subject:02d}"
            unpacked = folder.is_dir() and not all(path.exists() for path in tars)
            parts |= dict.fromkeys([folder] if unpacked else tars, side)
        return parts

    def holds(self, subject: int) -> bool:
        return any(path.exists() for path in self._parts(subject))

    def response_files(self, subject: str) -> list[Path]:
        return [
            path
            for part in self._parts(number(subject))
            for path in (sorted(part.glob("*.nsdgeneral.npy")) if part.is_dir() else [part])
        ]

    def samples(self, subject: str) -> list[Sample]:
        """All of the subject's samples by NSD id, as the files' order is arbitrary."""
        if subject not in self._samples:
            parts, found = self._parts(number(subject)), dict[int, Sample]()
            with self.digesting(subject):
                shown = track(parts.items(), len(parts), f"Listing {subject}")
                samples = [sample for part in shown for sample in samples_in(*part)]
            for sample in samples:
                if (first := found.setdefault(sample.nsd_id, sample)) is not sample:
                    raise InputError(
                        f"The data mixes releases: both {first.voxels} and "
                        f"{sample.voxels} are image {sample.nsd_id:05d}. {_ONE_RELEASE}"
                    )
            samples = [found[nsd_id] for nsd_id in sorted(found)]
            self._check_counts(subject, [sample.folder for sample in samples])
            self._own.add({f"{s.nsd_id:05d}": s.image for s in samples})
            self._samples[subject] = samples
        return self._samples[subject]

    def _check_counts(self, subject: str, folders: list[str]) -> None:
        """Identify the release, as releases have the same file names."""
        train, val, test = map(folders.count, FOLDERS)
        found = f"{subject} has {train + val:,} training and {test:,} test images"
        found = f"In {self.home}, {found}"
        if release := self.release(train + val, test):
            self._releases[subject] = release
            # The early release lacks each subject's last three sessions.
            if len({n in (30, 32, 40) for n in self._releases.values()}) > 1:
                held = listed(f"{s} has {n} sessions" for s, n in self._releases.items())
                raise InputError(f"{self.home} mixes releases: {held}. {_ONE_RELEASE}")
            return
        partly = [n for n in RELEASES.values() if n[0] == train + val or n[1] == test]
        if partly and not self.simulated:
            raise InputError(
                f"{found}, but a release has {partly[0][0]:,} and {partly[0][1]:,}. The "
                f"data mixes releases, or lacks files. {_ONE_RELEASE}"
            )
        if not train + val or not test:
            raise InputError(f"{found}. Download or unpack the samples again.")
        if (path := self.home / f"metadata_subj{number(subject):02d}.json").exists():
            with reading(path, "MindEye's counts of samples", AGAIN):
                totals = json.loads(path.read_bytes())["totals"]
                stated = totals["train"] + totals["val"]
            if stated != train + val:
                raise InputError(
                    f"{found}, but {path} counts {stated:,} for training. The data mixes "
                    f"releases, or lacks files. {_ONE_RELEASE}"
                )
        if not self.simulated:
            self.say(f"{found}, which is no known release. Files may be missing.")

    def _used(self, subject: str) -> list[Sample]:
        """The samples, cut to the chosen sessions as far as those are known."""
        samples = self.samples(subject)
        if not (last := self.cut_after(self._releases.get(subject))):
            return samples
        if shown := self.showings(subject, [sample.nsd_id for sample in samples]):
            counts = [sum(session <= last for session in each) for each in shown]
        else:
            self.say(
                f"MindEye's samples date only an image's first showing, so images first "
                f"shown in sessions 1 to {last} are used with all their repeats. Add "
                f"{Path(DESIGN).name} to leave out later repeats too."
            )
            counts = [ROWS * (sample.trial < last * TRIALS) for sample in samples]
        pairs = zip(samples, counts, strict=True)
        return [s._replace(repeats=min(s.repeats, n)) for s, n in pairs if n]

    def trials(self, subject: str) -> Trials:
        rows = [sample for sample in self._used(subject) for _ in range(sample.repeats)]
        names = image_names(sample.nsd_id for sample in rows)
        return Trials(
            self.home, names, [FOLDERS[s.folder] for s in rows], ["1"] * len(rows)
        )

    def _width(self, subject: str) -> int:
        first = self.samples(subject)[0].voxels
        width = np.atleast_1d(read_array(first)).shape[-1]
        self.check_voxels(subject, first.path, width)
        return width

    def regions(self, subject: str) -> dict[str, Region]:
        return {GENERAL: Region([], lambda: np.ones(self._width(subject), bool))}

    def describe(self, subject: str) -> dict[str, Any]:
        about = super().describe(subject)
        if release := self._releases.get(subject):
            return about | {
                "release": f"{release} sessions",
                "sessions": self.limit(release),
            }
        return about | {"release": "unknown"}

    def responses(self, subject: str) -> list[np.ndarray]:
        samples, shape = self._used(subject), (ROWS, self._width(subject))

        def real_rows(sample: Sample) -> np.ndarray:
            rows = read_array(sample.voxels)
            if rows.shape != shape or rows.dtype.kind != "f":
                raise InputError(
                    f"{sample.voxels} holds {rows.dtype} of shape {rows.shape}. Expected "
                    f"floats of shape {shape}: a row for each repeat and a column for "
                    "each voxel. Use the files as they were published."
                )
            return rows[: sample.repeats]

        def chunk(start: int) -> np.ndarray:
            return as_float32(np.vstack([*map(real_rows, samples[start : start + _STEP])]))

        paths = self.sources(subject)
        files = dict(zip(paths, self.digests(paths), strict=True))
        rows = [(files[s.voxels.path], s.voxels.member, s.repeats) for s in samples]
        count = sum(sample.repeats for sample in samples)
        starts = range(0, len(samples), _STEP)
        shown = track(starts, len(starts), f"Reading the betas of {subject}")
        return cached_betas({"samples": digest(rows)}, count, ahead(chunk, shown))
