"""What a file's name says: its session, its run and which table it goes with."""

import re
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path, PureWindowsPath

_KIND_WORDS = "eeg meg ieeg raw epo epochs events trials betas beta responses"


def label(cell: str) -> str:
    """One name for a session or a run, however it is typed: 1, 01 and 1.0 are the same."""
    try:
        return f"{float(cell.replace(',', '.')):.15g}"
    except ValueError:
        return cell.casefold()


def entity(name: str, key: str) -> str | None:
    """What follows `key` in a name such as `task-faces_run-01` or `run1`."""
    found = re.search(rf"(?<![a-z])(?:{key})(?:-([a-z0-9]+)|[_ ]?(\d+))", name.casefold())
    return label(found[1] or found[2]) if found else None


def session_of(file: Path) -> str | None:
    """The session that a file's name gives, or its folders' inside the subject's."""
    for name in (file.name, *(folder.name for folder in file.parents[:2])):
        if name != file.name and name.startswith("sub-"):
            break
        if session := entity(name, "ses|session"):
            return session
    return None


def stem(name: str) -> str:
    """What the names of a file and its table have in common."""
    name = re.sub(r"_split-\d+|\.[a-z]\w*(\.gz)?$", "", name.casefold())
    words = re.findall(r"[^\W\d_]+|\d+", name)
    return " ".join(label(word) for word in words if word not in _KIND_WORDS.split())


def naming(file: Path, cells: Iterable[str]) -> set[str]:
    """The cells that mean `file`: of those with its name, the ones nearest its folder."""

    def shared(path: PureWindowsPath) -> int:
        pairs = zip(path.parts[-2::-1], file.absolute().parts[-2::-1], strict=False)
        return len(list(takewhile(lambda p: p[0].casefold() == p[1].casefold(), pairs)))

    paths = {cell: PureWindowsPath(cell) for cell in set(cells) if cell}
    fits = {
        c: shared(path) for c, path in paths.items() if stem(path.name) == stem(file.name)
    }
    most = max(fits.values(), default=0)
    return {cell for cell, fit in fits.items() if fit == most}
