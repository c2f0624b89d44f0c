"""MindEye's samples: an image and three rows of voxels, `num_uniques` of them real."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from data_modules.errors import AGAIN, InputError, reading
from data_modules.images import Stored
from data_modules.readers.nsd.tars import listing, read_array, read_samples

ROWS = 3
_MEMBERS = ("coco73k.npy", "trial.npy", "num_uniques.npy", "nsdgeneral.npy", "jpg|png")


class Sample(NamedTuple):
    """One image of one subject.

    Attributes:
        nsd_id: What the files call `coco73k`.
        trial: The number of its first showing, from 0.
        repeats: How many of the rows are real.
        voxels: The rows.
        image: The picture.
        folder: `train`, `val` or `test`.
    """

    nsd_id: int
    trial: int
    repeats: int
    voxels: Stored
    image: Stored
    folder: str


def _read_part(path: Path) -> Iterator[tuple[int, int, int, Stored, Stored]]:
    for members in read_samples(path, _MEMBERS):
        *numbers, voxels, image = (members[key] for key in _MEMBERS)
        with reading(path, "samples with one coco73k, trial and num_uniques", AGAIN):
            nsd_id, trial, repeats = (int(read_array(each).item()) for each in numbers)
        if not 1 <= repeats <= ROWS or min(nsd_id, trial) < 0:
            raise InputError(
                f"{voxels} is image {nsd_id} from trial {trial}, with {repeats} real rows. "
                f"Expected no negative number, and 1 to {ROWS} rows. {AGAIN}"
            )
        yield nsd_id, trial, repeats, voxels, image


def samples_in(path: Path, folder: str) -> Iterator[Sample]:
    """Those in a tar, or in a folder that it was unpacked into."""
    rows, as_path = listing(path, "samples", lambda: list(_read_part(path))), cache(Path)
    for nsd_id, trial, repeats, *places in rows:
        voxels, image = (Stored(as_path(file), *member) for file, *member in places)
        yield Sample(nsd_id, trial, repeats, voxels, image, folder)
