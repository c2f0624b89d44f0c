"""The folders of a study's rows, which stay the same as the study grows."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain, count, islice
from pathlib import Path

from hypbrena.runs.folder import Run
from hypbrena.studies.folder import Study, is_study
from hypbrena.studies.row_names import unmarked

Where = Sequence[str]
"""A row's label, after its part's title if there are several parts."""


class RowFolders:
    """Names under `runs/`, safe on any file system. Equal ones are numbered.

    A row keeps the number that `study.json` records for it, and no new row gets that.
    A name may change its case, unless another row goes on under the recorded one.
    """

    def __init__(self, folder: Path) -> None:
        self.owners: dict[str, str] = {}
        self.bases: dict[Where, Where] = {}
        self.stored: dict[Where, list[Path]] = defaultdict(list)
        parts = Study.read(folder).parts if is_study(folder) else []
        for part in parts:
            for row in part.rows:
                where = [part.title, row.label] if parts[1:] else [row.label]
                self.stored[_key(where)] += row.runs

    def keep_base(self, row: Where, base: Where) -> None:
        """Do the same for a row's base runs. Every row comes here before any is named."""
        self.bases[_key(row)] = _key(base)

    @cached_property
    def recorded(self) -> dict[Where, list[Path]]:
        """Each row's earlier runs, and the base runs that only those record."""
        recased: dict[Where, list[Path]] = defaultdict(list)
        for row, runs in self.stored.items():
            recased[_folded(row)] += [] if row in self.bases else runs
        found = defaultdict(list, {row: [*runs] for row, runs in self.stored.items()})
        for row, base in self.bases.items():
            found[row] = found[row] or [*recased[_folded(row)]]
            bases = (run.base() for run in map(Run, found[row]) if run.config.exists())
            found[base] += filter(None, islice(bases, 1))
        return found

    @cached_property
    def taken(self) -> set[str]:
        """The folders of all those."""
        return {name for row, runs in self.recorded.items() for name in _folders(row, runs)}

    def name(self, where: Where, setting: str) -> str:
        """The row's folder, which no `setting` with another digest has."""
        words = (re.findall(r"[a-z0-9]+(?:\.[0-9]+)?", name.casefold()) for name in where)
        path = "/".join("-".join(own)[:60] or "row" for own in words)
        # Runs that a row shares with another are in that one's folder.
        numbered = re.compile(rf"{re.escape(path)}(-\d+)?").fullmatch
        own = filter(numbered, _folders(where, self.recorded[_key(where)]))
        names = (f"{path}-{i}" if i > 1 else path for i in count(1))
        free = chain(own, (name for name in names if name not in self.taken))
        return next(n for n in free if self.owners.setdefault(n, setting) == setting)


def _key(where: Where) -> Where:
    return tuple(map(unmarked, where))


def _folded(where: Where) -> Where:
    return tuple(name.casefold() for name in where)


def _folders(where: Where, runs: Iterable[Path]) -> Iterable[str]:
    """By their last parts alone, as the study may have moved."""
    return ("/".join(run.parent.parts[-len(where) :]) for run in runs)
