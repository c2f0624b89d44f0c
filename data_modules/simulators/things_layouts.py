"""Writing a simulated THINGS-EEG2 in each layout, serialised as the real one is."""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from data_modules.files import with_folder, write_json, write_text
from data_modules.preparation import eeg
from data_modules.progress import track
from data_modules.readers.things_eeg.base import SEED, SIDES
from data_modules.readers.things_eeg.raw import cut_recording
from data_modules.simulators.base import new_data_set
from data_modules.simulators.things_eeg import (
    IMAGES_A_CONCEPT,
    RECORDING_ORDER,
    SESSIONS,
    SimulatedThingsEEG,
)

_LONG = {"train": "training", "test": "test"}
_UNCROPPED_TIMES = np.arange(-50, 250) / 250


class Epochs(NamedTuple):
    """A subject's whitened epochs of one side.

    Attributes:
        data: (images, repeats, channels, times), earlier sessions first.
        sessions: Each epoch's session from 0, (images, repeats).
        channels: The channels' names.
        times: The samples' times.
    """

    data: np.ndarray
    sessions: np.ndarray
    channels: list[str]
    times: list[float]


def _preprocess(
    simulation: SimulatedThingsEEG, subject: int, official: list[str] | None = None
) -> dict[str, Epochs]:
    """As for the 250 Hz copies or, given its channels, as for the official 100 Hz one."""
    timing = {"rate": 100, "start": -eeg.BASELINE, "end": 0.8} if official else {}
    parts: dict[str, list[tuple[np.ndarray, ...]]] = {side: [] for side in SIDES}
    for session in range(SESSIONS):
        cuts = [
            cut_recording(
                simulation.recording(subject, session, side), Path(), side, **timing
            )
            for side in SIDES
        ]
        axes = cuts[0].axes
        names = official or axes.channels
        epochs = [cut.epochs[:, [axes.channels.index(n) for n in names]] for cut in cuts]
        # The official copy's whitening saw the test data too.
        fitted = [eeg.noise_covariance(each) for each in epochs[: 2 if official else 1]]
        whitener = eeg.whitener(torch.stack(fitted).mean(0))
        for side, cut, each in zip(SIDES, cuts, epochs, strict=True):
            parts[side].append(
                ((whitener @ each).numpy(), cut.codes, 0 * cut.codes + session)
            )
    result = {}
    for side in SIDES:
        data, codes, sessions = map(np.concatenate, zip(*parts[side], strict=True))
        order = codes.argsort(kind="stable").reshape(codes.max(), -1)
        result[side] = Epochs(data[order], sessions[order], names, axes.times)
    return result


def _save_dict(path: Path, content: dict[str, Any]) -> None:
    np.save(with_folder(path), np.array(content, object))


def _shuffled(epochs: Epochs, times: Any) -> dict[str, Any]:
    shuffle = np.random.RandomState(SEED).permutation(epochs.data.shape[1])
    data = np.ascontiguousarray(epochs.data[:, shuffle], np.float64)
    return {
        "preprocessed_eeg_data": data,
        "ch_names": epochs.channels,
        "times": np.array(times),
    }


def _raw(simulation: SimulatedThingsEEG, root: Path, subject: int) -> None:
    for session in range(SESSIONS):
        for side in SIDES:
            folder = root / f"raw_data/sub-{subject:02d}/ses-{session + 1:02d}"
            recording = simulation.recording(subject, session, side)
            _save_dict(folder / f"raw_eeg_{_LONG[side]}.npy", recording)


def _official(simulation: SimulatedThingsEEG, root: Path, subject: int) -> None:
    visual = [name for name in RECORDING_ORDER if name.startswith(("O", "P"))]
    for side, epochs in _preprocess(simulation, subject, visual).items():
        path = (
            root / f"preprocessed_data/sub-{subject:02d}/preprocessed_eeg_{_LONG[side]}.npy"
        )
        _save_dict(path, _shuffled(epochs, epochs.times))


def _official_63(simulation: SimulatedThingsEEG, root: Path, subject: int) -> None:
    for side, epochs in _preprocess(simulation, subject, list(RECORDING_ORDER)).items():
        # Its 64th channel is the event channel, which gives the answer away.
        data = np.pad(epochs.data, [(0, 0), (0, 0), (0, 1), (0, 0)])
        data[:, :, -1, epochs.times.index(0)] = np.arange(1, len(data) + 1)[:, None]
        epochs = epochs._replace(data=data, channels=[*epochs.channels, "stim"])
        folder = root / f"preprocessed_data/sub-{subject:02d}__63_channels"
        _save_dict(
            folder / f"preprocessed_eeg_{_LONG[side]}.npy", _shuffled(epochs, epochs.times)
        )


