"""Raw NSD's volumes, in NIfTI or HDF5. A session is never held whole in memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from data_modules.errors import AGAIN, reading
from data_modules.readers.nifti import masked, opened

SCALE = 300
"""Integer betas are this many times the percent signal change."""

SUFFIXES = (".nii.gz", ".hdf5", ".mat")
"""A session's containers, in order of preference. The last is HDF5 too."""


@contextmanager
def hdf5_betas(path: Path, kind: str = "an array") -> Iterator[h5py.Dataset]:
    """The file's `betas`. `kind` says what is expected of them."""
    with reading(path, f"an HDF5 file with betas, {kind}", AGAIN), h5py.File(path) as file:
        yield file["betas"]


def read_shape(path: Path) -> tuple[int, ...]:
    """(X, Y, Z), and for a session its trials too, whatever the container."""
    if path.suffix == ".gz":
        with opened(path, AGAIN) as image:
            return image.shape
    with hdf5_betas(path) as betas:
        return tuple(betas.shape[::-1])


def read_volume(path: Path) -> np.ndarray:
    """A small NIfTI volume, (X, Y, Z)."""
    with opened(path, AGAIN) as image:
        return np.asarray(image.dataobj)


def read_session(path: Path, mask: np.ndarray) -> np.ndarray:
    """The masked betas in percent signal change, (trials, voxels), in C order of XYZ."""
    stored = (_from_nifti if path.suffix == ".gz" else _from_hdf5)(path, mask)
    betas = stored.astype(np.float32, order="C")
    if stored.dtype.kind == "i":
        betas /= SCALE
    return betas


def _from_nifti(path: Path, mask: np.ndarray) -> np.ndarray:
    # A volume lies in the file with X fastest, and volumes follow one another.
    places = np.ravel_multi_index(np.nonzero(mask), mask.shape, order="F")
    with opened(path, AGAIN) as image:
        return masked(image, places)


def _from_hdf5(path: Path, mask: np.ndarray) -> np.ndarray:
    # The array is (trials, Z, Y, X) in chunks of one voxel, so only the box around each
    # slice's voxels is read.
    xs, ys, zs = np.nonzero(mask)
    with hdf5_betas(path) as stored:
        betas = np.empty((len(stored), len(xs)), stored.dtype)
        for z in np.unique(zs):
            x, y = xs[zs == z], ys[zs == z]
            box = stored[:, z, y.min() : y.max() + 1, x.min() : x.max() + 1]
            betas[:, zs == z] = box[:, y - y.min(), x - x.min()]
    return betas
