"""CSV files in which users' text stays text."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

from data_modules.files import atomic


def write_csv(
    path: Path, header: Sequence[str], rows: Iterable[Sequence[object]], simulated: bool
) -> None:
    """Write a table in which no text is a formula to a spreadsheet."""
    marks = ["simulated"] * simulated
    with (
        atomic(path) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*header, *["data"] * simulated])
        writer.writerows([*map(as_text, row), *marks] for row in rows)


def as_text(cell: object) -> object:
    """A cell that a spreadsheet will not take for a formula."""
    risky = isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r"))
    return f"'{cell}" if risky else cell
