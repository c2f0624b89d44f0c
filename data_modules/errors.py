"""Errors that a user can put right."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

AGAIN = "Download it again."
"""The remedy for a published file that is damaged."""


class InputError(Exception):
    """A fault in a file or a setting. Its message is shown with no traceback.

    The message says where, what was found, what was expected and what to do next.
    """


_noted: ContextVar[list[str] | None] = ContextVar("noted", default=None)


def fault(message: str) -> None:
    """Raise an `InputError`, for a fault past which the caller could go on looking.

    Inside `noting`, the message is noted and the call returns.
    """
    if (noted := _noted.get()) is None:
        raise InputError(message)
    noted.append(message)


@contextmanager
def noting(messages: list[str]) -> Iterator[None]:
    """Add each `fault` to `messages`, and also an `InputError`, which ends the block."""
    token = _noted.set(messages)
    try:
        yield
    except (InputError, OSError) as error:
        messages.append(str(error))
    finally:
        _noted.reset(token)


def check_range(name: str, value: float, low: float, high: float = math.inf) -> None:
    """Refuse a setting that is missing, not finite or outside `[low, high]`."""
    if value is None or not (math.isfinite(value) and low <= value <= high):
        span = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise InputError(f"{name} is {value}. Set it to a number {span}.")


def check_bytes(path: Path, most: int, remedy: str) -> None:
    """Refuse a file of more than `most` bytes, before it is read."""
    if (size := path.stat().st_size) > most:
        raise InputError(f"{path} has {size:,} bytes; the limit is {most:,}. {remedy}")


def listed(items: Iterable[object], most: int = 8) -> str:
    """The first few items, joined for a message."""
    names = [str(item) for item in items]
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return (", ".join(names[:most]) or "nothing") + more


def first_line(error: BaseException) -> str:
    """The start of a library's message, to quote in one of ours."""
    return str(error).strip().split("\n")[0]


@contextmanager
def reading(path: Path, expected: str, remedy: str) -> Iterator[None]:
    """Report whatever a library raises on a bad file as an `InputError`."""
    if not path.exists():
        raise InputError(f"{path} is missing. Expected {expected}. {remedy}")
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        found = first_line(error).split(". ")[0] or type(error).__name__
        raise InputError(
            f"{path} cannot be read as {expected} ({found}). {remedy}"
        ) from error
