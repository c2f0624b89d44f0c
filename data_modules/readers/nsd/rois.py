"""NSD's regions of interest, by name."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data_modules.errors import AGAIN, InputError, listed, reading

GENERAL = "nsdgeneral"

_LABELS = {
    "prf-visualrois": "V1v V1d V2v V2d V3v V3d hV4",
    "streams": "early midventral midlateral midparietal ventral lateral parietal",
    "floc-faces": "OFA FFA-1 FFA-2 mTL-faces aTL-faces",
    "floc-bodies": "EBA FBA-1 FBA-2 mTL-bodies",
    "floc-places": "OPA PPA RSC",
    "floc-words": "OWFA VWFA-1 VWFA-2 mfs-words mTL-words",
}
STANDARD = {atlas: dict(enumerate(text.split(), 1)) for atlas, text in _LABELS.items()}
"""The labels of the files that every subject has, by value."""

_WHOLE = {f"V{n}{half}": f"V{n}" for n in (1, 2, 3) for half in "vd"}
_WHOLE |= {f"{area}-{n}": area for area in ("FFA", "FBA", "VWFA") for n in (1, 2)}
_SYNONYMS = {"v4": "hv4", "hv4": "v4"}


class Region(NamedTuple):
    """A region of one subject.

    Attributes:
        files: The files that define it.
        read: Gives its boolean mask.
    """

    files: list[Path]
    read: Callable[[], np.ndarray]


def read_ctab(path: Path) -> dict[int, str]:
    """The names in a FreeSurfer colour table, by value."""
    with reading(path, "a table with a value and a name on each line", AGAIN):
        rows = [line.split("#")[0].split() for line in path.read_text("utf-8").splitlines()]
        return {int(row[0]): row[1] for row in rows if len(row) > 1}


def atlas_regions(
    atlas: str, files: list[Path], load: Callable[[], np.ndarray], labels: Mapping[int, str]
) -> dict[str, Region]:
    """A file's regions: `atlas` for all of its labels, and `atlas:label` for each.

    An area that the file has in parts, such as V1v and V1d, is a region too.
    """
    load, values = cache(load), defaultdict(list)
    # -1 is not cortex, and 0 is cortex outside the regions.
    for value, label in labels.items():
        for name in (label, _WHOLE.get(label)):
            if name and value > 0:
                values[f"{atlas}:{name}"].append(value)

    def having(wanted: list[int]) -> np.ndarray:
        return np.isin(load(), wanted)

    parts = {name: Region(files, partial(having, own)) for name, own in values.items()}
    return {atlas: Region(files, lambda: load() > 0)} | parts


def find_region(written: str, regions: Mapping[str, Region], place: str) -> str:
    """The region that a user means. A bare label is the standard files' if they have it."""
    wanted = written.casefold()
    names = wanted, _SYNONYMS.get(wanted)
    exact = [[each for each in regions if each.casefold() == name] for name in names]
    labels = [
        [each for each in regions if each.partition(":")[2].casefold() == name]
        for name in names
    ]
    standard = [
        [each for each in some if each.partition(":")[0] in STANDARD] for some in labels
    ]
    for found in (*exact, *standard, *labels):
        if len(found) == 1:
            return found[0]
        if found:
            raise InputError(
                f"--data.roi {written} could mean {listed(found)} in {place}. Write one "
                "of those."
            )
    if list(regions) == [GENERAL]:
        raise InputError(
            f"--data.roi is {written}, but {place} defines no region inside {GENERAL}. "
            "Leave the option out, or use raw NSD, MindEye2 or Algonauts 2023 with their "
            "ROI files."
        )
    known = dict.fromkeys(name.split(":")[-1] for name in regions)
    raise InputError(
        f"--data.roi is {written}, but {place} has no such region. Choose from "
        f"{listed(known, 60)}; or add the files that define it."
    )
