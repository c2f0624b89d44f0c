"""What a report needs of the model and the data, kept as plain arrays in the run's folder.

`report.npz` holds each part's fields under `<part>.<field>`. The thumbnails have a file
of their own, `stimuli.npz`, so that a run can be shared without them.
"""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from data_modules.errors import reading
from data_modules.files import atomic
from hypbrena.runs.folder import check_format

FORMAT = 1
EVIDENCE, STIMULI = "report.npz", "stimuli.npz"

THUMBNAIL = 112
"""A thumbnail's side in pixels. As a multiple of 16, JPEG keeps neighbours apart."""

_QUERIES = _MATCHES = 5
_REMEDY = "Restore it from a copy, or delete it for a report without its figures."


class Examples(NamedTuple):
    """Some of one subject's retrievals: first from brain to image, then the reverse."""

    subject: str
    gallery: int
    shown: np.ndarray
    """Each query's image, (2, queries)."""
    found: np.ndarray
    """The images of its best matches, (2, queries, matches)."""
    ranks: np.ndarray
    """The rank of the right match, from 1, (2, queries)."""


class Geometry(NamedTuple):
    """A sample of embeddings in hyperbolic space. Axis 0 is images, then responses."""

    curvature: float
    radii: np.ndarray
    """`sqrt(c)` times the distance from the origin, (2, pairs)."""
    points: np.ndarray
    """The space parts of fewer pairs, scaled to `c = 1`, (2, pairs, width)."""


class Relevance(NamedTuple):
    """What each channel and time adds to the match of brain and image embeddings."""

    subjects: np.ndarray
    channels: np.ndarray
    edges: np.ndarray
    """The time windows' bounds, (windows + 1,)."""
    unit: str
    """Theirs: `ms` or `samples`."""
    tokens: np.ndarray
    """The sub-features that are told apart, by the backbone's numbers; maybe none."""
    values: np.ndarray
    """To the correlation of the whole embeddings, (subjects, channels, windows)."""
    by_token: np.ndarray
    """To each sub-feature's own correlation, (subjects, channels, windows, tokens)."""


class Places(NamedTuple):
    """Where some images' sub-features lie, and how much they weigh."""

    images: np.ndarray
    tokens: np.ndarray
    """The sub-features, by the backbone's numbers."""
    weights: np.ndarray
    """Their perceptual weights, (images, tokens)."""
    attention: np.ndarray
    """A resampler's, (images, tokens, rows, columns). Empty if the tokens are a grid."""


class Evidence(NamedTuple):
    """The parts that apply to a run, on its `test` or `validation` images."""

    side: str = "test"
    examples: Examples | None = None
    geometry: Geometry | None = None
    relevance: Relevance | None = None
    places: Places | None = None


_PARTS: dict[str, Any] = {
    kind.__name__.lower(): kind for kind in (Examples, Geometry, Relevance, Places)
}


def choose_examples(subject: str, scores: np.ndarray, images: Sequence[str]) -> Examples:
    """The middle query of each equal share, from the best retrieved to the worst.

    `scores` is (brain, image), with the right pairs on the diagonal. As in the metrics,
    ties count against the right match.
    """
    names, count = np.array(images), min(_QUERIES, len(scores))
    middles = ((np.arange(count) + 0.5) * len(scores) / count).astype(int)
    shown, found, ranks = [], [], []
    for matrix in (scores, scores.T):
        rank = (matrix >= matrix.diagonal()[:, None]).sum(1)
        queries = rank.argsort(kind="stable")[middles]
        right = queries[:, None] == np.arange(len(matrix))
        shown.append(names[queries])
        found.append(names[np.lexsort((right, -matrix[queries]))[:, :_MATCHES]])
        ranks.append(rank[queries])
    return Examples(subject, len(scores), *map(np.array, (shown, found, ranks)))


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write a versioned `.npz` file."""
    with atomic(path) as draft:
        np.savez(draft, format=FORMAT, **arrays)


def read_arrays(path: Path) -> dict[str, Any]:
    """Such a file's arrays, with scalars as Python's own. Nothing is unpickled."""
    with reading(path, "a run's arrays", _REMEDY), np.load(path) as file:
        check_format(path, file["format"].item(), FORMAT)
        return {key: x if x.ndim else x.item() for key, x in file.items()}


def write_evidence(folder: Path, evidence: Evidence, simulated: bool) -> None:
    """Write `report.npz`."""
    arrays = {"side": evidence.side, "simulated": simulated}
    for name in _PARTS:
        if part := getattr(evidence, name):
            arrays |= {f"{name}.{field}": x for field, x in part._asdict().items()}
    write_arrays(folder / EVIDENCE, arrays)


def read_evidence(folder: Path) -> Evidence:
    """Read `report.npz`."""
    arrays = read_arrays(folder / EVIDENCE)
    with reading(folder / EVIDENCE, "a run's arrays", _REMEDY):
        parts = {
            name: kind(*(arrays[f"{name}.{field}"] for field in kind._fields))
            for name, kind in _PARTS.items()
            if any(key.startswith(f"{name}.") for key in arrays)
        }
        return Evidence(arrays["side"], **parts)


def thumbnail(image: Image.Image) -> np.ndarray:
    """The image's central square, small, (rows, columns, 3)."""
    image = image.reduce(max(1, min(image.size) // (2 * THUMBNAIL)))
    return np.asarray(ImageOps.fit(image, (THUMBNAIL, THUMBNAIL)))


def write_stimuli(folder: Path, thumbnails: Mapping[str, np.ndarray]) -> None:
    """Write `stimuli.npz`: the names, and the thumbnails stacked into one JPEG."""
    jpeg = io.BytesIO()
    strip = Image.fromarray(np.concatenate(list(thumbnails.values())))
    strip.save(jpeg, "JPEG", quality=90, subsampling=0)
    content = np.frombuffer(jpeg.getvalue(), np.uint8)
    write_arrays(folder / STIMULI, {"images": list(thumbnails), "jpeg": content})


def read_stimuli(folder: Path) -> dict[str, np.ndarray]:
    """The thumbnails by name, and none if the file is gone."""
    if not (path := folder / STIMULI).exists():
        return {}
    arrays = read_arrays(path)
    with reading(path, "a run's thumbnails", _REMEDY):
        strip = np.asarray(Image.open(io.BytesIO(arrays["jpeg"]), formats=["JPEG"]))
        thumbnails = strip.reshape(-1, THUMBNAIL, THUMBNAIL, 3)
        return dict(zip(arrays["images"].tolist(), thumbnails, strict=True))
