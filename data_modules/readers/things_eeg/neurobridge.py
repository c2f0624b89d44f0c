"""The copy of THINGS-EEG2 that NeuroBridge and SAMGA use: plain arrays, read in place."""

import json
from pathlib import Path

import numpy as np

from data_modules.errors import AGAIN, reading
from data_modules.readers.base import Axes
from data_modules.readers.things_eeg.base import SIDES, Block, ThingsEEG, sample_times


def as_trials(epochs: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """(concepts, images, repeats, ...) as (trials, ...), with each trial's event code."""
    concepts, images, repeats, *shape = epochs.shape
    codes = np.arange(1, concepts * images + 1).repeat(repeats).tolist()
    return epochs.reshape(-1, *shape), codes


class NeuroBridgeThingsEEG(ThingsEEG):
    """`sub-01/train.npy` and `test.npy`, with `info.json` beside the subjects."""

    name = "NeuroBridge's THINGS-EEG2"
    signs = "sub-01/train.npy and info.json"

    @classmethod
    def holds(cls, folder: Path) -> bool:
        return any((folder / f"{side}.npy").exists() for side in SIDES)

    def sources(self, subject: str) -> list[Path]:
        folder = self.folders[subject]
        return [*(folder / f"{side}.npy" for side in SIDES), folder.parent / "info.json"]

    def read(self, subject: str) -> list[Block]:
        *sources, about = self.sources(subject)
        with reading(about, "JSON with ch_names, times and normalization", AGAIN):
            info = json.loads(about.read_bytes())
            names, times = list(map(str, info["ch_names"])), list(map(float, info["times"]))
            whitening = (
                f"{info['normalization']} by the publisher, fitted on training trials"
            )
        blocks = []
        for side, source in zip(SIDES, sources, strict=True):
            with reading(
                source, "epochs (concepts, images, repeats, channels, times)", AGAIN
            ):
                epochs = np.lib.format.open_memmap(source, "r")
                if epochs.ndim != 5 or epochs.shape[3] != len(names):
                    raise ValueError(
                        f"its shape is {epochs.shape}, for {len(names)} channels"
                    )
            trials, codes = as_trials(epochs)
            axes = Axes(
                names,
                sample_times(source, times, trials.shape[2]),
                "NeuroBridge",
                whitening,
            )
            blocks.append(Block(source, side, trials, codes, axes, {}))
        return blocks
