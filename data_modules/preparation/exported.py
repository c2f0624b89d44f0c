"""A subject's preparation as two files, `sub-01.json` and `sub-01.npz`, with no pickle."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from data_modules.digests import file_digest
from data_modules.errors import InputError, reading
from data_modules.files import atomic, write_json
from data_modules.preparation.cleaning import Cleaning
from data_modules.preparation.cutting import Cut
from data_modules.preparation.eeg import Whitening
from data_modules.preparation.fmri import Statistics
from data_modules.preparation.store import Recipe
from data_modules.readers.base import Axes
from data_modules.readers.intake import Intake
from data_modules.readers.nifti import Grid

FORMAT = 1

_RESTORE = "Restore the run's own files."


@dataclass(frozen=True)
class Known:
    """What a run knows of a subject's trials.

    Attributes:
        splits: Each image's split; None if the split was not by image.
        names: The image that each of the data's names stands for.
        trials: A digest of the subject's images, in the order of the trials.
        sides: Those trials' splits.
        folder: The name of the images' folder, which a table may write in front.
    """

    splits: dict[str, str] | None = None
    names: dict[str, str] = field(default_factory=dict)
    trials: str = ""
    sides: list[str] = field(default_factory=list)
    folder: str = "images"


@dataclass(frozen=True)
class Exported:
    """All that stands between a subject's files and a model.

    Attributes:
        subject: The subject's name.
        shape: The shape of one response as the reader gives it.
        intake: How files become such responses.
        recipe: How those become a model's.
        scaling: The recipe's z-scoring or whitening, from training trials.
        known: The run's images and split.
    """

    subject: str
    shape: tuple[int, ...]
    intake: Intake
    recipe: Recipe
    scaling: Statistics | Whitening | None
    known: Known

    def save(self, folder: Path) -> None:
        """Write the arrays, and then the JSON that vouches for them."""
        intake, path = self.intake, folder / f"{self.subject}.npz"
        arrays: dict[str, Any] = (
            {} if intake.columns is None else {"columns": intake.columns}
        )
        for part in filter(None, (self.scaling, intake.grid)):
            arrays |= part._asdict()
        if intake.whitening:
            arrays |= {f"reader_{k}": v for k, v in intake.whitening._asdict().items()}
        with atomic(path) as draft:
            np.savez_compressed(draft, **arrays)
        about = {
            "format": FORMAT,
            "arrays": file_digest(path),
            "shape": self.shape,
            "recipe": asdict(self.recipe),
            "divisor": intake.divisor,
            "cut": intake.cut and asdict(intake.cut),
            "axes": intake.axes,
            "codes": intake.codes,
            "recorded": intake.recorded,
            "known": asdict(self.known),
        }
        write_json(folder / f"{self.subject}.json", about)

    @classmethod
    def read(cls, folder: Path, subject: str, shape: tuple[int, ...] | None) -> Self:
        """What `save` wrote or, given the model's `shape`, z-scoring statistics alone."""
        path, described = folder / f"{subject}.npz", folder / f"{subject}.json"
        with reading(path, "a subject's statistics", _RESTORE), np.load(path) as file:
            arrays = dict(file)

        def part(kind: Any, prefix: str = "") -> Any:
            keys = [prefix + name for name in kind._fields]
            return kind(*(arrays[key] for key in keys)) if keys[-1] in arrays else None

        scaling = part(Statistics) or part(Whitening)
        if shape and not described.exists() and arrays.keys() == {*Statistics._fields}:
            own = shape if len(shape) > 1 else scaling.mean.shape[1:]
            return cls(subject, own, Intake(), Recipe(shape), scaling, Known())
        with reading(described, "a subject's preparation", _RESTORE):
            about = json.loads(described.read_bytes())
            if about["format"] != FORMAT:
                raise InputError(
                    f"{described} has format {about['format']}, but this version reads "
                    f"format {FORMAT}. Use the version that wrote it, or a later one."
                )
            if about["arrays"] != file_digest(path):
                raise InputError(
                    f"{path} was not written with {described.name}. {_RESTORE}"
                )
            if cut := about["cut"]:
                cut = Cut(**cut | {"cleaning": Cleaning(**cut["cleaning"])})
            intake = Intake(
                part(Grid),
                arrays.get("columns"),
                about["divisor"],
                cut,
                about["axes"] and Axes(*about["axes"]),
                about["codes"],
                part(Whitening, "reader_"),
                about.get("recorded", []),
            )
            recipe = Recipe(**about["recipe"] | {"shape": tuple(about["recipe"]["shape"])})
            known = Known(**about["known"])
            return cls(subject, tuple(about["shape"]), intake, recipe, scaling, known)
