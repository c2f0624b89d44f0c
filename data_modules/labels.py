"""What is in each image: COCO's 80 labels for NSD, and `labels.csv` for other data."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from data_modules.cache import cached
from data_modules.digests import file_digest
from data_modules.errors import InputError, fault, listed, reading
from data_modules.images import ImageFolder
from data_modules.readers.base import Layout
from data_modules.readers.nsd.design import find_file
from data_modules.readers.nsd.paths import ADDRESS, COCO_ADDRESS, TABLE
from data_modules.readers.tables import NO_VALUE, read_table

_COCO_SPLITS = ("train2017", "val2017")
_GET_TABLE = f"Download {ADDRESS}/{TABLE}"
_GET_COCO = f"Unpack {COCO_ADDRESS}"


class NoLabels(InputError):
    """The data has no label files, which only the label task needs."""


class LabelTable(NamedTuple):
    """The labels' names, and which of them each image has, (images, labels)."""

    names: list[str]
    present: np.ndarray


def read_labels(
    layout: Layout, images: Sequence[str], annotations: Path | None
) -> LabelTable:
    """The labels of `images`. `annotations` names label files that are kept elsewhere."""
    if annotations and not annotations.exists():
        raise InputError(f"--data.annotations {annotations} is missing. Correct the path.")
    if layout.dataset == "nsd":
        return _coco(layout.root, images, annotations)
    path = annotations or layout.root
    return _from_table(path / "labels.csv" if path.is_dir() else path, layout, images)


def _from_table(path: Path, layout: Layout, images: Sequence[str]) -> LabelTable:
    if not path.exists():
        raise NoLabels(
            f"{path} is missing. Expected a table with the columns image and labels, the "
            "labels joined by |. Add it, or name it with --data.annotations."
        )
    lines, columns = read_table(path, "image", ("label",), may_be_empty=("label",))
    if "label" not in columns or not isinstance(layout.images, ImageFolder):
        raise InputError(f"{path} has no column named 'labels'. Add one, joined by |.")
    cells = [" ".join(normalize("NFKC", c).casefold().split()) for c in columns["label"]]
    _check_cells(path, lines, cells)
    own: dict[str | None, set[str]] = {}
    for image, cell in zip(columns["image"], cells, strict=True):
        labels = set(map(str.strip, cell.split("|")))
        own.setdefault(layout.images.find(image), set()).update(labels - {""})
    if absent := [name for name in images if name not in own]:
        fault(
            f"{path} has no row for {listed(absent)}. Add one for each image, with an "
            "empty cell if it has no label."
        )
    names = sorted(set().union(*own.values()))
    if not names:
        raise InputError(f"{path} names no label. Fill in the column 'labels'.")
    column = {name: i for i, name in enumerate(names)}
    present = np.zeros((len(images), len(names)), bool)
    for row, image in enumerate(images):
        present[row, [column[name] for name in own.get(image, ())]] = True
    return LabelTable(names, present)


def _check_cells(path: Path, lines: Sequence[int], cells: Sequence[str]) -> None:
    """Refuse cells that would silently become a label which nobody meant."""
    first = dict(reversed(list(zip(cells, lines, strict=True))))
    for cell in NO_VALUE:
        if cell in first:
            fault(
                f"{path}, line {first[cell]}: '{cell}' would count as a label. Leave the "
                "cell empty if the image has none."
            )
    # A name may hold a comma, but then its parts do not come again in other names. Once
    # the file joins labels by |, one part that does is too little to doubt it.
    names = {cell: set(re.split(r" ?\| ?", cell)) for cell in first}
    parts = {
        name: set(re.split(" ?[,;] ?", name)) for own in names.values() for name in own
    }
    counts = Counter(part for own in parts.values() for part in own)
    enough = all if any("|" in cell for cell in first) else any
    joined = {
        n for n, own in parts.items() if len(own) > 1 and enough(counts[p] > 1 for p in own)
    }
    if found := sorted((first[cell], cell) for cell in first if names[cell] & joined):
        (line, cell), *others = found
        fault(
            f"{path}, line {line}: '{cell}' looks like several labels. Join them by |, or "
            "remove the comma or semicolon if it is one."
            + f" See also line {listed(line for line, _ in others)}."
            * bool(others)
        )


def _find(name: str, folders: Sequence[Path], remedy: str) -> Path:
    for folder in folders:
        if (folder / name).is_file():
            return folder / name
    raise NoLabels(
        f"The labels need {name}, which is not in {listed(dict.fromkeys(folders))}. "
        f"{remedy} into one of those, or name its folder with --data.annotations."
    )


def _coco(root: Path, images: Sequence[str], annotations: Path | None) -> LabelTable:
    given = [annotations, annotations / "annotations"] if annotations else []
    table = find_file(TABLE, root, annotations) or _find(
        Path(TABLE).name, [*given, (root / TABLE).parent, root], _GET_TABLE
    )
    usual = [root / "annotations", root / "nsddata_stimuli/stimuli/nsd/annotations", root]
    files = {
        s: _find(f"instances_{s}.json", given + usual, _GET_COCO) for s in _COCO_SPLITS
    }
    key = {"coco": [file_digest(path) for path in (table, *files.values())]}
    with np.load(
        cached("labels", key, partial(_build_coco, table, files)) / "all.npz"
    ) as npz:
        row = {nsd_id: i for i, nsd_id in enumerate(npz["nsd_ids"].tolist())}
        if absent := [name for name in images if int(name) not in row]:
            raise InputError(
                f"{table} lacks the NSD ids {listed(absent)}. {_GET_TABLE} again."
            )
        rows = [row[int(name)] for name in images]
        return LabelTable(npz["names"].tolist(), npz["present"][rows])


def _build_coco(table: Path, files: dict[str, Path], folder: Path) -> None:
    """Every NSD image's labels. They describe COCO's whole picture, not NSD's crop."""
    _, columns = read_table(table, "nsdid", ("cocoid", "cocosplit"))
    with reading(table, "NSD's table, with cocoId and cocoSplit", f"{_GET_TABLE} again."):
        nsd_ids, coco_ids = (list(map(int, columns[name])) for name in ("nsdid", "cocoid"))
        splits = [_COCO_SPLITS[_COCO_SPLITS.index(cell)] for cell in columns["cocosplit"]]
    found: dict[tuple[str, int], set[int]] = {}
    categories: dict[int, str] = {}
    for split, path in files.items():
        with reading(path, "COCO's instance annotations", f"{_GET_COCO} again."):
            # The outlines are most of the file, and are let go of as they are parsed.
            content = json.loads(path.read_bytes(), object_hook=_without_outline)
            categories |= {each["id"]: each["name"] for each in content["categories"]}
            found |= {(split, each["id"]): set() for each in content["images"]}
            for each in content["annotations"]:
                found[split, each["image_id"]].add(each["category_id"])
    keys = list(zip(splits, coco_ids, strict=True))
    if absent := [key for key in keys if key not in found]:
        raise InputError(
            f"{files[absent[0][0]]} lacks the COCO image {absent[0][1]}, which {table} "
            f"names. {_GET_COCO} again."
        )
    order = sorted(categories)
    present = np.array([[number in found[key] for number in order] for key in keys])
    names = [categories[number] for number in order]
    np.savez(folder / "all.npz", nsd_ids=nsd_ids, names=names, present=present)


def _without_outline(entry: dict[str, object]) -> dict[str, object]:
    entry.pop("segmentation", None)
    return entry
