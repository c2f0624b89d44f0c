"""Preparing one subject's responses in each layout, from an empty cache.

Ours is the DataModule's part of `hypbrena prepare`, without the backbone. It also checks
every value, digests the responses and the images, and flushes what it writes.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

import mne
import nibabel
import numpy as np
from isal import igzip

from benchmarks.by_hand import layouts as by_hand
from benchmarks.data import Plain
from benchmarks.timing import CPU, Timing, compared, timed
from data_modules.channels import FRONT_TO_BACK
from data_modules.datasets import datamodule_for
from data_modules.files import write_text
from data_modules.simulators import things_layouts
from data_modules.simulators.nsd import SimulatedNSD
from data_modules.simulators.things_eeg import SimulatedThingsEEG

GRID, VOXELS = (81, 104, 83), 15_724
"""Those of NSD's first subject."""


def _write_volumes(betas: Path, mask: Path, trials: int) -> None:
    """Noise in a brain that fills half the grid, which compresses as real betas do."""
    random = np.random.default_rng(0)
    axes = np.meshgrid(*(np.linspace(-1, 1, size) for size in GRID), indexing="ij")
    brain, inside = np.square(axes).sum(0) < 1, np.zeros(GRID, np.int16)
    inside.flat[random.choice(np.flatnonzero(brain & (axes[1] < -0.4)), VOXELS, False)] = 1
    nibabel.Nifti1Image(inside, np.eye(4)).to_filename(mask)
    volumes = np.zeros((*GRID, trials), np.int16, order="F")
    noise = random.normal(200, 600, brain.sum() + trials).astype(np.int16)
    for trial in range(trials):
        volumes[..., trial].T[brain.T] = noise[trial : trial - trials]
    with igzip.open(betas, "wb") as file:
        nibabel.Nifti1Image(volumes, np.eye(4)).to_stream(file)


def _raw_nsd(root: Path, trials: int) -> None:
    SimulatedNSD((1,), max(1, trials // 750), min(trials, 750)).write(root)
    first, *others = sorted(root.rglob("betas_session*"))
    _write_volumes(first, next(root.rglob("nsdgeneral.nii.gz")), min(trials, 750))
    for path in others:
        path.unlink()
        path.hardlink_to(first)


class _WideNSD(SimulatedNSD):
    """Noise in as many voxels as a real subject has."""

    def mask(self, subject: int) -> np.ndarray:
        return (np.arange(26**3) < VOXELS).astype(np.int16).reshape(26, 26, 26)

    def betas(self, subject: int, ids: np.ndarray) -> np.ndarray:
        return np.random.default_rng(0).integers(-900, 900, (len(ids), VOXELS), np.int16)


def _packed_nsd(layout: str, root: Path, trials: int) -> None:
    _WideNSD((1,), max(1, trials // 750), min(trials, 750)).write(root, layout)


class _OneSession(SimulatedThingsEEG):
    """A session that shows all training images. A real one has 16,540 such trials."""

    def codes(self, subject: int, session: int, side: str) -> np.ndarray:
        own = super().codes
        return np.concatenate([own(subject, s, side) for s in range(1 + (side == "train"))])


def _raw_things(root: Path, trials: int) -> None:
    simulation = _OneSession((1,), trials // 20, test_images=3, test_repeats=1)
    with patch.object(things_layouts, "SESSIONS", 1):
        things_layouts.write_things_eeg(simulation, root)


def _noise_epochs(
    simulation: SimulatedThingsEEG, _: int
) -> dict[str, things_layouts.Epochs]:
    random, times, epochs = np.random.default_rng(0), np.arange(250) / 250, {}
    for side, repeats in (("train", 4), ("test", 4 * simulation.test_repeats)):
        shape = len(simulation.names(side)), repeats
        values = random.random((*shape, len(FRONT_TO_BACK), len(times)), np.float32)
        sessions = np.broadcast_to(np.arange(repeats) * 4 // repeats, shape)
        epochs[side] = things_layouts.Epochs(values, sessions, [*FRONT_TO_BACK], [*times])
    return epochs


def _whitened_things(layout: str, root: Path, trials: int) -> None:
    simulation = SimulatedThingsEEG((1,), trials // 50, max(3, trials // 400), 20)
    with patch.object(things_layouts, "_preprocess", _noise_epochs):
        things_layouts.write_things_eeg(simulation, root, layout)


def _save_volumes(folder: Path, responses: np.ndarray) -> None:
    _write_volumes(folder / "betas.nii.gz", folder / "mask.nii.gz", len(responses))


def _save_epochs(folder: Path, responses: np.ndarray) -> None:
    info = mne.create_info(list(FRONT_TO_BACK), 250, "eeg")
    epochs = mne.EpochsArray(1e-5 * responses, info, verbose="error")
    epochs.save(folder / "sub-01-epo.fif", verbose="error")


def _save_recording(folder: Path, responses: np.ndarray) -> None:
    """At 1,000 Hz, with trials that do not overlap."""
    info = mne.create_info(list(FRONT_TO_BACK), 1000, "eeg")
    raw = mne.io.RawArray(1e-5 * np.hstack(list(responses)), info, verbose="error")
    raw.save(folder / "sub-01_raw.fif", verbose="error")
    header, *rows = (folder / "trials.csv").read_text().splitlines()
    rows = [f"{row},{i * responses.shape[2] + 220}" for i, row in enumerate(rows)]
    write_text(folder / "trials.csv", "\n".join([f"{header},sample", *rows]))


def _plain(shape: tuple[int, ...], save: Callable | None, root: Path, trials: int) -> None:
    tenth = trials // 10
    Plain(shape, 4 * tenth, tenth, tenth, repeats=2).write(root, *filter(None, [save]))


LAYOUTS: dict[str, tuple[Callable[[Path, int], None], tuple[int, int]]] = {
    "nsd-raw": (_raw_nsd, (100, 2250)),
    "nsd-mindeye": (partial(_packed_nsd, "mindeye"), (750, 7500)),
    "nsd-mindeye2": (partial(_packed_nsd, "mindeye2"), (750, 7500)),
    "nsd-algonauts": (partial(_packed_nsd, "algonauts"), (750, 7500)),
    "things-raw": (_raw_things, (500, 16_540)),
    "things-nice": (partial(_whitened_things, "nice"), (1000, 10_000)),
    "things-ubp": (partial(_whitened_things, "ubp"), (1000, 10_000)),
    "things-neurobridge": (partial(_whitened_things, "neurobridge"), (1000, 10_000)),
    "plain-arrays": (partial(_plain, (VOXELS,), None), (1000, 30_000)),
    "plain-nifti": (partial(_plain, (1,), _save_volumes), (50, 500)),
    "plain-epochs": (partial(_plain, (63, 250), _save_epochs), (400, 8000)),
    "plain-continuous": (partial(_plain, (63, 1250), _save_recording), (200, 2000)),
}
"""Each layout's writer, and a small and a large number of trials."""

_TARGETS = {"nsd-raw": 2, "things-raw": 5}


def _prepare(root: Path) -> None:
    _ = datamodule_for(root)(root).prepared


def measure(layout: str, trials: int, scratch: Path) -> Iterator[Timing]:
    """Both routes, from the same files."""
    (write, (_, large)), root = LAYOUTS[layout], scratch / "data"
    baseline = getattr(by_hand, layout.replace("-", "_"))
    timed(write, root, trials)
    ours, theirs = timed(_prepare, root), timed(baseline, root)
    name = f"prepare {layout}, {trials:,} trials"
    target = _TARGETS.get(layout) if trials == large else None
    yield compared(name, CPU, ours, theirs, baseline.__doc__, target)
