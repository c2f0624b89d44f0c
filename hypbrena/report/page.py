"""A report as it is put together: one HTML file that works offline, and its PDFs."""

import base64
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from data_modules.files import atomic, write_text
from hypbrena.report.faults import surviving

MAKER = "hypbrena report"
"""What the page and the PDFs give as their maker, by which they are known again."""


@cache
def _template() -> jinja2.Template:
    loader = jinja2.PackageLoader("hypbrena.report", "")
    pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    pages.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return pages.get_template("page.html")


def is_ours(path: Path) -> bool:
    """Whether a report wrote this page, or this PDF under this name, and may replace it."""
    marks = f'name="generator" content="{MAKER}"', f"/Creator ({MAKER}: {path.stem})"
    content = path.read_bytes() if path.is_file() else b""
    return any(mark.encode() in content for mark in marks)


class Page:
    """Blocks, in the order in which they are added. All text is escaped.

    Attributes:
        shows_stimuli: Whether a figure has stimuli in it, which the page then says.
    """

    def __init__(self, title: str, simulated: bool) -> None:
        self.title, self.shows_stimuli = title, False
        self._simulated = [simulated]
        self._prefix = ""
        self._blocks: list[dict[str, Any]] = []

    def section(self, title: str, name: str, simulated: bool) -> None:
        """Start a part with data of its own. Its PDFs' names have its number and `name`."""
        self._prefix = f"{len(self._simulated)}-{name}-"
        self._simulated.append(simulated)
        self._blocks.append({"kind": "heading", "text": title})

    def add(self, kind: str, text: str) -> None:
        """A `heading`, a `paragraph`, a `notice`, or a `note` in small print."""
        within = kind == "heading" and self._prefix
        self._blocks.append({"kind": "subheading" if within else kind, "text": text})

    def table(
        self,
        title: str,
        headings: Sequence[str],
        rows: Iterable[Sequence[object]],
        folded: bool = False,
        notes: Sequence[str] = (),
    ) -> None:
        """A table with a heading for each column."""
        block = {"text": title, "headings": headings, "rows": list(rows), "folded": folded}
        self._blocks.append({"kind": "table", "notes": notes} | block)

    def listing(self, title: str, content: str) -> None:
        """A file's text, folded away."""
        self._blocks.append({"kind": "listing", "text": title, "content": content})

    def figure(self, name: str, caption: str, draw: Callable[..., Any], *data: Any) -> None:
        """The figure `draw(*data)`, to be `<name>.pdf`. If it fails, a notice says so."""
        from hypbrena.report.figures.style import render

        name = self._prefix + name
        with surviving(f"The figure {name} could not be drawn") as notes:
            svg, pdf = render(lambda: draw(*data), self._simulated[-1], f"{MAKER}: {name}")
            block = {"text": caption, "name": name, "svg": svg, "pdf": pdf}
            self._blocks.append({"kind": "figure"} | block)
        for note in notes:
            self.add("notice", note)

    def write(self, path: Path) -> None:
        """Write the page, and its figures to `<stem>-figures/` in place of earlier ones."""
        folder = path.with_name(f"{path.stem}-figures")
        for earlier in filter(is_ours, folder.glob("*.pdf")):
            earlier.unlink()
        for block in self._blocks:
            # A file that is left by now is the user's, such as a figure that they edited.
            if "pdf" in block and not (target := folder / f"{block['name']}.pdf").exists():
                with atomic(target) as draft:
                    draft.write_bytes(block["pdf"])
        page = _template().render(
            title=self.title,
            maker=MAKER,
            simulated=any(self._simulated),
            shows_stimuli=self.shows_stimuli,
            blocks=self._blocks,
        )
        write_text(path, page)
