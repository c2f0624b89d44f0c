"""Unpacking a zip file into one folder, and nowhere else."""

import os
import shutil
import zlib
from pathlib import Path, PureWindowsPath
from zipfile import BadZipFile, ZipFile, ZipInfo

from data_modules.downloads.checks import CHUNK, has_crc
from data_modules.downloads.destination import Destination, in_the_way, place
from data_modules.downloads.plan import Item
from data_modules.errors import listed


class BadArchiveError(Exception):
    """A zip file that is of no use. The message ends a sentence about it."""


def _members(archive: ZipFile, folder: Path, only: tuple[str, ...]) -> dict[Path, ZipInfo]:
    """Where each wanted file goes. A top folder named like `folder` is not repeated."""
    members = {}
    for member in archive.infolist():
        name = member.filename
        # Windows's reading of a name finds the roots and separators of every system.
        anchor, parts = PureWindowsPath(name).anchor, PureWindowsPath(name).parts
        if anchor or any(part == ".." or ":" in part for part in parts):
            raise BadArchiveError(f"holds '{name}', which would lie outside {folder}")
        inner = "/".join(parts[1:] if parts[:1] == (folder.name,) else parts)
        wanted = inner in only if only else inner and parts[0] != "__MACOSX"
        if wanted and not member.is_dir():
            members[folder / inner] = member
    absent = [name for name in only if folder / name not in members]
    if absent or not members:
        raise BadArchiveError(f"lacks {listed(absent) if absent else 'any file'}")
    return members


def unpack(source: Path, item: Item, destination: Destination) -> dict[Path, int]:
    """Add the files that are not there yet, and give all the files' CRC-32.

    None is put in place until all have passed their checks. Links become plain files.
    """
    stage = destination.stage
    stage.mkdir(exist_ok=True)
    try:
        with ZipFile(source) as archive:
            members = _members(archive, destination.root / item.path, item.members)
            drafts: dict[Path, Path] = {}
            for target, member in members.items():
                if not os.path.lexists(target):
                    drafts[target] = stage / str(len(drafts))
                elif not has_crc(target, member.file_size, member.CRC):
                    raise in_the_way(target, "it differs from the published file")
            destination.need(sum(members[target].file_size for target in drafts))
            for target, draft in drafts.items():
                with archive.open(members[target]) as packed, draft.open("wb") as file:
                    shutil.copyfileobj(packed, file, CHUNK)
        for target, draft in drafts.items():
            place(draft, target)
    except (BadZipFile, EOFError, NotImplementedError, ValueError, zlib.error) as error:
        raise BadArchiveError(f"cannot be unpacked ({error})") from error
    finally:
        shutil.rmtree(stage)
    return {target: member.CRC for target, member in members.items()}
