"""A study's folder: which runs make up which row of which table."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from data_modules.errors import reading
from data_modules.files import write_json
from hypbrena.runs.folder import check_format

FORMAT = 1
"""The version of a study's file, and of its folder."""

INDEX = "study.json"


@dataclass(frozen=True)
class Row:
    """One method or setting, over its subjects and seeds.

    Attributes:
        label: Its name in the tables.
        runs: The folders of its runs, finished or not.
        levels: Its value on each axis of the grid; nothing for a row outside the grid.
        reference: The label of the row that it is tested against.
        subjects: Those whom its mean is over; nothing means all that its runs test.
    """

    label: str
    runs: list[Path]
    levels: dict[str, str | float] = field(default_factory=dict)
    reference: str | None = None
    subjects: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Part:
    """The rows that share a table.

    Attributes:
        title: The table's title.
        rows: Its rows.
        axes: The names of the grid's axes.
        numeric: The axis to plot along, whose levels are numbers.
        published: The name of the published table that belongs beside it.
        detail: The label of the row whose figures a report shows; by default the first.
        replaced: The options in which some row is not what the study's file says.
        notes: What a reader of its tables must know.
    """

    title: str
    rows: list[Row]
    axes: list[str] = field(default_factory=list)
    numeric: str | None = None
    published: str | None = None
    detail: str | None = None
    replaced: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Study:
    """What `study.json` says.

    Attributes:
        path: The folder.
        title: The study's title.
        parts: Its tables.
        description: What it asks.
        tuning: Whether it sees validation scores only.
        notes: What a reader of any of its tables must know.
    """

    path: Path
    title: str
    parts: list[Part]
    description: str = ""
    tuning: bool = False
    notes: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, path: Path) -> "Study":
        """The study in a folder, which may have been moved."""
        with reading(path / INDEX, "a study's index", "Repeat the study's command."):
            stored = json.loads((path / INDEX).read_bytes())
            check_format(path / INDEX, stored.pop("format"), FORMAT)
            parts = [
                Part(
                    **part | {"rows": [_located(Row(**row), path) for row in part["rows"]]}
                )
                for part in stored.pop("parts")
            ]
            return cls(path, parts=parts, **stored)

    def write(self) -> None:
        """Write `study.json`."""
        content = asdict(self)
        del content["path"]
        for row in (row for part in content["parts"] for row in part["rows"]):
            row["runs"] = [run.relative_to(self.path).as_posix() for run in row["runs"]]
        write_json(self.path / INDEX, {"format": FORMAT, **content})


def _located(row: Row, folder: Path) -> Row:
    return replace(row, runs=[folder / run for run in row.runs])


def is_study(path: Path) -> bool:
    """Whether a folder holds a study."""
    return (path / INDEX).is_file()
