"""Simulated continuous recordings in the plain layout, written by MNE."""

import mne
import numpy as np
from PIL import Image
from scipy.signal import lfilter

from data_modules.simulators.base import picture, receptive_fields

CHANNELS = ["F3", "Cz", "Pz", "PO7", "PO8", "O1", "Oz", "O2"]


def stream(pictures, signal=1.0, rate=100, soa=0.2, seed=0):
    """MNE's `Raw` of EEG while `pictures` are shown `soa` seconds apart, and their onsets.

    Slow drift is ten times as large as the noise. A response peaks after 100 ms.
    """
    random = np.random.default_rng(seed)
    onsets = np.round(rate * (2 + soa * np.arange(len(pictures)))).astype(int)
    shape = len(CHANNELS), rate * (onsets[-1] // rate + 3)
    memory = np.exp(-1 / (20 * rate))
    drift = lfilter([10 * (1 - memory**2) ** 0.5], [1, -memory], random.normal(size=shape))
    fields = receptive_fields(np.random.default_rng(0), 2 * len(CHANNELS))
    drive = fields @ (np.reshape(pictures, (len(pictures), -1)) / 127.5 - 1).T
    values, times = drift + random.normal(size=shape), np.arange(rate // 4) / rate
    for peak, strengths in zip((0.1, 0.17), np.split(drive, 2), strict=True):
        impulses = np.zeros(shape)
        impulses[:, onsets] = signal * strengths
        values += lfilter(np.exp(-(((times - peak) / 0.025) ** 2)), 1, impulses)
    info = mne.create_info(CHANNELS, rate, "eeg")
    return mne.io.RawArray(1e-5 * values, info, verbose="error"), onsets / rate


def save(raw, path):
    """In the format that the name's ending gives."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".fif":
        raw.save(path, overwrite=True, verbose="error")
    else:
        raw.export(path, overwrite=True, verbose="error")
    return path


def write_stream(
    root, images=60, runs=6, repeats=2, shared=False, subjects=1, suffix=".fif", **options
):
    """A BIDS data set with no split. `options` go to `stream`; `signal=0` is pure noise.

    Each run shows its own images `repeats` times in random order, or all if `shared`.
    """
    seed = options.pop("seed", 0)
    random = np.random.default_rng(seed)
    pictures = np.array([picture([seed, i]) for i in range(images)])
    (root / "stimuli").mkdir(parents=True)
    for i, pixels in enumerate(pictures):
        Image.fromarray(pixels).save(root / "stimuli" / f"{i:03d}.png")
    for subject in range(1, subjects + 1):
        for run, own in enumerate(np.array_split(np.arange(images), runs), 1):
            shown = random.permutation(np.repeat(range(images) if shared else own, repeats))
            raw, onsets = stream(pictures[shown], seed=[seed, subject, run], **options)
            name = f"sub-{subject:02d}/eeg/sub-{subject:02d}_task-view_run-{run}"
            save(raw, root / f"{name}_eeg{suffix}")
            rows = (
                f"{t:.6f}\t0.1\t{i:03d}.png" for t, i in zip(onsets, shown, strict=True)
            )
            lines = ["onset\tduration\tstim_file", "0.5\tn/a\tn/a", *rows]
            (root / f"{name}_events.tsv").write_text("\n".join(lines) + "\n")
    return root
