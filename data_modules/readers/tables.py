"""Tables as people save them."""

import csv
import io
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from data_modules.errors import InputError, listed, reading

SEPARATORS = ",;\t|"
TITLE_ROWS = 30


def read_table(
    path: Path, key: str, optional: Sequence[str] = (), may_be_empty: Sequence[str] = ()
) -> tuple[list[int], dict[str, list[str]]]:
    """Read the column `key` and those of `optional` that the table has.

    The header is the first row that names `key`, with any of the usual separators, in
    any letter case. Rows above it, empty rows and spaces around cells are ignored.

    Returns:
        Each row's line number, and the columns by name. No cell is empty, except in the
        columns `may_be_empty`.
    """
    with reading(path, "a table in UTF-8", "Save it as CSV UTF-8."):
        text = path.read_text(encoding="utf-8-sig")
        separator, header_line, header = _find_header(path, text, key)
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        rows = {}
        for row in reader:
            cells = [cell.strip() for cell in row]
            if reader.line_num > header_line and any(cells):
                rows[reader.line_num] = cells
    if not rows:
        raise InputError(f"{path} has a header and no rows. Add a row for each trial.")
    for line, cells in rows.items():
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line}: more cells than the header's {len(header)}. Put "
                f"a cell that contains {separator!r} in double quotes."
            )
    columns = {}
    for name in (key, *optional):
        places = [i for i, title in enumerate(header) if title in (name, f"{name}s")]
        if len(places) > 1:
            raise InputError(f"{path} has the column '{name}' twice. Remove one.")
        for i in places:
            columns[name] = [row[i] if i < len(row) else "" for row in rows.values()]
            if "" in columns[name] and name not in may_be_empty:
                raise InputError(
                    f"{path}, line {list(rows)[columns[name].index('')]}: the column "
                    f"'{name}' is empty. Fill it in on every row, or remove the row if "
                    "it is not a trial."
                )
    return list(rows), columns


def _find_header(path: Path, text: str, key: str) -> tuple[str, int, list[str]]:
    """The separator, the header's line number and its titles in lower case."""
    lines = list(islice(io.StringIO(text), TITLE_ROWS))
    for number, line in enumerate(lines, 1):
        for separator in SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            titles = [cell.strip().casefold() for cell in cells]
            if key in titles:
                return separator, number, titles
    raise InputError(
        f"{path} has no column named '{key}'. It starts with "
        f"{listed(repr(line.strip()[:60]) for line in lines[:2])}. Add a header row that "
        "names the columns, separated by commas, semicolons or tabs."
    )
