"""A report's faults cost at most the report."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from data_modules.errors import first_line

log = logging.getLogger(__name__)


@contextmanager
def surviving(what: str) -> Iterator[list[str]]:
    """Turn any error into a note that starts with `what`. The list then holds it too."""
    notes: list[str] = []
    try:
        yield notes
    except Exception as error:
        notes.append(f"{what} ({type(error).__name__}: {first_line(error)[:200]}).")
        log.warning(notes[0])
