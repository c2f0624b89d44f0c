"""Tables as people save them."""

import csv
import io
import re
from collections.abc import Collection, Sequence
from itertools import islice, pairwise
from pathlib import Path

from data_modules.errors import InputError, check_bytes, fault, listed, reading

SEPARATORS = ",;\t|"
TITLE_ROWS = 30
MOST_ROWS = 2_000_000
MOST_BYTES = 200_000_000

NO_VALUE = ("na", "n/a", "#n/a", "nan", "null")
"""What programs write in an empty cell."""

_CONTROL = re.compile(r"[\0-\x08\n-\x1f]")


def read_table(
    path: Path,
    key: str,
    optional: Sequence[str] = (),
    may_be_empty: Sequence[str] = (),
    instead: Sequence[str] = (),
) -> tuple[list[int], dict[str, list[str]]]:
    """Read the column `key` and those of `optional` that the table has.

    The header is the row that names `key`, or one of `optional` that will do `instead`,
    and the most of `optional`: with any of the usual separators, in any letter case,
    singular or plural. Rows above it, empty rows and spaces around cells are ignored.

    Returns:
        Each row's line number, and the columns by name. No cell is empty, except in the
        columns `may_be_empty`.
    """
    lines: list[int] = []
    with reading(path, "a table in UTF-8", "Save it as CSV UTF-8."):
        text = _text(path)
        separator, header_line, header = _find_header(path, text, (key, *instead), optional)
        places = _places(path, header, (key, *optional))
        columns: dict[str, list[str]] = {name: [] for name in places}
        below = islice(io.StringIO(text), header_line, None)
        reader = csv.reader(below, delimiter=separator, skipinitialspace=True)
        line, overlong = header_line + 1, []
        for row in reader:
            if any(map(str.strip, row[len(header) :])):
                overlong.append(line)
            if any(map(str.strip, row)):
                lines.append(line)
                for name, i in places.items():
                    columns[name].append(row[i].strip() if i < len(row) else "")
            line = header_line + reader.line_num + 1
    if not lines:
        raise InputError(f"{path} has a header and no rows. Add a row for each trial.")
    if overlong:
        raise InputError(
            f"{path}, {_where(overlong)}: more cells than the header's {len(header)}. Put "
            f"a cell that contains {separator!r} in double quotes."
            + " In R, write the table with row.names=FALSE."
            * (overlong == lines)
        )
    for name, cells in columns.items():
        if _CONTROL.search("".join(cells)):
            at = next(i for i, cell in enumerate(cells) if _CONTROL.search(cell))
            raise InputError(
                f"{path}, line {lines[at]}: the column '{name}' has {cells[at][:60]!r}, "
                "with a line break or a control character. Close its double quote, or "
                "remove that character."
            )
        if "" in cells and name not in may_be_empty:
            empty = [line for line, cell in zip(lines, cells, strict=True) if not cell]
            report_empty(path, name, empty)
    return lines, columns


def report_empty(path: Path, column: str, lines: Sequence[int]) -> None:
    """The `fault` of a column that has no cell in these lines."""
    fault(
        f"{path}, {_where(lines)}: the column '{column}' is empty. Fill it in on every "
        "row, or remove the row if it is not a trial."
    )


def _where(lines: Sequence[int]) -> str:
    return f"line{'s' * (len(lines) > 1)} {listed(lines)}"


def _text(path: Path) -> str:
    check_bytes(path, MOST_BYTES, "Remove the columns that are not needed.")
    text = path.read_text(encoding="utf-8-sig")
    if (count := text.count("\n")) > MOST_ROWS:
        raise InputError(
            f"{path} has {count:,} rows; the limit is {MOST_ROWS:,}. Expected a row for "
            "each trial or image, not for each sample."
        )
    return text


def _find_header(
    path: Path, text: str, keys: Sequence[str], optional: Sequence[str]
) -> tuple[str, int, list[str]]:
    """The separator, the header's line number and its titles, spelled as `stim_file`."""
    lines = list(islice(io.StringIO(text), TITLE_ROWS))
    candidates = []
    for number, line in enumerate(lines, 1):
        for separator in SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            titles = [cell.strip().casefold().replace(" ", "_") for cell in cells]
            if any(_named(titles, key) for key in keys):
                candidates.append((separator, number, titles))
    if not candidates:
        raise InputError(
            f"{path} has no column named '{keys[0]}'. It starts with "
            f"{listed(repr(line.strip()[:60]) for line in lines[:2])}. Give a column "
            "that name, in a header row with commas, semicolons or tabs, in UTF-8."
        )
    return max(
        candidates,
        key=lambda each: (
            sum(bool(_named(each[2], name)) for name in optional),
            # A title such as "Session,1" is less like a header.
            not any(a in keys and b.isdecimal() for a, b in pairwise(each[2])),
            keys[0] in each[2] or not _named(each[2], keys[0]),
        ),
    )


def _named(titles: Sequence[str], name: str) -> list[int]:
    return [i for i, title in enumerate(titles) if title in (name, f"{name}s")]


def _places(path: Path, header: Sequence[str], names: Collection[str]) -> dict[str, int]:
    """The index of each of the columns `names` that is there."""
    places = {name: _named(header, name) for name in names}
    for name, found in places.items():
        if len(found) > 1:
            raise InputError(f"{path} has the column '{name}' twice. Remove one.")
    return {name: found[0] for name, found in places.items() if found}
