"""Which of the files that runs and reports have written hold stimuli."""

import re
from collections.abc import Iterable
from pathlib import Path

from hypbrena.report.evidence import STIMULI
from hypbrena.report.page import MAKER, is_ours
from hypbrena.runs.folder import Run

_NOTICE = b'<p class="notice">This report contains stimulus images'
_PICTURES = re.compile(rf"/Creator \({MAKER}: [\w-]*?(retrievals|sub-features)\)".encode())


def files_with_stimuli(folders: Iterable[Path]) -> list[Path]:
    """Those anywhere in the folders: thumbnails, pages, PDFs and pictures."""
    return sorted({path for f in folders for path in f.rglob("*") if _has_stimuli(path)})


def _has_stimuli(path: Path) -> bool:
    if not path.is_file():
        return False
    if path.suffix.casefold() in (".html", ".htm"):
        return is_ours(path) and _NOTICE in path.read_bytes()
    if path.suffix == ".pdf" and (found := _PICTURES.search(path.read_bytes())):
        # Sub-features are also drawn without stimuli, and the page then says nothing.
        page = path.parent.with_name(f"{path.parent.name.removesuffix('-figures')}.html")
        return found[1] == b"retrievals" or not page.exists() or _has_stimuli(page)
    if path.match("retrieved/*.png") and (run := Run(path.parents[1])).results.exists():
        # The matches of a run on labels are words.
        return run.retrieves()
    return path.name == STIMULI or "/media/images/" in path.as_posix()
