"""Progress bars for slow preparation."""

from collections.abc import Iterable

import rich
import rich.progress
from rich.markup import escape


def track[T](items: Iterable[T], total: int, description: str) -> Iterable[T]:
    """`items`, with a bar while they are consumed if the output is a terminal."""
    return rich.progress.track(
        items,
        escape(description),
        total,
        transient=True,
        disable=not rich.get_console().is_terminal,
    )
