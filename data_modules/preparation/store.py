"""One subject's prepared responses, written once and memory-mapped afterwards.

An entry holds `train.npy` with the single training trials, `val.npy` and `test.npy`
with each image's mean, `<split>_images.npy` with the name of each row's image, and
`statistics.npz`.
"""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np

from data_modules.cache import cached
from data_modules.errors import InputError
from data_modules.files import write_rows
from data_modules.preparation.fmri import fit_statistics, upsample
from data_modules.progress import track
from data_modules.readers.base import Trials
from data_modules.splits import SPLITS

_CHUNK = 2**21
"""The number of values to work on at a time."""


def prepare(
    responses: np.ndarray,
    source: Path,
    trials: Trials,
    split: Mapping[str, str],
    shape: tuple[int, ...],
    fingerprint: str,
) -> Path:
    """The cache entry for one subject.

    Args:
        responses: As the reader gives them.
        source: Their file, for messages.
        trials: Their trial table.
        split: Each image's split.
        shape: The shape of one prepared response.
        fingerprint: A digest of `responses`, `trials` and `split`.
    """
    key = {"fingerprint": fingerprint, "shape": shape}
    return cached(
        "responses", key, partial(_build, responses, source, trials, split, shape)
    )


def _build(
    responses: np.ndarray,
    source: Path,
    trials: Trials,
    split: Mapping[str, str],
    shape: tuple[int, ...],
    folder: Path,
) -> None:
    responses = np.asarray(responses).reshape(len(responses), -1)
    step = max(1, _CHUNK // math.prod(shape))
    _check_finite(responses, source, step)
    images, sessions = np.array(trials.images), np.array(trials.sessions)
    sides = np.array([split[name] for name in trials.images])
    statistics = fit_statistics(responses, sessions, np.flatnonzero(sides == "train"))
    np.savez(folder / "statistics.npz", **statistics._asdict())

    def z_score(rows: np.ndarray) -> np.ndarray:
        return statistics.z_score(responses[rows], sessions[rows])

    def single_trials(rows: np.ndarray) -> Iterator[np.ndarray]:
        starts = range(0, len(rows), step)
        for start in track(starts, len(starts), "Z-scoring"):
            yield z_score(rows[start : start + step])

    for side in SPLITS:
        rows = np.flatnonzero(sides == side)
        if not len(rows):
            continue
        if side == "train":
            names, chunks = images[rows], single_trials(rows)
        else:
            rows = rows[images[rows].argsort(kind="stable")]
            names, firsts = np.unique(images[rows], return_index=True)
            repeats = np.split(rows, firsts[1:])
            chunks = (z_score(each).mean(0, keepdims=True) for each in repeats)
        np.save(folder / f"{side}_images.npy", names)
        prepared = (upsample(c, math.prod(shape)).reshape(-1, *shape) for c in chunks)
        write_rows(folder / f"{side}.npy", len(names), prepared)


def _check_finite(responses: np.ndarray, source: Path, step: int) -> None:
    for start in range(0, len(responses), step):
        finite = np.isfinite(responses[start : start + step])
        if not finite.all():
            row, column = np.argwhere(~finite)[0]
            raise InputError(
                f"{source}: the responses have {responses[start + row, column]} in row "
                f"{start + row}, column {column} (counting from 0). Expected finite "
                "numbers, with no NaN. Drop or fill the trials or voxels that lack data."
            )


def load(entry: Path, side: str) -> tuple[np.ndarray, list[str]]:
    """One split's responses, mapped copy-on-write, and the name of each row's image."""
    names = np.load(entry / f"{side}_images.npy").tolist()
    return np.load(entry / f"{side}.npy", mmap_mode="c"), names


def size(entry: Path) -> int:
    """The entry's size in bytes."""
    return sum(file.stat().st_size for file in entry.iterdir())
