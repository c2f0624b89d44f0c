"""Choosing subjects, however their names are typed."""

import os
import re
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path

from data_modules.errors import InputError, listed

Subjects = str | int | list[str | int] | None

_NUMBERED = r"sub(j|ject)?[-_]?\d+"
_PERHAPS = r"(s|pp?|pt|vp|id|participant|patient|sub(j|ject)?)[-_ ]?\d+(?![^\W_])|\d{1,3}$"


def _label(name: str) -> str:
    return re.sub(r"^(subject|subj|sub|s(?=\d))?[-_]?0*(?=.)", "", name.casefold())


def is_subject(name: str) -> bool:
    """Whether a folder is named as a subject's. `s1` could be a session."""
    return bool(re.fullmatch(rf"sub-.+|{_NUMBERED}", name.casefold()))


def subject_in(file: Path) -> str | None:
    """The subject that a path names: by its nearest such folder, or else its start."""
    *folders, name = Path(os.path.normpath(file.absolute())).parts[-4:]
    start = re.match(rf"sub-[^\W_]+|{_NUMBERED}", name, re.IGNORECASE)
    return next(filter(is_subject, folders[::-1]), start[0] if start else None)


def perhaps_subjects(place: Path, files: Sequence[Path], subject: str) -> list[str]:
    """Names such as `S01` or `P2`, if several lie equally deep below `place`.

    There are none below a folder such as `S01` that has the subject's own number.
    """
    name = place.absolute().name
    numbered = re.fullmatch(_PERHAPS, name, re.I) and not name.isdecimal()
    if numbered and is_same(re.sub(r"\D", "", name), subject):
        return []
    for parts in zip_longest(*(f.relative_to(place).parts for f in files), fillvalue=""):
        names = {found[0] for part in parts if (found := re.match(_PERHAPS, part, re.I))}
        if len(set(map(_label, names))) > 1:
            return sorted(names)
    return []


def is_same(one: str, other: str) -> bool:
    """Whether two names mean one subject."""
    return _label(one) == _label(other)


def select_subjects(wanted: Subjects, present: Sequence[str]) -> list[str]:
    """The names in `present`, in their order, that `wanted` means; None means all.

    `1`, `"01"`, `"sub-01"` and `"subj01"` are the same, and `"1,2"` is a list.
    """
    if wanted is None:
        return list(present)
    chosen = set()
    for item in wanted if isinstance(wanted, list) else [wanted]:
        names = [item] if item in present else re.findall(r"[^,\s\[\]'\"]+", str(item))
        for name in map(str, names):
            alike = [each for each in present if is_same(each, name)]
            matches = [name] if name in present else alike
            if len(matches) != 1:
                raise InputError(
                    f"{'Ambiguous' if matches else 'Unknown'} subject '{name}': the data "
                    f"has {listed(present, 20)}. Set --data.subjects to some of those."
                )
            chosen.update(matches)
    if not chosen:
        raise InputError(
            f"--data.subjects is empty. Leave it out, or choose from {listed(present, 20)}."
        )
    return [name for name in present if name in chosen]


def select_fold(
    wanted: Subjects, held_out: Subjects, present: Sequence[str]
) -> tuple[list[str], list[str]]:
    """All the subjects of a run, and those of them who are held out of training.

    `auto` holds out the last wanted subject. If that is the only one, all others train.
    """
    chosen = select_subjects(wanted, present)
    if held_out is None:
        return chosen, []
    unseen = chosen[-1:] if held_out == "auto" else select_subjects(held_out, present)
    if set(chosen) <= set(unseen):
        chosen = list(present)
    if set(chosen) <= set(unseen):
        raise InputError(
            f"Holding out {listed(unseen)} leaves no subject to train on. Add subjects to "
            "the data, or set --data.held_out to null."
        )
    return [name for name in present if name in chosen + unseen], unseen
