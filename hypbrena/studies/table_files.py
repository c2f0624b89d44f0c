"""Tables as Markdown, LaTeX and CSV. Whatever a name holds, it stays text."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from anyascii import anyascii
from pylatexenc.latexencode import unicode_to_latex

from data_modules.files import write_text
from hypbrena.spreadsheets import write_csv
from hypbrena.studies.comparison import Comparison
from hypbrena.studies.folder import Study
from hypbrena.studies.tables import Table, tables

_COLUMNS = (
    "table split row source subject metric mean sd low high seeds "
    "against difference difference_low difference_high p_holm"
)

_PLAIN_LATEX = re.compile(
    "[ -~ßæÆœŒøØłŁ±×°–—…←→≤≥αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ]"
    "|[A-Za-z][\u0300-\u0304\u0306-\u0308\u030a-\u030c\u0327]"
)
"""What pdflatex can set with no package and its default fonts, accents decomposed."""


def _markdown(text: str) -> str:
    # Brackets alone are harmless, and intervals read better without backslashes.
    return re.sub(
        r"[\\`*_<>|&~$#!]|(?<=\])[(:]|:(?=//)", r"\\\g<0>", " ".join(text.split())
    )


def markdown(table: Table) -> str:
    """With its columns lined up, so that it also reads as it is."""
    cells = [[*map(_markdown, row)] for row in (table.headings, *table.rows)]
    first, *widths = (max(3, *map(len, column)) for column in zip(*cells, strict=True))
    cells.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in widths)])
    lines = [
        f"| {' | '.join([name.ljust(first), *map(str.rjust, rest, widths)])} |"
        for name, *rest in cells
    ]
    notes = [*map(_markdown, table.notes)]
    return "\n\n".join([f"## {_markdown(table.title)}", "\n".join(lines), *notes]) + "\n"


def _typesettable(character: str) -> str:
    """The character if plain LaTeX has it, or else its Latin spelling or its number."""
    if _PLAIN_LATEX.fullmatch(unicodedata.normalize("NFD", character)):
        return character
    spelled = anyascii(character) if character.isprintable() else ""
    return spelled or f"<U+{ord(character):04X}>"


def _latex(text: str) -> str:
    letters = unicodedata.normalize("NFC", " ".join(text.split()))
    spelled = "".join(map(_typesettable, letters))
    escaped = unicode_to_latex(
        spelled, unknown_char_policy=anyascii, unknown_char_warning=False
    )
    # Dashes and quotes would join into ligatures, and a bar would print as a dash.
    return re.sub(r"([-`'!?])(?=[-`'])", r"\1{}", escaped).replace("|", r"\ensuremath{|}")


def _stacked(cell: str) -> str:
    """An interval and a p go under their value, or the table would be too wide to read."""
    lines = [*map(_latex, re.split(r" (?=\[|top-\d)|, (?=p [<=])", cell))]
    stack = r"\\".join(f"{{{line}}}" for line in lines)
    return (
        rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{stack}\end{{tabular}}"
        if lines[1:]
        else lines[0]
    )


def latex(table: Table) -> str:
    """A float for `booktabs` and `graphicx`, which shrinks it to the text's width."""
    # In braces, a name that starts with [ or * is no argument of the line before.
    head, *rows = (
        " & ".join([f"{{{_latex(name)}}}", *map(_stacked, rest)]) + r" \\"
        for name, *rest in (table.headings, *table.rows)
    )
    lines = [
        r"\begin{table}[htbp]",
        r"\centering",
        rf"\caption{{{_latex(' '.join([table.title + '.', *table.notes]))}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * (len(table.headings) - 1)}}}",
        *(r"\toprule", head, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _records(c: Comparison) -> Iterator[list[object]]:
    for line in c.lines:
        for metric, scores in line.scores.items():
            for subject, score in scores.items():
                tested = line.differences.get(metric) if subject == "mean" else None
                test = [line.reference, *tested] if tested else [None] * 5
                names = [c.title, c.side, line.label, line.kind, subject, metric]
                yield [
                    float(f"{x:.6g}") if isinstance(x, float) else x
                    for x in (*names, *score, *test)
                ]


def write_tables(study: Study, comparisons: Sequence[Comparison]) -> None:
    """Write `tables.md`, `tables.tex` and `tables.csv` into the study's folder."""
    found = [table for comparison in comparisons for table in tables(comparison)]
    about = [f"{_markdown(study.description)}\n"] if study.description else []
    pieces = [f"# {_markdown(study.title)}\n", *about, *map(markdown, found)]
    write_text(study.path / "tables.md", "\n".join(pieces))
    needs = "% \\input this after \\usepackage{booktabs,graphicx}.\n"
    # LaTeX can hold back only so many floats.
    floats = [latex(t) + "\\clearpage\n" * (i % 12 == 11) for i, t in enumerate(found)]
    write_text(study.path / "tables.tex", "\n".join([needs, *floats]))
    records = [record for comparison in comparisons for record in _records(comparison)]
    simulated = any(comparison.simulated for comparison in comparisons)
    write_csv(study.path / "tables.csv", _COLUMNS.split(), records, simulated)
