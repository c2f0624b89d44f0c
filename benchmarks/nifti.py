"""Masking full-size NIfTI betas, beside nibabel's `get_fdata`.

The betas are simulated on subject 1's grid, as noise inside a brain that fills half of it,
so that a session of 1.05 GB compresses as a real one does, to about 0.45. All sessions are
links to one file. Both routes go from the files to masked betas on disk, each in a fresh
process, imports included. Ours is the reader that `hypbrena prepare` uses, which also
digests the files and reads several at once. The baseline needs some 6 GB.
"""

from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.timing import CPU_NAME, Timing, in_a_process

GRID, TRIALS, VOXELS = (81, 104, 83), 750, 15_724
BETAS = "nsddata_betas/ppdata/subj01/func1pt8mm/betas_fithrf_GLMdenoise_RR"
MASK = "nsddata/ppdata/subj01/func1pt8mm/roi/nsdgeneral.nii.gz"
DESIGN = "nsddata/experiments/nsd/nsd_expdesign.mat"


def _simulate(sessions: int, root: Path) -> None:
    import nibabel
    from scipy.io import savemat

    from data_modules.simulators.nsd import SimulatedNSD

    for path in (root / BETAS, (root / MASK).parent, (root / DESIGN).parent):
        path.mkdir(parents=True)
    savemat(root / DESIGN, SimulatedNSD(sessions=sessions).design())
    random = np.random.default_rng(0)
    axes = np.meshgrid(*(np.linspace(-1, 1, size) for size in GRID), indexing="ij")
    brain = np.square(axes).sum(0) < 1
    mask = np.full(GRID, -1, np.int16)
    mask.flat[random.choice(np.flatnonzero(brain & (axes[1] < -0.4)), VOXELS, False)] = 1
    nibabel.Nifti1Image(mask, np.eye(4)).to_filename(root / MASK)
    betas = np.zeros((*GRID, TRIALS), np.int16, order="F")
    for trial in range(TRIALS):
        betas[..., trial].T[brain.T] = random.normal(200, 600, brain.sum())
    first, *others = (
        root / BETAS / f"betas_session{n + 1:02d}.nii.gz" for n in range(sessions)
    )
    nibabel.Nifti1Image(betas, np.eye(4)).to_filename(first)
    for path in others:
        path.hardlink_to(first)


def _ours(root: Path) -> None:
    from data_modules.readers.nsd_raw import RawNSD

    RawNSD(root).responses("sub-01")


def _plain_route(root: Path) -> None:
    import nibabel

    load = nibabel.Nifti1Image.from_filename
    mask = load(root / MASK).get_fdata() > 0
    betas = [
        (load(path).get_fdata()[mask].T / 300).astype(np.float32)
        for path in sorted((root / BETAS).iterdir())
    ]
    np.save(root / "plain.npy", np.concatenate(betas))


def measure(sessions: int, scratch: Path) -> Timing:
    """Time both on so many scan sessions, with files under `scratch`."""
    in_a_process(partial(_simulate, sessions), scratch)
    ours, memory = in_a_process(_ours, scratch)
    baseline, their_memory = in_a_process(_plain_route, scratch)
    (cached,) = scratch.glob("cache/betas/*/betas.npy")
    difference = np.load(cached) - np.load(scratch / "plain.npy")
    size = next((scratch / BETAS).iterdir()).stat().st_size / 1e9
    note = (
        f"Peak memory {memory:.1f} GB (limit 2) against {their_memory:.1f}; a session's "
        f"file has {size:.2f} GB; betas differ by at most {np.abs(difference).max():.0e}."
    )
    name = f"NIfTI betas, {sessions} sessions"
    return Timing(name, CPU_NAME, ours, baseline, "nibabel's get_fdata", 2, note)
