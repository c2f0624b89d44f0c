"""What all layouts of THINGS-EEG2 share: finding subjects, and pairing with images."""

import json
import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from data_modules.errors import InputError, listed
from data_modules.files import write_json, write_rows
from data_modules.readers.base import SIMULATED, UNUSED, Axes, Layout, Trials
from data_modules.readers.intake import Intake
from data_modules.readers.things_eeg.images import ThingsImages, concept

SIDES = ("train", "test")

SEED = 20200220
"""The seed of the permutations in the data set's published preprocessing."""


class Block(NamedTuple):
    """The epochs that one file gives. Those of an image are in the order of its repeats.

    Attributes:
        source: The file.
        side: `train` or `test`.
        epochs: (trials, channels, times).
        shown: Each trial's event code, from 1, or its image as `concept/file`.
        axes: The channels and times.
        counts: Numbers of trials that were left out, by reason.
    """

    source: Path
    side: str
    epochs: np.ndarray
    shown: list[Any]
    axes: Axes
    counts: dict[str, int]


def write_block(
    folder: Path,
    side: str,
    chunks: Iterable[np.ndarray],
    shown: list[Any],
    axes: Axes,
    counts: dict[str, int],
) -> None:
    """Put one file's epochs into a cache entry, as float32 unless they are float16."""
    narrow = (c if c.dtype == "f2" else c.astype("f4", copy=False) for c in chunks)
    write_rows(folder / f"{side}.npy", len(shown), narrow)
    write_json(folder / f"{side}.json", {"shown": shown, "axes": axes, "counts": counts})


def read_block(entry: Path, side: str, source: Path) -> Block:
    """What `write_block` wrote."""
    about = json.loads((entry / f"{side}.json").read_bytes())
    epochs = np.load(entry / f"{side}.npy", mmap_mode="r")
    return Block(
        source, side, epochs, about["shown"], Axes(*about["axes"]), about["counts"]
    )


def images_by_code(names: list[str]) -> dict[int | str, str]:
    """The image for each entry that `Block.shown` may have, from one side's `names`."""
    codes: dict[int | str, str] = dict(enumerate(names, 1))
    return codes | {name.split("/", 1)[1]: name for name in names}


def sample_times(source: Path, stored: Sequence[float], samples: int) -> list[float]:
    """The times of the samples. Several layouts crop the baseline but keep its times."""
    times = np.round(np.asarray(stored, float), 6)
    if len(times) != samples:
        times = times[times >= 0]
    if len(times) != samples or samples < 2:
        raise InputError(
            f"{source} has {samples} samples an epoch, which fit neither its {len(stored)} "
            "times nor those from the onset on. Use the file as it was published."
        )
    return times.tolist()


