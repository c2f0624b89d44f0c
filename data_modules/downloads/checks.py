"""Telling whether a file is the one that a server holds."""

import gzip
import hashlib
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import h5py
from scipy.io import loadmat

from data_modules.errors import InputError, reading
from data_modules.files import file_crc
from data_modules.pickles import load_dict

log = logging.getLogger(__name__)

CHUNK = 2**20


class Checksum(NamedTuple):
    """A server's digest of a file.

    Attributes:
        algorithm: Its name in `hashlib`.
        value: The digest, in hexadecimal.
        part: If not 0, the digest is of the digests of parts this long, as S3 makes it.
    """

    algorithm: str
    value: str
    part: int = 0


def _digest(path: Path, checksum: Checksum) -> str:
    digest = hashlib.new(checksum.algorithm, usedforsecurity=False)
    empty = digest.copy()
    if not checksum.part:
        with path.open("rb") as file:
            return hashlib.file_digest(file, empty.copy).hexdigest()
    for start in range(0, path.stat().st_size, checksum.part):
        part = empty.copy()
        for chunk in _chunks(path, start, checksum.part):
            part.update(chunk)
        digest.update(part.digest())
    return digest.hexdigest()


def _chunks(path: Path, start: int, count: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        file.seek(start)
        while chunk := file.read(min(CHUNK, count)):
            count -= len(chunk)
            yield chunk


def has_crc(path: Path, size: int, crc: int) -> bool:
    """Whether `path` is the file for which a zip file lists this size and CRC-32."""
    return path.is_file() and path.stat().st_size == size and file_crc(path) == crc


def _open_as(path: Path, suffix: str) -> None:
    """Raise if the format's own checks fail. A zip file's are made as it is unpacked."""
    if suffix == ".gz":
        with gzip.open(path) as stream:
            while stream.read(CHUNK):
                pass
    elif suffix == ".hdf5":
        h5py.File(path).close()
    elif suffix == ".mat":
        loadmat(path, appendmat=False)
    elif suffix == ".npy":
        load_dict(path, ())
    elif suffix in (".csv", ".ctab") and path.read_text("utf-8").lstrip().startswith("<"):
        raise ValueError("it is a web page")


def mismatch(path: Path, own: Path, size: int, checksum: Checksum | None) -> str | None:
    """What is wrong with the file, if anything, as the end of a sentence about it.

    `own` is the name that it has on the server.
    """
    if not path.is_file():
        return "is not a file"
    if (found := path.stat().st_size) != size:
        return f"has {found:,} bytes, where the server lists {size:,}"
    if checksum:
        if (digest := _digest(path, checksum)) == checksum.value:
            return None
        name = checksum.algorithm.upper()
        return f"has the {name} {digest}, where the server lists {checksum.value}"
    try:
        with reading(path, f"a {own.suffix} file", ""):
            _open_as(path, own.suffix)
    except InputError as error:
        return str(error).removeprefix(f"{path} ").rstrip(". ")
    if own.suffix in (".hdf5", ".mat", ".npy"):
        log.warning(
            f"The server has no checksum for {own.name}. It has the right size, and opens."
        )
    return None
