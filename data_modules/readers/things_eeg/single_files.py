"""Single files of THINGS-EEG2, read for a finished run with no data set around them."""

from pathlib import Path

import numpy as np

from data_modules.errors import InputError, listed, reading
from data_modules.pickles import load_dict
from data_modules.readers.intake import Intake
from data_modules.readers.plain.subject_files import files_in
from data_modules.readers.things_eeg.base import images_by_code
from data_modules.readers.things_eeg.neurobridge import as_trials
from data_modules.readers.things_eeg.pickled import PreprocessedThingsEEG, UBPThingsEEG
from data_modules.readers.things_eeg.raw import cut_recording


def side_of(path: Path) -> str:
    """The published split that a file belongs to."""
    return "train" if "train" in path.name.casefold() else "test"


def _mapped(path: Path) -> np.ndarray | None:
    try:
        return np.lib.format.open_memmap(path, "r")
    except ValueError:
        return None


def own_files(place: Path) -> list[Path]:
    """The files at `place` that are in one of the data set's own formats."""
    files = files_in(place) if place.is_dir() else [place]
    return [
        path
        for path in files
        if path.suffix == ".pt"
        or (path.suffix == ".npy" and getattr(_mapped(path), "ndim", 5) == 5)
    ]


def read_file(path: Path, intake: Intake) -> tuple[np.ndarray, list[str]]:
    """A file's epochs as the run's layout has them before whitening, and their images."""
    assert intake.axes
    side, axes = side_of(path), intake.axes
    if path.suffix == ".npy" and (mapped := _mapped(path)) is not None:
        (epochs, shown), axes = as_trials(mapped), axes._replace(origin="NeuroBridge")
    elif "raw_eeg_data" in (content := load_dict(path, ())):
        cut, codes, axes, _ = cut_recording(content, path, side)
        epochs, shown = cut.numpy(), codes.tolist()
    else:
        layout = UBPThingsEEG if UBPThingsEEG.array in content else PreprocessedThingsEEG
        with reading(path, "epochs of THINGS-EEG2", "Use the file as it was published."):
            chunks, shown, axes = layout.unpack(content, path)
            epochs = np.concatenate([chunk.astype(np.float32) for chunk in chunks])
    intake.axes.check_same(Path("the run"), axes, path)
    names = intake.codes[side]
    image = images_by_code(names)
    if unknown := sorted(set(shown) - set(image)):
        raise InputError(
            f"{path} has trials of {listed(unknown, 3)}, but the run knows {len(names):,} "
            f"{side} images. Keep 'train' or 'test' in the file's name, as published."
        )
    return epochs, [image[each] for each in shown]