def _nice(simulation: SimulatedThingsEEG, root: Path, subject: int) -> None:
    for side, epochs in _preprocess(simulation, subject).items():
        folder = root / f"Preprocessed_data_250Hz/sub-{subject:02d}"
        with with_folder(folder / f"preprocessed_eeg_{_LONG[side]}.npy").open("wb") as file:
            pickle.dump(_shuffled(epochs, _UNCROPPED_TIMES), file, protocol=4)


def _ubp(simulation: SimulatedThingsEEG, root: Path, subject: int) -> None:
    for side, epochs in _preprocess(simulation, subject).items():
        names = simulation.names(side)
        columns: dict[str, Any] = {
            "label": [int(name[:5]) - 1 for name in names],
            "img": [f"{side}_images/{name}" for name in names],
            "text": [name.split("/")[1].rsplit("_", 1)[0] for name in names],
        }
        repeats = epochs.data.shape[1]
        content = {
            key: np.array(each)[:, None].repeat(repeats, 1) for key, each in columns.items()
        }
        content |= {
            "eeg": epochs.data.astype(np.float16),
            "session": epochs.sessions.astype(float),
        }
        path = root / f"Preprocessed_data_250Hz_whiten/sub-{subject:02d}/{side}.pt"
        axes = {"ch_names": epochs.channels, "times": _UNCROPPED_TIMES}
        torch.save(content | axes, with_folder(path), pickle_protocol=5)


def _neurobridge(simulation: SimulatedThingsEEG, root: Path, subject: int) -> None:
    info: dict[str, Any] = {"baseline_duration": eeg.BASELINE, "after_duration": 1.0}
    info |= {"normalization": "mvnn", "sfreq": 250, "precision": "fp32", "seed": SEED}
    for side, epochs in _preprocess(simulation, subject).items():
        images = IMAGES_A_CONCEPT if side == "train" else 1
        path = root / f"preprocessed_eeg/sub-{subject:02d}/{side}.npy"
        np.save(with_folder(path), epochs.data.reshape(-1, images, *epochs.data.shape[1:]))
        # These shapes describe the first session alone, as in the real file.
        first = (epochs.sessions == 0).sum(1)
        shape = [int(np.count_nonzero(first)), int(first.max()), *epochs.data.shape[2:]]
        info |= {f"{side}_data_shape": shape, "ch_names": epochs.channels}
    write_json(
        root / "preprocessed_eeg/info.json", info | {"times": _UNCROPPED_TIMES.tolist()}
    )


def _plain(simulation: SimulatedThingsEEG, root: Path, subject: int) -> None:
    rows, trials = ["image,split,concept"], []
    for side, epochs in _preprocess(simulation, subject).items():
        trials.append(epochs.data.reshape(-1, *epochs.data.shape[2:]))
        for name in np.repeat(simulation.names(side), epochs.data.shape[1]):
            rows.append(f"{_LONG[side]}_images/{name},{side},{name.split('/')[0][6:]}")
    write_text(root / f"sub-{subject:02d}/trials.csv", "\n".join(rows) + "\n")
    np.save(root / f"sub-{subject:02d}/responses.npy", np.concatenate(trials))


LAYOUTS: dict[str, tuple[Callable[[SimulatedThingsEEG, Path, int], None], str]] = {
    "raw": (_raw, "image_set/training_images"),
    "official": (_official, "image_set/training_images"),
    "official-63": (_official_63, "image_set/training_images"),
    "nice": (_nice, "Image_set/training_images"),
    "ubp": (_ubp, "Image_set/train_images"),
    "neurobridge": (_neurobridge, "image_set/train_images"),
    "plain": (_plain, "images/training_images"),
}
"""Each layout's writer of a subject, and the place of its training images."""


def write_things_eeg(
    simulation: SimulatedThingsEEG, root: Path, layout: str = "raw"
) -> None:
    """Write the data set to `root`, which must be new or empty."""
    write_subject, training = LAYOUTS[layout]
    with new_data_set(root, simulation) as draft:
        folders = {
            "train": draft / training,
            "test": (draft / training).with_name("test_images"),
        }
        metadata: dict[str, Any] = {}
        for side, folder in folders.items():
            names = simulation.names(side)
            for code, name in enumerate(names, 1):
                picture = simulation.image(side, code)
                picture.save(with_folder(folder / name), quality=95, subsampling=0)
            concepts, files = map(
                list, zip(*(name.split("/") for name in names), strict=True)
            )
            first = simulation.concepts * (side == "test")
            overall = [f"{int(name[:5]) + first:05d}{name[5:]}" for name in concepts]
            metadata |= {f"{side}_img_concepts": concepts, f"{side}_img_files": files}
            metadata |= {f"{side}_img_concepts_THINGS": overall}
        if layout != "plain":
            _save_dict(folders["test"].with_name("image_metadata.npy"), metadata)
        for subject in track(simulation.subjects, len(simulation.subjects), "Simulating"):
            write_subject(simulation, draft, subject)
