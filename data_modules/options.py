"""The options that every DataModule takes, as `--data.*` on the command line."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from data_modules.backbones.layers import parse_layers
from data_modules.errors import InputError, check_range
from data_modules.splits import VERSION
from data_modules.subjects import Subjects


@dataclass(eq=False)
class DataOptions:
    """Which data to use, and how.

    Args:
        root: The data set's folder. Its layout is recognised from the files.
        subjects: Which subjects to train together, such as 1,2,5,7. Null means all.
        held_out: Subjects to test on, who give no labels. With auto it is the last of the
            subjects; if that is the only one, all others are trained on.
        inherited: Subjects whom an earlier run has trained, each with its train_fraction.
            They are only tested. `fit --base` sets this.
        annotations: Where the label files are, if not inside the data set's folder.
        labels: Whether to give labels in place of image features. `fit` sets this.
        images: Where the stimuli are, if not inside the data set's folder.
        backbone: The frozen image network: pixels, clip-l14, dinov2-small and other
            names, timm:NAME, open_clip:ARCH/TAG or file:FEATURES.npz.
        layer: The backbone's layer, from 1, or from the end if negative, or as a share of
            its depth such as 50%. With a list, those layers' outputs lie side by side in
            each token.
        grid: Average the patch tokens down to this many rows and columns. Null keeps
            them all, and 0 keeps the class token alone.
        tokens: Keep only these tokens, counted from 0. Null keeps them all.
        sessions: In NSD's layouts, use at most each subject's first so many scan sessions.
            The papers use 37. Null means all that are there.
        channels: For EEG and MEG: names such as Oz, groups such as o, po or p, visual for
            those three, a type such as grad, or all. Null means all, but in THINGS-EEG2
            the 17 visual ones.
        window: The start and the end in seconds after the onset, such as 0.1,0.5; the
            end is left out. Null means 0,1 of continuous recordings, and all of epochs
            (THINGS-EEG2's from the onset on).
        rate: Resample to this many Hz. Null means at most 250 for continuous recordings,
            and epochs' own. THINGS-EEG2 is never resampled, and is refused at another.
        baseline: The seconds before each onset in a continuous recording whose mean is
            subtracted. Null means 0.2.
        highpass: Filter recordings to keep what is above this many Hz.
        lowpass: Filter them to keep what is below.
        notch: Filter out these frequencies, such as 50.
        reference: Re-reference EEG to its average, or to channels such as TP9,TP10.
        reject: Drop epochs whose EEG spans more µV than this. For MEG give each type's
            limit, in fT for mag and fT/cm for grad.
        normalisation: Z-score each voxel, or whiten continuous recordings, by session,
            pooled over sessions, or not at all.
        average: Whether to train on each image's mean response, or on single trials.
        repeats: Use only the first so many trials of each training and validation image.
        test_repeats: The same for test images.
        voxels: Upsample responses to this many voxels. Null means the largest
            subject's count.
        batch_size: The size of a batch over all subjects and devices.
        n_way: The number of candidates in retrieval, at most the smallest gallery.
            Null means that whole gallery.
        train_fraction: The share of the training images to use.
        val_fraction: The share of training images drawn for validation.
        test_fraction: The share of images drawn for testing, if the data has no split.
        split_seed: Seeds those draws, and nothing else.
        split_by: With image, draws ignore runs and blocks, so that what a run's trials
            have in common may be decoded. Null keeps them whole where the design allows.
        split_version: The rules of those draws; lower ones repeat earlier runs' splits.
            Below 3, a subject who is not chosen can keep the others' runs from staying
            whole. Below 2, one subject may also train on a concept that another tests.
        folds: Cross-validate by image in so many folds, in place of any stated split.
            With runs, leave one run out at a time and test images seen in training.
        fold: The fold to test, from 1. `fit` goes through all if this is null.
    """

    root: str | Path
    subjects: Subjects = None
    held_out: Subjects = None
    inherited: dict[str, float] | None = None
    images: str | Path | None = None
    annotations: str | Path | None = None
    labels: bool = False
    backbone: str = "clip-l14"
    layer: int | str | list[int | str] = -1
    grid: int | None = None
    tokens: list[int] | None = None
    sessions: int | None = None
    channels: str | list[str] | None = None
    window: str | tuple[float, float] | None = None
    rate: float | None = None
    baseline: float | None = None
    highpass: float | None = None
    lowpass: float | None = None
    notch: float | list[float] | None = None
    reference: str | list[str] | None = None
    reject: float | dict[str, float] | None = None
    normalisation: Literal["session", "pooled", "none"] = "session"
    average: bool = False
    repeats: int | None = None
    test_repeats: int | None = None
    voxels: int | None = None
    batch_size: int = 32
    n_way: int | None = None
    train_fraction: float = 1.0
    val_fraction: float = 0.1
    test_fraction: float = 0.2
    split_seed: int = 0
    split_by: Literal["image"] | None = None
    split_version: int = VERSION
    folds: int | Literal["runs"] | None = None
    fold: int | None = None

    def __post_init__(self) -> None:
        check_range("--data.batch_size", self.batch_size, 2, 65_536)
        check_range("--data.train_fraction", self.train_fraction, 0.001, 1)
        check_range("--data.val_fraction", self.val_fraction, 0, 0.9)
        check_range("--data.test_fraction", self.test_fraction, 0, 0.9)
        parse_layers(self.layer)
        check_range("--data.split_seed", self.split_seed, 0)
        check_range("--data.split_version", self.split_version, 1, VERSION)
        if self.rate is not None:
            check_range("--data.rate", self.rate, 1, 20_000)
        if self.baseline is not None:
            check_range("--data.baseline (in seconds)", self.baseline, 0.001, 10)
        if self.folds not in (None, "runs"):
            if not isinstance(self.folds, int):
                raise InputError(f"--data.folds is {self.folds}. Give a number, or runs.")
            check_range("--data.folds", self.folds, 2, 1000)
        if self.fold is not None and self.folds is None:
            raise InputError("--data.fold needs --data.folds: a number of folds, or runs.")
        lowest = {
            "fold": 1,
            "grid": 0,
            "sessions": 1,
            "repeats": 1,
            "test_repeats": 1,
            "voxels": 1,
            "n_way": 2,
        }
        for name, low in lowest.items():
            if (value := getattr(self, name)) is not None:
                check_range(f"--data.{name}", value, low, 2_000_000)
