"""The chosen subjects of a data set, with their trials checked and split."""

from collections import Counter
from collections.abc import Container, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from data_modules.cache import digest
from data_modules.errors import InputError
from data_modules.readers.base import SPLITS, UNUSED, Layout, Trials
from data_modules.roster import Roster
from data_modules.splits import VERSION
from data_modules.splits.draws import Shares, thinned
from data_modules.splits.exclusions import final_sides
from data_modules.splits.folds import Folds, fold_limits
from data_modules.splits.groups import TEST, caution, torn_concepts
from data_modules.splits.protocols import plan

KEPT = "one split kept from an earlier draw, on unseen images"


@dataclass(frozen=True)
class Selection:
    """What a run uses of a data set, before any preparation.

    Attributes:
        layout: The reader.
        tables: Each chosen subject's trials.
        held_out: Those of them who are tested in place of the others, and not trained on.
        inherited: Those whom an earlier run has trained. They are only tested.
        split: The split of each image that they saw, in order of name. When runs are
            left out, all images are for training.
        planned: Each subject's trials' splits, less the training images that go unused.
            Empty while no fold is chosen.
        images: The images in use, by name: of inherited subjects, only those for testing.
        content: A digest of those images' content, in that order.
        copies: The name in use for each file that repeats another's content.
        folds: The cross-validation, if any.
        protocol: A sentence on what is tested.
    """

    layout: Layout
    tables: dict[str, Trials]
    held_out: tuple[str, ...]
    inherited: tuple[str, ...]
    split: dict[str, str]
    planned: dict[str, list[str]]
    images: list[str]
    content: str
    copies: dict[str, str]
    folds: Folds | None
    protocol: str

    @property
    def has_stated_split(self) -> bool:
        """Whether the data set names its test images, or they were drawn."""
        return not self.folds and all(table.splits for table in self.tables.values())

    @cached_property
    def sides(self) -> dict[str, list[str]]:
        """Each subject's trials' splits or, for one that is left out, the reason."""
        if self.folds and not self.planned:
            raise InputError(
                f"--data.folds is {self.folds.kind}, but no fold is chosen. Set "
                f"--data.fold to a number from 1 to {self.folds.number(self.tables)}."
            )
        seen = bool(self.folds and self.folds.kind == "runs")
        sides = {}
        for name, table in self.tables.items():
            timing = self.layout.timing(name)
            files = self.layout.sources(name) if timing else ()
            fold = self.folds and self.folds.fold
            sides[name] = final_sides(table, self.planned[name], timing, seen, files, fold)
        return sides

    def torn(self) -> dict[str, str]:
        """A caution for each subject, or for all, whose groups the split cuts through."""
        kind = self.folds.kind if self.folds else None
        if kind == "runs":
            return {}
        limits = fold_limits(kind, VERSION) if kind else TEST
        told = {
            name: f"{name}: {text}"
            for name, sides in self.planned.items()
            if (text := caution(self.tables[name], sides, self.has_stated_split, limits))
        }
        if not self.has_stated_split and (
            torn := torn_concepts(self.tables.values(), self.split)
        ):
            told["all"] = (
                f"One subject is tested on {torn:,} concepts that another trains on. Leave "
                "out --data.split_version 1, and train any base run again without it."
            )
        return told

    def cautions(self) -> list[str]:
        """Where the split lets something other than the image be decoded."""
        return list(self.torn().values())

    def subjects_of(self, side: str) -> list[str]:
        """The subjects whose rows make up the split `side`."""
        if side == "test":
            return list(self.held_out or self.tables)
        return [name for name in self.tables if name not in self.held_out + self.inherited]

    def responses(self, subject: str) -> list[np.ndarray]:
        """The subject's responses, with one row for each row of the trial table."""
        blocks = self.layout.responses(subject)
        self.tables[subject].check_rows(self.layout.sources(subject)[0], blocks)
        return blocks

    def fingerprint(self, subject: str) -> str:
        """A digest of the subject's responses, trials and split."""
        table, sides = self.tables[subject], self.sides[subject]
        files = self.layout.digests(self.layout.sources(subject))
        return digest(
            [files, self.layout.settings(subject), table.images, table.sessions, sides]
        )

    def counts(self, subject: str) -> dict[str, int]:
        """The subject's numbers of sessions, and of images and trials in each split."""
        table = self.tables[subject]
        counts = {"sessions": len(set(table.sessions))}
        for side in SPLITS:
            pairs = zip(table.images, self.sides[subject], strict=True)
            shown = [name for name, its in pairs if its == side]
            counts |= {f"{side}_images": len(set(shown)), f"{side}_trials": len(shown)}
        return counts

    def left_out(self, subject: str) -> dict[str, int]:
        """The subject's numbers of trials that no split could take, by reason."""
        return dict(Counter(s for s in self.sides[subject] if s not in (*SPLITS, UNUSED)))

    def without_validation(self) -> "Selection":
        """The same, with the validation trials given back to training."""
        merged = {
            subject: [
                # Both models are tested on the same trials.
                final if side == "test" else "train" if side == "val" else side
                for side, final in zip(self.planned[subject], sides, strict=True)
            ]
            for subject, sides in self.sides.items()
            if subject not in self.inherited
        }
        return replace(self, planned=self.planned | merged)


def select(
    roster: Roster,
    inherited: Mapping[str, float],
    shares: Shares,
    folds: Folds | None,
    kept: Mapping[str, str] | None = None,
) -> Selection:
    """Split the trials. `inherited` has the share of images that each such subject had.

    `kept` has the sides that an earlier run drew. They hold, unless they leave a subject
    too few images or cut through what a new draw keeps whole.
    """
    kept = kept or {}
    copies = _copies(roster.identity, kept)
    drawn = _select(roster, copies, inherited, shares, folds, None)
    if any(kept.get(n) in SPLITS and kept[n] != side for n, side in drawn.split.items()):
        with suppress(InputError):
            held = _select(roster, copies, inherited, shares, folds, kept)
            if held.split != drawn.split and held.torn().keys() <= drawn.torn().keys():
                return replace(held, protocol=KEPT)
    return drawn


def _select(
    roster: Roster,
    copies: dict[str, str],
    inherited: Mapping[str, float],
    shares: Shares,
    folds: Folds | None,
    kept: Mapping[str, str] | None,
) -> Selection:
    layout, tables, identity, chosen, unseen = roster
    tables = {
        subject: replace(table, images=[copies.get(name, name) for name in table.images])
        for subject, table in tables.items()
    }
    own = {subject: tables[subject] for subject in chosen}
    split, planned, protocol = plan(tables, own, shares, folds, kept)
    for subject, sides in planned.items():
        share = inherited.get(subject, shares.train)
        planned[subject] = thinned(own[subject].images, sides, share, shares.seed)
    used = sorted(
        {
            name
            for subject, table in own.items()
            for row, name in enumerate(table.images)
            if subject not in inherited or not planned or planned[subject][row] == "test"
        }
    )
    seen = sorted({name for table in own.values() for name in table.images})
    return Selection(
        layout,
        own,
        tuple(unseen),
        tuple(inherited),
        {name: split.get(name, "train") for name in seen},
        planned,
        used,
        digest([identity[name] for name in used]),
        copies,
        folds,
        protocol,
    )


def _copies(identity: Mapping[str, str], known: Container[str]) -> dict[str, str]:
    """Files with the same content are one image, under its `known` name or its first."""
    names = sorted(identity, key=lambda name: name not in known)
    first = {identity[name]: name for name in reversed(names)}
    return {name: first[its] for name, its in identity.items() if first[its] != name}
