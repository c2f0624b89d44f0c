"""Progress bars for slow preparation."""

from collections.abc import Iterable
from typing import TypeVar

import rich
import rich.progress
from rich.markup import escape

T = TypeVar("T")


def track(items: Iterable[T], total: int, description: str) -> Iterable[T]:
    """`items`, with a bar while they are consumed if the output is a terminal."""
    return rich.progress.track(
        items,
        escape(description),
        total,
        transient=True,
        disable=not rich.get_console().is_terminal,
    )
