"""What all layouts of the Natural Scenes Dataset share: names, sessions and regions.

NSD's tables count images from 1 (the 73k ID) and its stimulus array from 0 (the NSD
id). Every reader converts once, and names an image by its NSD id in five digits.
"""

import logging
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from data_modules.cache import cached, digest
from data_modules.errors import AGAIN, InputError
from data_modules.files import write_rows
from data_modules.readers.base import Layout
from data_modules.readers.intake import Intake
from data_modules.readers.nsd.design import find_file, read_design
from data_modules.readers.nsd.paths import DESIGN
from data_modules.readers.nsd.rois import GENERAL, Region, find_region

log = logging.getLogger(__name__)

SUBJECTS = range(1, 9)

VOXELS = (15_724, 14_278, 15_226, 13_153, 13_039, 17_907, 12_682, 14_386)
"""Each subject's number of voxels in `nsdgeneral`."""

RELEASES = {
    27: (7_907, 872),
    29: (8_188, 894),
    30: (8_302, 907),
    32: (8_481, 930),
    37: (8_859, 982),
    40: (9_000, 1_000),
}
"""The numbers of training and test images in each published number of sessions."""


class Options(NamedTuple):
    """What to use of the data.

    Attributes:
        sessions: At most each subject's first so many scan sessions.
        rois: The regions whose union is kept.
        annotations: Where else to look for NSD's design file and table.
    """

    sessions: int | None = None
    rois: tuple[str, ...] = (GENERAL,)
    annotations: Path | None = None


class Columns(NamedTuple):
    """Where each column of a subject's responses lies.

    Attributes:
        coordinates: A row for each column: a voxel's X, Y and Z, or a vertex's
            hemisphere (0 is left) and number in fsaverage. None if the files lack them.
        rois: For every region that the files define, which columns are in it.
    """

    coordinates: np.ndarray | None
    rois: dict[str, np.ndarray]


def number(subject: str) -> int:
    """1 for `sub-01`."""
    return int(subject.removeprefix("sub-"))


def image_names(ids: Iterable[int]) -> list[str]:
    """The names of the images with these NSD ids."""
    return [f"{nsd_id:05d}" for nsd_id in ids]


def cached_betas(
    key: Mapping[str, object], count: int, chunks: Iterable[np.ndarray]
) -> list[np.ndarray]:
    """`Layout.responses` from the cache. Only the first time are `chunks` read."""
    entry = cached("betas", key, lambda new: write_rows(new / "betas.npy", count, chunks))
    return [np.load(entry / "betas.npy", mmap_mode="r")]


class NSDLayout(Layout):
    """A layout of NSD.

    Attributes:
        within: What the layout's regions are cut to; None if they are whole.
        options: What to use of the data. Set it before anything is read.
    """

    dataset = "nsd"
    shares_training_images = False
    within: ClassVar[str | None] = GENERAL
    options = Options()

    def __init__(self, root: Path, images: Path | None = None) -> None:
        super().__init__(root)
        self._said: set[str] = set()

    @abstractmethod
    def holds(self, subject: int) -> bool:
        """Whether any of this subject's data is there."""

    @abstractmethod
    def response_files(self, subject: str) -> list[Path]:
        """The files of responses that the chosen sessions need, the main one first."""

    @abstractmethod
    def regions(self, subject: str) -> dict[str, Region]:
        """The regions by name. All are masks over the same voxels."""

    def coordinates(self, subject: str, mask: np.ndarray) -> np.ndarray | None:
        """Where the voxels of `mask` lie, if the files say."""
        return None

    def subjects(self) -> list[str]:
        found = [f"sub-{n:02d}" for n in SUBJECTS if self.holds(n)]
        if not found:
            raise InputError(
                f"{self.root} has no subject's responses. The {self.name} layout has "
                f"{self.signs}. Download those for each subject wanted."
            )
        return found

    def _chosen(self, subject: str) -> dict[str, Region]:
        regions, place = self.regions(subject), f"{self.root} ({self.name}, {subject})"
        names = sorted({find_region(name, regions, place) for name in self.options.rois})
        return {name: regions[name] for name in names}

    def sources(self, subject: str) -> list[Path]:
        rois = (path for region in self._chosen(subject).values() for path in region.files)
        return [*self.response_files(subject), *dict.fromkeys(rois)]

    def settings(self, subject: str) -> list[str]:
        return list(self._chosen(subject))

    def mask(self, subject: str) -> np.ndarray:
        """The union of the chosen regions. Its voxels, in C order, are the columns."""
        chosen = self._chosen(subject)
        mask = np.any([region.read() for region in chosen.values()], 0)
        if not mask.any():
            raise InputError(
                f"{self.sources(subject)[-1]} has no voxel in {', '.join(chosen)} for "
                f"{subject}. A region can be absent in a subject: choose another with "
                f"--data.roi. If it should be there, the file is at fault. {AGAIN}"
            )
        return np.asarray(mask)

    def key(self, subject: str, rows: np.ndarray | None = None) -> dict[str, object]:
        """What decides the betas: the files, the regions and any choice of `rows`."""
        files = self.digests(self.sources(subject))
        chosen = {} if rows is None else {"rows": digest(rows.tolist())}
        return {"sources": files, "rois": self.settings(subject), **chosen}

    @contextmanager
    def digesting(self, subject: str) -> Iterator[None]:
        """A block of Python's own work, while other cores digest the responses."""
        with ThreadPoolExecutor(1) as pool:
            # Whatever goes wrong there does so again when the digests are asked for.
            pool.submit(self.digests, self.response_files(subject))
            yield

    def columns(self, subject: str) -> Columns:
        """The coordinates and the regions of each column of `responses`."""
        mask = self.mask(subject)
        rois = {
            name: region.read()[mask]
            for name, region in self.regions(subject).items()
            if all(path.exists() for path in region.files)
        }
        return Columns(self.coordinates(subject, mask), rois)

    def intake(self, subject: str) -> Intake:
        return Intake(columns=self.mask(subject))

    def describe(self, subject: str) -> dict[str, Any]:
        rois = {name: int(r.read().sum()) for name, r in self._chosen(subject).items()}
        return {"rois": rois, "rois_within": self.within}

    def check_voxels(self, subject: str, source: Path, found: int) -> None:
        """Warn of an `nsdgeneral` that is not the subject's."""
        if found != (known := VOXELS[number(subject) - 1]) and not self.simulated:
            self.say(f"{source} has {found:,} voxels, where NSD has {known:,}.")

    def limit(self, held: int) -> int:
        """How many of `held` sessions to use."""
        wanted = self.options.sessions or held
        if held < wanted:
            text = f"A subject has only {held} of the {wanted} sessions asked for."
            self.say(f"{text} All are used.", logging.INFO)
        return min(held, wanted)

    def cut_after(self, release: int | None) -> int | None:
        """The last session to use, unless that leaves all of a known release."""
        last = self.options.sessions
        return None if not last or (release and self.limit(release) == release) else last

    def showings(self, subject: str, ids: list[int]) -> list[list[int]] | None:
        """The sessions that showed each image, if the design file is there."""
        path = find_file(DESIGN, self.root, self.options.annotations)
        return read_design(path).sessions(number(subject), ids) if path else None

    def release(self, train: int, test: int) -> int | None:
        """The number of sessions in the published release with so many images."""
        found = (n for n, counts in RELEASES.items() if counts == (train, test))
        return None if self.simulated else next(found, None)

    def say(self, text: str, level: int = logging.WARNING) -> None:
        """Log a line once, however many subjects it holds for."""
        if text not in self._said:
            self._said.add(text)
            log.log(level, text)
