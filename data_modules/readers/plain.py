"""The plain layout: a user's own arrays, trial tables and image files."""

from pathlib import Path

import numpy as np

from data_modules.errors import InputError, listed, reading
from data_modules.images import ImageFolder
from data_modules.readers.base import Layout, Trials
from data_modules.readers.tables import read_table

_SPLITS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}


class Plain(Layout):
    """`images/`, and `responses.npy` and `trials.csv` in each `sub-*/`."""

    name = "plain"
    signs = "images/, sub-01/responses.npy and sub-01/trials.csv"
    images: ImageFolder

    def __init__(self, root: Path, images: Path | None = None) -> None:
        super().__init__(root)
        self.images = ImageFolder(images or root / "images")

    @classmethod
    def recognises(cls, root: Path) -> bool:
        return any(root.glob("sub-*/trials.csv")) or any(root.glob("sub-*/responses.npy"))

    def subjects(self) -> list[str]:
        return sorted(path.name for path in self.root.glob("sub-*") if path.is_dir())

    def trials(self, subject: str) -> Trials:
        path = self.root / subject / "trials.csv"
        lines, columns = read_table(
            path, "image", ("split", "session", "concept", "run"), ("run",)
        )
        files = {name: self.images.find(name) for name in dict.fromkeys(columns["image"])}
        if absent := [name for name, file in files.items() if file is None]:
            raise InputError(
                f"{path}, line {lines[columns['image'].index(absent[0])]}: no such image "
                f"in {self.images.folder}: {listed(absent)}. Give each file's name with "
                "its extension, or name the images' folder with --data.images."
            )
        splits = None
        if "split" in columns:
            splits = [_SPLITS.get(cell.casefold(), "") for cell in columns["split"]]
            if "" in splits:
                row = splits.index("")
                raise InputError(
                    f"{path}, line {lines[row]}: the split is "
                    f"'{columns['split'][row]}'. Write train, val or test."
                )
        sessions = list(map(_session, columns.get("session", ["1"] * len(lines))))
        images = [str(files[name]) for name in columns["image"]]
        concepts = [cell.casefold() for cell in columns.get("concept", [])] or None
        runs = [
            f"{s}/{_session(r)}"
            for s, r in zip(sessions, columns.get("run", []), strict=False)
            if r
        ]
        return Trials(
            path,
            images,
            splits,
            sessions,
            concepts,
            runs if len(runs) == len(lines) else None,
        )

    def sources(self, subject: str) -> list[Path]:
        return [self.root / subject / "responses.npy"]

    def responses(self, subject: str) -> list[np.ndarray]:
        (path,) = self.sources(subject)
        expected = "an array of numbers, (trials, voxels) or (trials, channels, times)"
        remedy = "Write it with numpy.save."
        with reading(path, expected, remedy):
            array = np.lib.format.open_memmap(path, "r")
        if array.ndim not in (2, 3) or array.dtype.kind not in "iufb" or not array.size:
            raise InputError(
                f"{path} holds {array.dtype} of shape {array.shape}. Expected "
                f"{expected}. {remedy}"
            )
        return [array]


def _session(cell: str) -> str:
    """One name for a session, however it is typed: 1, 01 and 1.0 are the same."""
    try:
        return f"{float(cell.replace(',', '.')):.15g}"
    except ValueError:
        return cell.casefold()
