"""One subject's files to a model's responses on disk. Each function reads one layout.

They split, scale, average and upsample as the DataModules do, but check nothing.
"""

import csv
import io
import pickle
import tarfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import h5py
import mne
import nibabel
import numpy as np
import torch
from scipy.io import loadmat
from torch.nn.functional import interpolate

from data_modules.channels import FRONT_TO_BACK
from tests.reference import eeg

_SESSION, _VOXELS = 750, 18_000
_TRIALS = "sub-01/trials.csv"
_VISUAL = [i for i, name in enumerate(FRONT_TO_BACK) if name.startswith(("O", "P"))]


def _save(root: Path, side: str, values: np.ndarray) -> None:
    np.save(root.parent / f"{side}.npy", values.astype(np.float32, copy=False))


def _split(
    root: Path, x: np.ndarray, images: np.ndarray, sides: np.ndarray, voxels: int = 0
) -> None:
    """Save the training trials, and each other image's mean."""
    for side in ("train", "val", "test"):
        rows, shown = x[sides == side], images[sides == side]
        if side != "train":
            rows = np.stack([rows[shown == i].mean(0) for i in np.unique(shown)])
        if voxels:
            signal = torch.from_numpy(rows)[None]
            rows = interpolate(signal, voxels, mode="linear", align_corners=True)[0].numpy()
        _save(root, side, rows)


def _z_scored(x: np.ndarray, sides: np.ndarray, session: int | None = None) -> np.ndarray:
    x, session = x.astype(np.float32, copy=False), session or len(x)
    for start in range(0, len(x), session):
        rows = x[start : start + session]
        training = rows[sides[start : start + session] == "train"]
        rows -= training.mean(0)
        rows /= training.std(0)
    return x


def _tenth(groups: np.ndarray) -> np.ndarray:
    """Some of the groups, for validation."""
    each = np.unique(groups)
    return np.random.default_rng(0).choice(each, 1 + len(each) // 10, replace=False)


def _nsd(
    root: Path, x: np.ndarray, images: np.ndarray, test: np.ndarray, session: int | None
) -> None:
    val = np.isin(images, _tenth(images[~test]))
    sides = np.select([test, val], ["test", "val"], "train")
    _split(root, _z_scored(x, sides, session), images, sides, _VOXELS)


def _table(path: Path) -> list[dict[str, Any]]:
    with path.open() as file:
        return list(csv.DictReader(file))


def _masked(files: list[Path], mask: Path) -> np.ndarray:
    def read(path: Path) -> np.ndarray:
        return np.asanyarray(nibabel.Nifti1Image.from_filename(path).dataobj)

    inside = read(mask) > 0
    return np.concatenate([read(path)[inside].T for path in files])


def _members(paths: Iterable[Path], *endings: str) -> list[list[np.ndarray]]:
    """The arrays in these tars, by the ending of their names."""
    found: dict[str, list[np.ndarray]] = {ending: [] for ending in endings}
    for path in sorted(paths):
        with tarfile.open(path) as tar:
            for member in tar:
                ending = member.name.partition(".")[2]
                if ending in found and (file := tar.extractfile(member)):
                    found[ending].append(np.load(io.BytesIO(file.read())))
    return list(found.values())


def nsd_raw(root: Path) -> None:
    """nibabel and NumPy"""
    x = _masked(sorted(root.rglob("betas_session*")), next(root.rglob("nsdgeneral.nii.gz")))
    design = loadmat(next(root.rglob("nsd_expdesign.mat")))
    images = design["subjectim"][0, design["masterordering"].ravel() - 1]
    _nsd(root, x, images, np.isin(images, design["sharedix"]), _SESSION)


def nsd_mindeye(root: Path) -> None:
    """tarfile and NumPy"""
    trials, images, test = [], [], []
    for path in root.rglob("*.tar"):
        members = _members([path], "nsdgeneral.npy", "coco73k.npy", "num_uniques.npy")
        for rows, image, real in zip(*members, strict=True):
            trials.append(rows[: real.item()])
            images += [image.item()] * real.item()
            test += [path.parent.name == "test"] * real.item()
    x = np.concatenate(trials, dtype=np.float32)
    _nsd(root, x, np.array(images), np.array(test), None)


def nsd_mindeye2(root: Path) -> None:
    """h5py, tarfile and NumPy"""
    tars = (path for path in root.rglob("*.tar") if path.parent.name != "test")
    table = np.concatenate(_members(tars, "behav.npy")[0]).astype(int)
    table = table[table[:, 5].argsort()]
    with h5py.File(next(root.glob("betas_all_*"))) as file:
        _nsd(root, file["betas"][:], table[:, 0], table[:, 16] == 1, _SESSION)


def nsd_algonauts(root: Path) -> None:
    """NumPy"""
    x = np.hstack([np.load(path) for path in sorted(root.rglob("?h_training_fmri.npy"))])
    images = np.array([int(p.stem[-5:]) for p in sorted(root.rglob("train-*_nsd-*.png"))])
    table = _table(next(root.rglob("nsd_stim_info_merged.csv")))
    shared = [int(row["nsdId"]) for row in table if row["shared1000"] == "True"]
    _nsd(root, x, images, np.isin(images, shared), None)


def _things(root: Path, name: str, means: np.ndarray) -> None:
    """Save each image's mean, with a tenth of the training concepts set apart."""
    means = means.reshape(-1, *means.shape[-2:])
    if "test" in name:
        _save(root, "test", means)
    else:
        concepts = np.arange(len(means)) // 10
        val = np.isin(concepts, _tenth(concepts))
        _save(root, "train", means[~val])
        _save(root, "val", means[val])


def things_raw(root: Path) -> None:
    """MNE and scikit-learn"""
    (session,) = root.rglob("ses-*")
    train, _ = eeg.epoch(session / "raw_eeg_training.npy", 2, FRONT_TO_BACK)
    test, _ = eeg.epoch(session / "raw_eeg_test.npy", 1, FRONT_TO_BACK)
    whitener = eeg.whitener(train)[_VISUAL]
    for side, epochs in (("train", train), ("test", test)):
        _things(root, side, whitener @ epochs.mean(1))


def _visual_means(root: Path, path: Path, x: np.ndarray) -> None:
    _things(root, path.stem, x[..., _VISUAL, :].mean(-3, np.float32))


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
    table = _table(root / _TRIALS)
    images, sides = (np.array([row[key] for row in table]) for key in ("image", "split"))
    _split(root, _z_scored(x, sides) if scale else x, images, sides)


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
    table = _table(root / _TRIALS)
    with mne.use_log_level("error"):
        raw = mne.io.read_raw(root / "sub-01/sub-01_raw.fif", preload=True)
        events = np.array([(int(row["sample"]), 0, 1) for row in table])
        epochs = mne.Epochs(raw, events, tmin=-0.2, tmax=1, preload=True)
        x = epochs.resample(250).get_data(copy=False)[..., 50:]
    training = np.array([row["split"] == "train" for row in table])
    _finish(root, eeg.whitener(x[training]) @ x, scale=False)
