"""Who is in a run and what they saw: all that is read before a split is made."""

from typing import NamedTuple

from data_modules.errors import InputError, listed
from data_modules.readers.base import Layout, Trials
from data_modules.subjects import Subjects, select_fold, select_subjects


class Roster(NamedTuple):
    """A data set's trial tables.

    Attributes:
        layout: The reader.
        tables: Those of the chosen subjects, and of any who can share training images with
            them, so that an image's split need not depend on the choice.
        identity: A digest of each of their images' content, in order of name.
        chosen: The run's subjects. Inherited ones come first.
        held_out: Those of them who are not trained on.
    """

    layout: Layout
    tables: dict[str, Trials]
    identity: dict[str, str]
    chosen: list[str]
    held_out: list[str]


def read_roster(
    layout: Layout, wanted: Subjects, held_out: Subjects, inherited: list[str]
) -> Roster:
    """Read the tables for a run of the `wanted` subjects."""
    chosen, unseen = _choose(layout, wanted, held_out, inherited)
    peers = layout.subjects() if layout.shares_training_images else chosen
    tables = {subject: _table(layout, subject, subject in chosen) for subject in peers}
    names = sorted({name for table in tables.values() for name in table.images})
    identity = dict(zip(names, layout.images.identities(names), strict=True))
    return Roster(layout, tables, identity, chosen, unseen)


def _table(layout: Layout, subject: str, chosen: bool) -> Trials:
    try:
        return layout.trials(subject)
    except InputError as error:
        if chosen:
            raise
        raise InputError(
            f"{error} {subject} is not chosen, but its table is read so that all subjects "
            "share one split. You can also move its folder out of the data set."
        ) from None


def _choose(
    layout: Layout, wanted: Subjects, held_out: Subjects, inherited: list[str]
) -> tuple[list[str], list[str]]:
    """The run's subjects, whose files are all there, and those of them held out."""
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
    return chosen, unseen
