"""How a row's subjects make runs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from data_modules.errors import InputError, listed
from data_modules.subjects import select_subjects
from hypbrena.studies.yaml_text import text

MODES = ("together", "everyone", "each", "leave-one-out", "new")


class Group(NamedTuple):
    """The subjects of one run.

    Attributes:
        name: Its part of the run's name.
        subjects: Those who are scored.
        others: Those who are trained on with them, in their place, or before them.
    """

    name: str
    subjects: tuple[str, ...]
    others: tuple[str, ...] = ()


def groups(mode: Any, wanted: Any, present: Sequence[str]) -> list[Group]:
    """For the file's `subjects`, among those that `--data.subjects` has chosen."""
    pool = select_subjects(wanted, present)
    if mode == "together":
        return [Group("together", tuple(pool))]
    if mode == "each":
        return [Group(subject, (subject,)) for subject in pool]
    # As in `fit`, one subject alone is set against all the others.
    everyone = pool if pool[1:] else present
    if mode == "everyone":
        return [Group("together", tuple(pool), tuple(s for s in everyone if s not in pool))]
    if mode in MODES:
        if not everyone[1:]:
            raise InputError(f"`subjects: {mode}` needs two subjects; the data has one.")
        return [Group(s, (s,), tuple(o for o in everyone if o != s)) for s in pool]
    if not isinstance(mode, list):
        raise InputError(
            f"subjects is {text(mode)}. Write {', '.join(MODES)}, or a list such as [1, 2] "
            "for one run each."
        )
    named = [[s for s in select_subjects(item, present) if s in pool] for item in mode]
    chosen = [subject for group in named for subject in group]
    if not chosen or len(set(chosen)) < len(chosen):
        raise InputError(
            f"subjects is {text(mode)}, and --data.subjects leaves {listed(chosen)}. "
            "List at least one, and each once."
        )
    return [Group("+".join(group), tuple(group)) for group in named if group]
