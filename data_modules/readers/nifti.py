"""Reading NIfTI betas through a mask. A file is never held whole in memory."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import nibabel
import numpy as np
from isal import igzip
from nibabel import orientations

from data_modules.errors import InputError, reading

FIT_A_GLM = (
    "Expected one volume of betas for each trial. From a BOLD time series, estimate those "
    "first with GLMsingle or nilearn's first-level GLM."
)


@contextmanager
def opened(
    path: Path, remedy: str = "Write it again, such as with nibabel.save."
) -> Iterator[Any]:
    """nibabel's image, whose values are read only when they are asked for."""
    with reading(path, "a NIfTI file", remedy):
        image: Any = nibabel.load(path)
        if path.suffix.lower() != ".gz":
            yield image
            return
        # Inflating is most of the work, and ISA-L does it much faster than zlib.
        with igzip.open(path) as stream:
            yield type(image).from_stream(stream)


def count(path: Path) -> int:
    """The number of volumes in a file."""
    with opened(path) as image:
        return int(np.prod(image.shape[3:]))


def affine_of(path: Path) -> np.ndarray:
    """A file's map from voxels to millimetres."""
    with opened(path) as image:
        return np.asarray(image.affine)


def is_bold(path: Path) -> bool:
    """Whether a file is named as a time series."""
    name = path.name.casefold()
    return bool(re.search(r"(?<![a-z])bold(?![a-z])", name)) and "beta" not in name


def _turned(shape: tuple[int, ...], affine: np.ndarray, onto: "Grid") -> np.ndarray | None:
    """The flips and swaps that put a volume on the grid `onto`, if there are any."""
    own, wanted = map(orientations.io_orientation, (affine, onto.affine))
    turn = orientations.ornt_transform(own, wanted)
    moved = affine @ orientations.inv_ornt_aff(turn, shape)
    fits = tuple(np.array(shape)[turn[:, 0].argsort()]) == onto.mask.shape
    return turn if fits and np.allclose(moved, onto.affine, atol=1e-3) else None


def _summary(shape: tuple[int, ...], affine: np.ndarray) -> str:
    size = " × ".join(f"{x:.4g}" for x in nibabel.affines.voxel_sizes(affine))
    corner = ", ".join(f"{x:.5g}" for x in affine[:3, 3])
    return f"{' × '.join(map(str, shape))} voxels of {size} mm from ({corner})"


class Grid(NamedTuple):
    """A mask, whose voxels in C order are the responses' columns, and where it lies."""

    mask: np.ndarray
    affine: np.ndarray

    @classmethod
    def read(cls, mask: Path, betas: Path) -> "Grid":
        """The mask, in the orientation of the betas."""
        with opened(betas) as image:
            theirs = cls(np.empty(image.shape[:3], bool), image.affine)
        with opened(mask) as image:
            values = np.nan_to_num(image.get_fdata()).reshape(image.shape[:3])
            if (turn := _turned(values.shape, image.affine, theirs)) is None:
                raise InputError(
                    f"{mask} is on another grid than {betas.name}: "
                    f"{_summary(values.shape, image.affine)}, against "
                    f"{_summary(theirs.mask.shape, theirs.affine)}. Resample the mask to "
                    "the betas, such as with nilearn.image.resample_to_img."
                )
        if not (values > 0.5).any() or not np.allclose(values, values.round(), atol=0.01):
            raise InputError(
                f"{mask} has values from {values.min():g} to {values.max():g}. Expected "
                "whole numbers that are above 0 in the voxels to use. Threshold it."
            )
        return cls(orientations.apply_orientation(values > 0.5, turn), theirs.affine)

    def betas(self, path: Path) -> np.ndarray:
        """A file's masked volumes as they are stored, (trials, voxels)."""
        with opened(path) as image:
            shape, header = image.shape[:3], image.header
            if (turn := _turned(shape, image.affine, self)) is None:
                raise InputError(
                    f"{path} is on another grid than the mask: "
                    f"{_summary(shape, image.affine)}, against "
                    f"{_summary(self.mask.shape, self.affine)}. Align the betas with the "
                    "subject's others, and resample them to that grid."
                )
            axes = sum(length > 1 for length in image.shape[3:])
            if axes > 1 or image.get_data_dtype().kind not in "iuf":
                raise InputError(
                    f"{path} holds {image.get_data_dtype()} of shape {image.shape}. "
                    "Expected real numbers, (x, y, z, trials). Save the betas like that."
                )
            # A volume lies in the file with X fastest, and volumes follow one another.
            index = np.arange(self.mask.size).reshape(shape, order="F")
            places = orientations.apply_orientation(index, turn)[self.mask]
            betas = masked(image, places)
        if is_bold(path) or _is_time_series(betas, header):
            raise InputError(f"{path} looks like a BOLD time series. {FIT_A_GLM}")
        return betas


def masked(image: Any, places: np.ndarray) -> np.ndarray:
    """Each volume's values at `places`, which count its voxels in the file's order."""
    size = int(np.prod(image.shape[:3]))
    # AFNI counts volumes along the fifth axis, and a single one has neither.
    series, step = image.dataobj.reshape((*image.shape[:3], -1)), max(1, 2**20 // size)
    parts = [
        series[..., start : start + step].T.reshape(-1, size).take(places, 1)
        for start in range(0, series.shape[3], step)
    ]
    if stream := image.file_map["image"].fileobj:
        stream.read()  # gzip compares its checksum only at the end of the stream.
    return np.concatenate(parts)


def _is_time_series(betas: np.ndarray, header: Any) -> bool:
    """A scanner's signal varies by a few percent about a large mean, and has a TR."""
    if (
        len(betas) < 10
        or not np.isfinite(some := betas[:, :: 1 + betas.shape[1] // 999]).all()
    ):
        return False
    timed = header.get_xyzt_units()[1] in ("sec", "msec") or header.get_zooms()[3] != 1
    steady = some.mean(0, float) > 20 * some.std(0, float)
    return bool(timed and steady[np.ptp(some, axis=0) > 0].sum() > len(steady) / 2)
