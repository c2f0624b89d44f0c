"""One subject's prepared responses, written once and memory-mapped afterwards.

An entry holds `<split>.npy`, `<split>_images.npy` with the name of each row's image,
and, if the responses were z-scored or whitened, `statistics.npz`.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from torch import Tensor

from data_modules.cache import cached
from data_modules.errors import InputError
from data_modules.files import write_rows
from data_modules.floats import as_float32
from data_modules.preparation.eeg import Whitening, fit_whitening
from data_modules.preparation.fmri import Statistics, fit_statistics, upsample
from data_modules.progress import track
from data_modules.readers.base import SPLITS, Trials
from data_modules.streaming import mapped
from data_modules.threads import ahead

_CHUNK = 2**18
"""The values to work on at a time: so few that their memory is reused."""


@dataclass(frozen=True)
class Recipe:
    """How a reader's responses become a model's.

    Attributes:
        shape: The shape of one prepared response. Voxels are upsampled to it.
        average: Whether training, like evaluation, has each image's mean.
        repeats: Use only each training and validation image's first so many trials.
        test_repeats: The same for test images.
        crop: The channels to keep, and the range of samples.
        z_score: Whether to z-score, which whitened data does not need.
        pooled: Whether that, or whitening, takes all sessions as one.
        whiten: Each channel's type of sensor, if the epochs are to be whitened.
    """

    shape: tuple[int, ...]
    average: bool = False
    repeats: int | None = None
    test_repeats: int | None = None
    crop: tuple[list[int], tuple[int, int]] | None = None
    z_score: bool = True
    pooled: bool = False
    whiten: list[str] | None = None


def prepare(
    blocks: Sequence[np.ndarray],
    sources: Sequence[Path],
    trials: Trials,
    split: Sequence[str],
    recipe: Recipe,
    fingerprint: str,
) -> Path:
    """The cache entry for one subject.

    Args:
        blocks: The responses, as the reader gives them.
        sources: The file of each block, for messages.
        trials: Their trial table.
        split: Each trial's split.
        recipe: What to do with them.
        fingerprint: A digest of `blocks`, `trials` and `split`.
    """

    def build(folder: Path) -> None:
        _write(folder, joined(blocks, sources, recipe), trials, split, recipe)

    key = {"fingerprint": fingerprint} | asdict(recipe)
    if not recipe.whiten:
        del key["whiten"]  # Format 1's entries have no such key.
    return cached("responses", key, build)


def joined(
    blocks: Sequence[np.ndarray], sources: Sequence[Path], recipe: Recipe
) -> np.ndarray:
    """All trials' values, checked, as (trials, values). One whole block stays mapped."""
    step = max(1, _CHUNK // blocks[0][0].size)
    copy = None
    if recipe.crop or len(blocks) > 1:
        shape = recipe.shape if recipe.crop else blocks[0].shape[1:]
        kind = np.result_type("f4", *(block.dtype for block in blocks if not recipe.crop))
        copy = np.empty((sum(map(len, blocks)), *shape), kind)
    firsts = np.cumsum([0, *map(len, blocks)])

    def take(number: int, start: int) -> None:
        chunk = blocks[number][start : start + step]
        if recipe.crop:
            channels, (begin, stop) = recipe.crop
            chunk = chunk[:, channels, begin:stop]
        if copy is not None:
            place = copy[firsts[number] + start :][: len(chunk)]
            place[:] = as_float32(chunk) if chunk.dtype == np.float16 else chunk
            chunk = place  # It is checked faster, being contiguous and no float16.
        _check_finite(chunk.reshape(len(chunk), -1), sources[number], start)

    starts = [(n, start) for n, b in enumerate(blocks) for start in range(0, len(b), step)]
    list(ahead(lambda where: take(*where), starts))
    return np.asarray(blocks[0] if copy is None else copy).reshape(firsts[-1], -1)


def _check_finite(rows: np.ndarray, source: Path, first: int) -> None:
    if not np.isfinite(rows).all():
        row, column = np.argwhere(~np.isfinite(rows))[0]
        raise InputError(
            f"{source}: the responses have {rows[row, column]} in row {first + row}, "
            f"column {column} (trials and their values in use, counted from 0). "
            "Expected finite numbers, with no NaN. Drop or fill the trials or voxels that "
            "lack data."
        )


def repeats(images: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    """Those of `rows` that each image has, in order of its name."""
    rows = rows[images[rows].argsort(kind="stable")]
    return np.split(rows, np.unique(images[rows], return_index=True)[1][1:])


def model_rows(
    trials: np.ndarray,
    sessions: np.ndarray,
    scaling: Statistics | Whitening | None,
    shape: tuple[int, ...],
    counts: Sequence[int] = (),
) -> np.ndarray:
    """(trials, values) scaled, and brought to (rows, *shape).

    With `counts`, each row is the mean of the next so many trials.
    """
    if isinstance(scaling, Statistics):
        x = scaling.z_score(trials, sessions)
    else:
        x = scaling.apply(trials, sessions) if scaling else as_float32(trials)
    if 0 < len(counts) < len(x):
        x = np.stack([each.mean(0) for each in np.split(x, np.cumsum(counts)[:-1])])
    return upsample(x, math.prod(shape)).reshape(-1, *shape)


def model_chunks(
    responses: np.ndarray,
    sessions: np.ndarray,
    groups: list[np.ndarray],
    scaling: Statistics | Whitening | None,
    shape: tuple[int, ...],
) -> Iterator[np.ndarray]:
    """The mean of each group of rows as `model_rows` gives it, some groups at a time."""
    step = max(1, _CHUNK // (math.prod(shape) * max(map(len, groups))))
    batches = [groups[start : start + step] for start in range(0, len(groups), step)]

    def chunk(some: list[np.ndarray]) -> np.ndarray:
        rows, counts = np.concatenate(some), list(map(len, some))
        return model_rows(responses[rows], sessions[rows], scaling, shape, counts)

    return ahead(chunk, track(batches, len(batches), "Preparing"))


def _first_repeats(
    images: np.ndarray, rows: np.ndarray, first: int | None
) -> list[np.ndarray]:
    """The rows of each image, by name, cut to the `first` so many."""
    groups = repeats(images, rows)
    if first and first > (most := max(map(len, groups))):
        raise InputError(
            f"The first {first} repeats were asked for, but these images have at most "
            f"{most}. Lower --data.repeats or --data.test_repeats, or set it to null."
        )
    return [each[:first] for each in groups]


def _write(
    folder: Path,
    responses: np.ndarray,
    trials: Trials,
    split: Sequence[str],
    recipe: Recipe,
) -> None:
    images, sessions = np.array(trials.images), np.array(trials.sessions)
    if recipe.pooled:
        sessions = np.full_like(sessions, "1")
    sides = np.array(split)
    groups = {
        side: _first_repeats(
            images, rows, recipe.test_repeats if side == "test" else recipe.repeats
        )
        for side in SPLITS
        if len(rows := np.flatnonzero(sides == side))
    }
    training = np.sort(np.concatenate(groups["train"]))
    scaling: Statistics | Whitening | None = None
    if recipe.whiten:
        epochs = responses.reshape(-1, *recipe.shape)
        scaling = fit_whitening(epochs, sessions, training, recipe.whiten)
    elif recipe.z_score:
        scaling = fit_statistics(responses, sessions, training)
    if scaling:
        np.savez(folder / "statistics.npz", **scaling._asdict())
    for side, parts in groups.items():
        if side == "train" and not recipe.average:
            parts = list(training[:, None])
        np.save(folder / f"{side}_images.npy", images[[each[0] for each in parts]])
        chunks = model_chunks(responses, sessions, parts, scaling, recipe.shape)
        write_rows(folder / f"{side}.npy", len(parts), chunks)


def load(entry: Path, side: str) -> tuple[Tensor, list[str]]:
    """One split's responses, memory-mapped, and the name of each row's image."""
    names = np.load(entry / f"{side}_images.npy").tolist()
    return mapped(entry / f"{side}.npy"), names


def load_scaling(entry: Path, recipe: Recipe) -> Statistics | Whitening | None:
    """What the entry's responses were z-scored or whitened with."""
    if not recipe.whiten and not recipe.z_score:
        return None
    with np.load(entry / "statistics.npz") as file:
        return Whitening(**file) if recipe.whiten else Statistics(**file)


def size(entry: Path) -> int:
    """The entry's size in bytes."""
    return sum(file.stat().st_size for file in entry.iterdir())
