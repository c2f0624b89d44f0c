"""Which files in a subject's folder hold responses, and which table goes with each."""

import logging
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from data_modules.errors import InputError, listed
from data_modules.names import natural
from data_modules.readers.plain import volumes
from data_modules.readers.plain.file_names import entity, session_of, stem
from data_modules.splits import VERSION, Since

log = logging.getLogger(__name__)

ARRAY, VOLUMES, RECORDING = "arrays", "NIfTI betas", "recordings"

_SUFFIXES = {
    ARRAY: ".npy",
    VOLUMES: ".nii .nii.gz",
    RECORDING: ".fif .fif.gz .edf .bdf .gdf .vhdr .ahdr .set .cnt .mff .raw .ds .sqd .con "
    ".nxe .cdt .dap .nedf .ns3 .lay .mefd .data .bin .eeg .dat",
}
_BODIES = (".eeg", ".dat")
"""Recordings by themselves, unless a header lies beside them."""

_WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")
_OTHER_FOLDERS = ("anat", "fmap", "dwi", "beh", "derivatives", "sourcedata", "__macosx")
_NOT_RESPONSES = re.compile(
    r"[-_](ave|cov|eve|annot|fwd|ica|inv|proj|src|trans|bem)\.fif|_(markers|mrk)\."
    r"|_acq-(calibration|crosstalk)_|_split-0*([2-9]|\d\d+)(?<!01)_|(raw|epo|eg)-\d+\.fif"
)
_BESIDE_REST = re.compile(r"_(physio|eyetrack|gaze|motion|confounds|regressors)\.", re.I)
_NOT_TRIALS = re.compile(r"(channels|electrodes|scans|sessions|labels|timeseries)\.\w+$")


class Part(NamedTuple):
    """A file of responses, its kind and its table."""

    kind: str
    file: Path
    table: Path | None


def kind_of(path: Path) -> str | None:
    """What a file holds, by its name's ending."""
    name = path.name.casefold()
    return next((k for k, s in _SUFFIXES.items() if name.endswith(tuple(s.split()))), None)


def files_in(folder: Path, depth: int = 3) -> Iterator[Path]:
    """The visible files in order of name. Some vendors' recordings are folders."""
    for path in sorted(folder.glob("[!.~]*"), key=lambda path: natural(path.name)):
        if not path.is_dir() or kind_of(path) == RECORDING:
            yield path
        elif depth and path.name.casefold() not in _OTHER_FOLDERS:
            yield from files_in(path, depth - 1)


def _is_table(path: Path) -> bool:
    name = path.name.casefold()
    text = name.endswith(("trials.txt", "events.txt", ".csv", ".tsv"))
    return text and not _NOT_TRIALS.search(name)


def resembles(folder: Path) -> bool:
    """Whether a subject's folder has a table, or responses other than bare arrays."""
    return any(_is_table(f) or kind_of(f) not in (None, ARRAY) for f in files_in(folder))


def _candidates(files: list[Path]) -> list[Path]:
    named = [f for f in files if kind_of(f) and not _NOT_RESPONSES.search(f.name.lower())]
    headed = {f.parent for f in named if f.suffix.lower() in (".vhdr", ".ahdr")}
    stems = {f.with_suffix("") for f in named if f.suffix.lower() not in _BODIES}
    return [
        f
        for f in named
        if f.suffix.lower() not in _BODIES
        or not (f.parent in headed or f.with_suffix("") in stems)
    ]


