"""The chosen subjects of a data set, with their trials checked and split."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from data_modules.cache import digest, file_digest
from data_modules.errors import InputError, listed
from data_modules.readers.base import Layout, Trials
from data_modules.splits import SPLITS, check_sizes, split_images, thinned
from data_modules.subjects import Subjects, select_fold, select_subjects


@dataclass(frozen=True)
class Selection:
    """What a run uses of a data set, before any preparation.

    Attributes:
        layout: The reader.
        tables: Each chosen subject's trials.
        held_out: Those of them who are tested in place of the others, and not trained on.
        inherited: Those whom an earlier run has trained. They are only tested.
        split: The split of each image that they saw, in order of name.
        own_splits: Each subject's part of it, less the training images that go unused.
        images: The images in use, by name: of inherited subjects, only those for testing.
        content: A digest of those images' content, in that order.
    """

    layout: Layout
    tables: dict[str, Trials]
    held_out: tuple[str, ...]
    inherited: tuple[str, ...]
    split: dict[str, str]
    own_splits: dict[str, dict[str, str]]
    images: list[str]
    content: str

    @property
    def has_stated_split(self) -> bool:
        """Whether the data set names its test images, or they were drawn."""
        return all(table.splits for table in self.tables.values())

    def subjects_of(self, side: str) -> list[str]:
        """The subjects whose rows make up the split `side`."""
        if side == "test":
            return list(self.held_out or self.tables)
        return [name for name in self.tables if name not in self.held_out + self.inherited]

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
        table, split = self.tables[subject], self.own_splits[subject]
        files = [file_digest(path) for path in self.layout.sources(subject)]
        sides = [split[name] for name in table.images]
        return digest(
            [files, self.layout.settings(subject), table.images, table.sessions, sides]
        )

    def counts(self, subject: str) -> dict[str, int]:
        """The subject's numbers of sessions, and of images and trials in each split."""
        table, split = self.tables[subject], self.own_splits[subject]
        counts = {"sessions": len(set(table.sessions))}
        for side in SPLITS:
            shown = [name for name in table.images if split[name] == side]
            counts |= {f"{side}_images": len(set(shown)), f"{side}_trials": len(shown)}
        return counts

    def without_validation(self) -> "Selection":
        """The same, with the validation images given back to training."""
        merged = {
            subject: {
                name: "train" if side == "val" else side for name, side in own.items()
            }
            for subject, own in self.own_splits.items()
            if subject not in self.inherited
        }
        return replace(self, own_splits=self.own_splits | merged)


class Shares(NamedTuple):
    """The shares of images to draw for each use, and the seed of those draws."""

    train: float
    val: float
    test: float
    seed: int


def select(
    layout: Layout,
    wanted: Subjects,
    held_out: Subjects,
    inherited: Mapping[str, float],
    shares: Shares,
) -> Selection:
    """Read the trial tables of the `wanted` subjects and split their images.

    Subjects who are not wanted are read too, where they can share training images, so
    that an image's split does not depend on the choice. The `inherited` ones come first,
    each with the share of training images that it was trained on.
    """
    present = layout.subjects()
    chosen, unseen = select_fold(wanted, held_out, present)
    if inherited:
        select_subjects(list(inherited), present)
        chosen = [*inherited, *(name for name in chosen if name not in inherited)]
        if len(chosen) == len(inherited):
            raise InputError(
                f"The base run already has {listed(inherited)}. Set --data.subjects to a "
                "subject that it lacks."
            )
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
    split = split_images(tables, shares.val, shares.test, shares.seed)
    own_splits = {}
    for subject in chosen:
        check_sizes(tables[subject], split)
        own = {name: split[name] for name in tables[subject].images}
        own_splits[subject] = thinned(
            own, inherited.get(subject, shares.train), shares.seed
        )
    seen = sorted(set().union(*own_splits.values()))
    used = {
        name
        for s in chosen
        for name in own_splits[s]
        if s not in inherited or split[name] == "test"
    }
    return Selection(
        layout,
        {subject: tables[subject] for subject in chosen},
        tuple(unseen),
        tuple(inherited),
        {name: split[name] for name in seen},
        own_splits,
        sorted(used),
        digest([identity[name] for name in sorted(used)]),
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
