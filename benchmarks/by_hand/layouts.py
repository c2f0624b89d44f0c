"""One subject's files to scaled responses on disk. Each function reads one layout."""

import csv
import io
import pickle
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import mne
import nibabel
import numpy as np
import torch
from scipy.io import loadmat

from data_modules.channels import FRONT_TO_BACK
from tests.reference import eeg

_SESSION = 750
_VISUAL = [i for i, name in enumerate(FRONT_TO_BACK) if name.startswith(("O", "P"))]


def _save(root: Path, side: str, values: np.ndarray) -> None:
    np.save(root.parent / f"{side}.npy", values.astype(np.float32, copy=False))


def _split(root: Path, x: np.ndarray, images: np.ndarray, test: np.ndarray) -> None:
    """Save the training trials, and each test image's mean."""
    _save(root, "train", x[~test])
    _save(root, "test", np.stack([x[images == i].mean(0) for i in np.unique(images[test])]))


def _z_scored(x: np.ndarray, test: np.ndarray, session: int | None = None) -> np.ndarray:
    x, session = x.astype(np.float32, copy=False), session or len(x)
    for start in range(0, len(x), session):
        rows = x[start : start + session]
        training = rows[~test[start : start + session]]
        rows -= training.mean(0)
        rows /= training.std(0)
    return x


def _masked(files: list[Path], mask: Path) -> np.ndarray:
    def read(path: Path) -> np.ndarray:
        return np.asanyarray(nibabel.Nifti1Image.from_filename(path).dataobj)

    inside = read(mask) > 0
    return np.concatenate([read(path)[inside].T for path in files])


def _members(paths: Iterator[Path], ending: str) -> Iterator[np.ndarray]:
    for path in sorted(paths):
        with tarfile.open(path) as tar:
            for member in tar:
                if member.name.endswith(ending) and (file := tar.extractfile(member)):
                    yield np.load(io.BytesIO(file.read()))


def nsd_raw(root: Path) -> None:
    """nibabel and NumPy"""
    x = _masked(sorted(root.rglob("betas_session*")), next(root.rglob("nsdgeneral.nii.gz")))
    design = loadmat(next(root.rglob("nsd_expdesign.mat")))
    images = design["subjectim"][0, design["masterordering"].ravel() - 1]
    test = np.isin(images, design["sharedix"])
    _split(root, _z_scored(x, test, _SESSION), images, test)


def nsd_mindeye(root: Path) -> None:
    """tarfile and NumPy"""
    train, val, test = (
        np.stack(list(_members(root.rglob(f"{side}_*.tar"), "nsdgeneral.npy")))
        for side in ("train", "val", "test")
    )
    trials = train.reshape(-1, train.shape[2]).astype(np.float32)
    mean, std = trials.mean(0), trials.std(0)
    _save(root, "train", (trials - mean) / std)
    for side, x in (("val", val), ("test", test)):
        _save(root, side, (x.mean(1, np.float32) - mean) / std)


def nsd_mindeye2(root: Path) -> None:
    """h5py, tarfile and NumPy"""
    tars = (path for path in root.rglob("*.tar") if path.parent.name != "test")
    table = np.concatenate(list(_members(tars, ".behav.npy"))).astype(int)
    table = table[table[:, 5].argsort()]
    with h5py.File(next(root.glob("betas_all_*"))) as file:
        x, test = file["betas"][:], table[:, 16] == 1
    _split(root, _z_scored(x, test, _SESSION), table[:, 0], test)


def nsd_algonauts(root: Path) -> None:
    """NumPy"""
    x = np.hstack([np.load(path) for path in sorted(root.rglob("?h_training_fmri.npy"))])
    test = np.arange(len(x)) % 5 == 0
    x = _z_scored(x, test)
    _save(root, "train", x[~test])
    _save(root, "test", x[test])


def things_raw(root: Path) -> None:
    """MNE and scikit-learn"""
    (session,) = root.rglob("ses-*")
    train, _ = eeg.epoch(session / "raw_eeg_training.npy", 2, FRONT_TO_BACK)
    test, _ = eeg.epoch(session / "raw_eeg_test.npy", 1, FRONT_TO_BACK)
    whitener = eeg.whitener(train)[_VISUAL]
    for side, epochs in (("train", train), ("test", test)):
        _save(root, side, whitener @ epochs.mean(1))


def _visual_means(root: Path, path: Path, x: np.ndarray) -> None:
    _save(root, path.stem, x[..., _VISUAL, :].mean(-3, np.float32))


def things_nice(root: Path) -> None:
    """pickle and NumPy"""
    for path in root.rglob("preprocessed_eeg_*.npy"):
        with path.open("rb") as file:
            _visual_means(root, path, pickle.load(file)["preprocessed_eeg_data"])


def things_ubp(root: Path) -> None:
    """torch.load and NumPy"""
    for path in root.rglob("*.pt"):
        _visual_means(root, path, torch.load(path, weights_only=False)["eeg"])


def things_neurobridge(root: Path) -> None:
    """NumPy"""
    for path in root.glob("preprocessed_eeg/*/*.npy"):
        _visual_means(root, path, np.load(path, mmap_mode="r"))


def _finish(root: Path, x: np.ndarray, scale: bool = True) -> None:
    images = np.array([row["image"] for row in _table(root)])
    test = np.array([row["split"] != "train" for row in _table(root)])
    _split(root, _z_scored(x, test) if scale else x, images, test)


def _table(root: Path) -> list[dict[str, Any]]:
    with (root / "sub-01/trials.csv").open() as file:
        return list(csv.DictReader(file))


def plain_arrays(root: Path) -> None:
    """NumPy"""
    _finish(root, np.load(root / "sub-01/responses.npy"))


def plain_nifti(root: Path) -> None:
    """nibabel and NumPy"""
    _finish(root, _masked([root / "sub-01/betas.nii.gz"], root / "sub-01/mask.nii.gz"))


def plain_epochs(root: Path) -> None:
    """MNE and NumPy"""
    _finish(
        root, mne.read_epochs(root / "sub-01/sub-01-epo.fif", verbose="error").get_data()
    )


def plain_continuous(root: Path) -> None:
    """MNE and scikit-learn"""
    with mne.use_log_level("error"):
        raw = mne.io.read_raw(root / "sub-01/sub-01_raw.fif", preload=True)
        events = np.array([(int(row["sample"]), 0, 1) for row in _table(root)])
        epochs = mne.Epochs(raw, events, tmin=-0.2, tmax=1, preload=True)
        x = epochs.resample(250).get_data(copy=False)[..., 50:]
    training = np.array([row["split"] == "train" for row in _table(root)])
    _finish(root, eeg.whitener(x[training]) @ x, scale=False)
