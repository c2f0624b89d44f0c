"""Writing files so that they are either whole or absent."""

import errno
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from isal import isal_zlib

from data_modules.errors import InputError


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def with_folder(path: Path) -> Path:
    """`path`, once the folder that is to hold it exists."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A draft file or folder to write, which becomes `path` if nothing goes wrong.

    One process at a time may write a given path. A draft that a killed process left
    behind is cleared by the next.
    """
    draft = with_folder(path.with_name(f".partial.{path.name}"))
    _remove(draft)
    try:
        yield draft
        for written in draft.rglob("*") if draft.is_dir() else [draft]:
            if written.is_file():
                with written.open("rb+") as file:
                    os.fsync(file.fileno())
        draft.replace(path)
    except (OSError, RuntimeError) as error:
        # torch.save raises another error over the system's.
        if not (full := _full_disk(error) or _full_disk(error.__context__)):
            raise
        raise InputError(
            f"{path} could not be written ({full}). What was written before is whole. "
            "Free some space or quota there, then repeat the command."
        ) from error
    finally:
        _remove(draft)


def _full_disk(error: BaseException | None) -> str | None:
    if not isinstance(error, OSError):
        return None
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return error.strerror
    # NumPy gives no number, only "8 requested and 0 written".
    return "the disk is full" if error.errno is None and "writ" in str(error) else None


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, content: object) -> None:
    """Write indented JSON atomically."""
    write_text(path, json.dumps(content, indent=1, allow_nan=False) + "\n")


def write_rows(path: Path, count: int, chunks: Iterable[np.ndarray]) -> None:
    """Write a `.npy` file of `count` rows, holding one chunk of them at a time.

    The writes are plain ones: through a memory map, a full disk would kill the process.
    """
    with path.open("wb") as file:
        for chunk in map(np.ascontiguousarray, chunks):
            if not file.tell():
                header = np.lib.format.header_data_from_array_1_0(chunk)
                header["shape"] = (count, *chunk.shape[1:])
                np.lib.format.write_array_header_1_0(file, header)
            file.write(chunk.data)


def file_crc(path: Path) -> int:
    """The CRC-32 by which a written file is later known to be whole."""
    crc = 0
    with path.open("rb") as file:
        while block := file.read(2**18):
            crc = isal_zlib.crc32(block, crc)
    return crc
