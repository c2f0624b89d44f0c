"""Preparing one full-size raw EEG recording, beside plain MNE and scikit-learn.

The recording is simulated, with the real one's 16,800 events in 3 GB. Both routes go from
the file to whitened epochs on disk, each in a fresh process, imports included. Ours is
the reader that `hypbrena prepare` uses, which also digests the file and prepares a token
test recording. The baseline is `tests/reference`, and needs some 20 GB.
"""

from pathlib import Path

import numpy as np

from benchmarks.timing import CPU_NAME, Timing, in_a_process

SESSION = "sub-01/ses-01"


def _simulate(root: Path) -> None:
    from data_modules.simulators.things_eeg import SimulatedThingsEEG

    simulation = SimulatedThingsEEG(concepts=1654, test_images=3, test_repeats=1)
    (root / SESSION).mkdir(parents=True)
    for side, name in (("train", "training"), ("test", "test")):
        recording = np.array(simulation.recording(1, 0, side))
        np.save(root / SESSION / f"raw_eeg_{name}.npy", recording)


def _ours(root: Path) -> None:
    from data_modules.readers.things_raw import RawThingsEEG

    RawThingsEEG(root).read("sub-01")


def _plain_route(root: Path) -> None:
    from data_modules.channels import FRONT_TO_BACK
    from tests.reference import eeg

    epochs, _ = eeg.epoch(root / SESSION / "raw_eeg_training.npy", 2, FRONT_TO_BACK)
    np.save(root / "plain.npy", (eeg.whitener(epochs) @ epochs).astype(np.float32))


def measure(scratch: Path) -> Timing:
    """Time both, with files under `scratch`."""
    in_a_process(_simulate, scratch)
    ours, memory = in_a_process(_ours, scratch)
    baseline, their_memory = in_a_process(_plain_route, scratch)
    (cached,) = scratch.glob("cache/epochs/*/train.npy")
    difference = np.load(cached).ravel() - np.load(scratch / "plain.npy").ravel()
    note = (
        f"Peak memory {memory:.1f} GB (limit 8) against {their_memory:.1f}; "
        f"the epochs differ by at most {np.abs(difference).max():.0e}."
    )
    return Timing("raw EEG", CPU_NAME, ours, baseline, "MNE and scikit-learn", 5, note)
