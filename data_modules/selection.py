"""The chosen subjects of a data set, with their trials checked and split."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from data_modules.cache import digest, file_digest
from data_modules.errors import InputError, listed
from data_modules.readers.base import Layout, Trials
from data_modules.splits import SPLITS, check_sizes, split_images
from data_modules.subjects import Subjects, select_fold


@dataclass(frozen=True)
class Selection:
    """What a run uses of a data set, before any preparation.

    Attributes:
        layout: The reader.
        tables: Each chosen subject's trials.
        held_out: Those of them who are tested and not trained on.
        split: The split of each image that they saw, in order of name.
        content: A digest of those images' content, in that order.
    """

    layout: Layout
    tables: dict[str, Trials]
    held_out: tuple[str, ...]
    split: dict[str, str]
    content: str

    @property
    def has_stated_split(self) -> bool:
        """Whether the data set names its test images, or they were drawn."""
        return all(table.splits for table in self.tables.values())

    def subjects_of(self, side: str) -> list[str]:
        """The subjects whose rows make up the split `side`."""
        if side == "test" and self.held_out:
            return list(self.held_out)
        return [name for name in self.tables if name not in self.held_out]

    def responses(self, subject: str) -> list[np.ndarray]:
        """The subject's responses, with one row for each row of the trial table."""
        blocks, table = self.layout.responses(subject), self.tables[subject]
        if (rows := sum(map(len, blocks))) != len(table.images):
            raise InputError(
                f"{self.layout.sources(subject)[0]} has {rows:,} rows (its shape is "
                f"{blocks[0].shape}), but {table.source} has {len(table.images):,}. Give "
                "both one row for each trial, in one order."
            )
        return blocks

    def fingerprint(self, subject: str) -> str:
        """A digest of the subject's responses, trials and split."""
        table = self.tables[subject]
        files = [file_digest(path) for path in self.layout.sources(subject)]
        sides = [self.split[name] for name in table.images]
        return digest([files, table.images, table.sessions, sides])

    def counts(self, subject: str) -> dict[str, int]:
        """The subject's numbers of sessions, and of images and trials in each split."""
        table = self.tables[subject]
        counts = {"sessions": len(set(table.sessions))}
        for side in SPLITS:
            shown = [name for name in table.images if self.split[name] == side]
            counts |= {f"{side}_images": len(set(shown)), f"{side}_trials": len(shown)}
        return counts

    def without_validation(self) -> "Selection":
        """The same, with the validation images given back to training."""
        split = {n: "train" if side == "val" else side for n, side in self.split.items()}
        return replace(self, split=split)


def select(
    layout: Layout,
    wanted: Subjects,
    held_out: Subjects,
    val_fraction: float,
    test_fraction: float,
    seed: int,
) -> Selection:
    """Read the trial tables of the `wanted` subjects and split their images.

    Subjects who are not wanted are read too, where they can share training images, so
    that an image's split does not depend on the choice.
    """
    present = layout.subjects()
    chosen, unseen = select_fold(wanted, held_out, present)
    if missing := layout.missing(chosen):
        raise InputError(
            f"The {layout.name} layout needs files that are missing: "
            f"{listed(missing, 50)}. Add them under these names, or leave their subject "
            "out with --data.subjects."
        )
    peers = present if layout.shares_training_images else chosen
    tables = {subject: layout.trials(subject) for subject in peers}
    names = sorted({name for table in tables.values() for name in table.images})
    identity = dict(zip(names, layout.images.identities(names), strict=True))
    tables = _merge_copies(tables, identity)
    split = split_images(tables, val_fraction, test_fraction, seed)
    for subject in chosen:
        check_sizes(tables[subject], split)
    seen = sorted({name for subject in chosen for name in tables[subject].images})
    return Selection(
        layout,
        {subject: tables[subject] for subject in chosen},
        tuple(unseen),
        {name: split[name] for name in seen},
        digest([identity[name] for name in seen]),
    )


def _merge_copies(
    tables: Mapping[str, Trials], identity: Mapping[str, str]
) -> dict[str, Trials]:
    """Files with the same content are one image, under the first of their names."""
    first = {content: name for name, content in reversed(list(identity.items()))}
    return {
        subject: replace(table, images=[first[identity[name]] for name in table.images])
        for subject, table in tables.items()
    }