class ThingsEEG(Layout):
    """A layout with a folder for each subject, in the data's folder or one below it."""

    dataset = "things-eeg"
    # Every subject saw every image, so each one's split is the same by itself.
    shares_training_images = False
    images: ThingsImages

    def __init__(self, root: Path, images: Path | None = None) -> None:
        super().__init__(root)
        self.images = ThingsImages(root, images)
        self.folders: dict[str, Path] = {}
        for folder in self._subject_folders(root):
            subject = folder.name.split("__")[0]
            if subject in self.folders:
                raise InputError(
                    f"{root} mixes layouts: both {self.folders[subject]} and {folder} hold "
                    f"{subject}. Set --data.root to a folder with just one of them."
                )
            self.folders[subject] = folder
        self.simulated |= any(
            (f.parent / SIMULATED).exists() for f in self.folders.values()
        )
        self._blocks: dict[str, list[Block]] = {}

    @classmethod
    @abstractmethod
    def holds(cls, folder: Path) -> bool:
        """Whether a subject's folder has files of this layout."""

    @abstractmethod
    def read(self, subject: str) -> list[Block]:
        """The subject's epochs, converted and cached if they cannot be mapped."""

    @classmethod
    def _subject_folders(cls, root: Path) -> list[Path]:
        folders = [*root.glob("sub-*"), *root.glob("[!.]*/sub-*")]
        named = (path for path in folders if re.fullmatch(r"sub-\d+(__.*)?", path.name))
        return sorted(filter(cls.holds, named))

    @classmethod
    def recognises(cls, root: Path) -> bool:
        return bool(cls._subject_folders(root))

    def subjects(self) -> list[str]:
        return sorted(self.folders)

    def blocks(self, subject: str) -> list[Block]:
        """`read`, once, after checking that the files belong together."""
        if subject not in self._blocks:
            first, *others = blocks = self.read(subject)
            for other in others:
                first.axes.check_same(first.source, other.axes, other.source)
            self._blocks[subject] = blocks
        return self._blocks[subject]

    def axes(self, subject: str) -> Axes:
        return self.blocks(subject)[0].axes

    def responses(self, subject: str) -> list[np.ndarray]:
        return [block.epochs for block in self.blocks(subject)]

    def intake(self, subject: str) -> Intake:
        codes = {side: list(self.images.rows[side]) for side in SIDES}
        return Intake(axes=self.axes(subject), codes=codes)

    def _shared_concepts(self) -> set[str]:
        train, test = (set(map(concept, self.images.rows[side])) for side in SIDES)
        return train & test

    def trials(self, subject: str) -> Trials:
        rows = self.images.rows  # Missing images are found before the slow part.
        blocks = self.blocks(subject)
        images = [name for block in blocks for name in self._pair(block)]
        sides = [block.side for block in blocks for _ in block.shown]
        if unseen := sorted({*rows["train"], *rows["test"]} - set(images)):
            raise InputError(
                f"{self.folders[subject]} has trials for {len(set(images)):,} images, but "
                f"{self.images.folder} has {len(unseen):,} more: {listed(unseen, 3)}. "
                "Add the missing sessions, or remove the images that do not belong."
            )
        self._check_repeats(blocks, images, sides)
        concepts, shared = list(map(concept, images)), self._shared_concepts()
        splits = [
            UNUSED if side == "train" and name in shared else side
            for side, name in zip(sides, concepts, strict=True)
        ]
        return Trials(self.folders[subject], images, splits, ["1"] * len(images), concepts)

    def _check_repeats(
        self, blocks: list[Block], images: list[str], sides: list[str]
    ) -> None:
        """By design all images have equally many trials. If not, a file is not whole."""
        for side in SIDES:
            own = [block for block in blocks if block.side == side]
            counts = Counter(
                name for name, its in zip(images, sides, strict=True) if its == side
            )
            most = max(counts.values())
            if short := sorted(name for name, count in counts.items() if count < most):
                files = (f"{b.source} ({len(b.shown):,} trials)" for b in own)
                raise InputError(
                    f"{listed(short, 3)} have fewer trials than the {most} of other "
                    f"images, in {listed(files)}. Download the file that falls short "
                    "again, or add the missing session: they go in pairs."
                )

    def _pair(self, block: Block) -> list[str]:
        rows = self.images.rows[block.side]
        image = images_by_code(rows)
        if unknown := sorted(set(block.shown) - set(image)):
            raise InputError(
                f"{block.source} has trials for {len(set(block.shown)):,} images, such as "
                f"{unknown[-1]}, but {self.images.folder} has only {len(rows):,} "
                f"{block.side} images, or lacks that one. Unpack the images again."
            )
        return [image[shown] for shown in block.shown]

    def describe(self, subject: str) -> dict[str, Any]:
        blocks = self.blocks(subject)
        left_out: Counter[str] = Counter()
        for block in blocks:
            left_out.update(block.counts)
        return {
            "sessions": len(blocks) // 2 if blocks[0].axes.origin == "raw" else None,
            "source": blocks[0].axes.summary(),
            "trials_left_out": dict(left_out),
            "test_concepts_removed_from_training": sorted(self._shared_concepts()),
        }