def find_parts(folder: Path, version: int = VERSION) -> list[Part]:
    """A subject's responses in order of name, each with its table if it has one.

    `version` is that of the split's rules, so that a stored run keeps its files.
    """
    usual = Part(ARRAY, folder / "responses.npy", table := folder / "trials.csv")
    files = list(files_in(folder))
    found = _candidates(files)
    if usual.file.exists() and table.exists():
        listed_in = {(t.parent, stem(t.name)) for t in files if _is_table(t) and t != table}
        if others := [
            f.relative_to(folder)
            for f in found
            if (kind_of(f) != ARRAY or (f.parent, stem(f.name)) in listed_in)
            and "mask" not in f.name
            and f != usual.file
        ]:
            log.warning(
                f"{usual.file} is used, and not {listed(others, 3)}. To use several "
                "arrays, give this one and its table another name, such as run-1."
            )
        return [usual]
    niftis = [f for f in found if kind_of(f) == VOLUMES]
    found = [f for f in found if f not in niftis] + volumes.betas_among(
        niftis, alone=len(niftis) == len(found)
    )
    if not found:
        return [usual]
    kinds = {str(kind_of(f)): f.name for f in found}
    if len(kinds) > 1:
        raise InputError(
            f"{folder} holds {' and '.join(f'{k} ({n})' for k, n in kinds.items())}, so it "
            "is unclear which are the responses. Keep one kind there."
        )
    tables = {file: table_for(file, found) for file in found}
    tasks = {entity(f.name, "task") for f, table in tables.items() if table}
    every = list(filter(_is_table, files))
    careful = version >= Since.OWN_TABLES
    if tasks and careful:
        tasks |= {entity(t.name, "task") for t in every if not _BESIDE_REST.search(t.name)}
    parts = []
    for file, own in tables.items():
        # A BIDS task with no events at all, such as rest, has no trials.
        if own or not (tasks and entity(file.name, "task") not in {*tasks, None}):
            usable = (t for t in every if not (careful and _is_anothers(t, file, found)))
            own = own or _common_table(file, usable, set(tables.values()))
            parts.append(Part(next(iter(kinds)), file, own))
    return parts


def table_for(file: Path, others: list[Path], choose: bool = False) -> Path | None:
    """The table beside `file` that is named after it. `choose` lets the likeliest win."""

    def alike(paths: list[Path]) -> list[Path]:
        beside = (path for path in paths if path.parent == file.parent)
        return [path for path in beside if stem(path.name) == stem(file.name)]

    tables = alike(list(filter(_is_table, files_in(file.parent, 0))))
    tables = _likeliest(tables) if choose else tables
    for rivals in (alike(others), tables):
        if len(rivals) > 1:
            raise InputError(
                f"{file.parent} has {listed(path.name for path in rivals)}, which seem to "
                "be the same trials. Keep one of them there, or name them as separate "
                "runs, such as run-1 and run-2."
            )
    return next(iter(tables), None)


def _likeliest(tables: list[Path]) -> list[Path]:
    """Those that are named for trials, if any. Others may be results, such as matches."""
    return [t for t in tables if re.search("trials|events", t.name.lower())] or tables


def _is_anothers(table: Path, file: Path, responses: list[Path]) -> bool:
    """Whether a table is named for another session than `file`, or another number."""
    own, theirs = session_of(file), entity(table.name, "ses|session")
    numbered = responses[1:] and all(stem(p.name).isdecimal() for p in (table, file))
    return bool(numbered or (own and theirs and own != theirs))


def _common_table(
    file: Path, tables: Iterable[Path], taken: set[Path | None]
) -> Path | None:
    """The one table that is left for a file with none of its own name, if any."""
    free = [
        path
        for path in tables
        if path not in taken
        and path.parent in file.parents
        and all(
            entity(path.name, key) in (None, entity(file.name, key))
            for key in ("run", "task")
        )
    ]
    if len(free := _likeliest(free)) > 1:
        raise no_table(file, free)
    return next(iter(free), None)


def no_table(file: Path, found: list[Path]) -> InputError:
    """The error for a file that has none of the tables `found`, or several."""
    sheets = [f.name for f in files_in(file.parent, 0) if f.suffix.lower() in _WORKBOOKS]
    if sheets and not found:
        return InputError(
            f"{file} needs one table of trials, and workbooks such as {sheets[0]} are not "
            "read. Save the sheet beside it as CSV UTF-8."
        )
    return InputError(
        f"{file} needs one table of trials, but there is "
        f"{listed(path.name for path in found)} for it. Put a table beside it, named "
        f"trials.csv or like {file.name.split('.')[0]}_events.tsv, or remove the file if "
        "it holds no responses. For epochs, a column 'image' in their metadata will do."
    )
