"""Carrying out a plan: whatever can go wrong early does so before the long part."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import rich
from rich import progress
from rich.filesize import decimal

from data_modules.downloads.archives import BadArchiveError, unpack
from data_modules.downloads.checks import mismatch
from data_modules.downloads.destination import Destination, in_the_way, place
from data_modules.downloads.plan import Item, Plan
from data_modules.downloads.servers import Remote, Servers
from data_modules.errors import InputError
from data_modules.progress import track

log = logging.getLogger(__name__)


class _Job(NamedTuple):
    item: Item
    remote: Remote
    part: Path

    @property
    def held(self) -> int:
        return self.part.stat().st_size if self.part.exists() else 0

    def mismatch(self, path: Path) -> str | None:
        return mismatch(path, Path(self.item.path), self.remote.size, self.remote.checksum)

    def discard(self, why: object) -> InputError:
        self.part.unlink()
        return InputError(
            f"What came from {self.remote.url} {why}. It was deleted. Run the same command "
            "to fetch it again; if that fails too, name another server with --mirror."
        )


def _survey(
    items: Sequence[Item], servers: Servers, destination: Destination
) -> list[_Job]:
    """What is left to fetch. A file that the user already has is checked and kept."""
    jobs = []
    for item in track(items, len(items), "Looking for the files"):
        if destination.has(item):
            continue
        remote, target = servers.describe(item), destination.root / item.path
        job = _Job(item, remote, destination.part(item, (remote.size, remote.version)))
        if item.unpacks_to or not os.path.lexists(target):
            jobs.append(job)
        elif why := job.mismatch(target):
            raise in_the_way(target, f"it {why}")
        else:
            destination.record(item, {target: None})
            job.part.unlink(missing_ok=True)
    return jobs


def _peak(jobs: Sequence[_Job]) -> float:
    """The most bytes added at any time, as each zip file is deleted once unpacked."""
    added = peak = 0.0
    for job in jobs:
        added += job.remote.size * (1 + job.item.unpacks_to) - job.held
        peak = max(peak, added)
        added -= job.remote.size if job.item.unpacks_to else 0
    return peak


def _finish(job: _Job, destination: Destination) -> None:
    """Check what arrived, and only then give it its name."""
    if why := job.mismatch(job.part):
        raise job.discard(why)
    if not job.item.unpacks_to:
        place(job.part, target := destination.root / job.item.path)
        return destination.record(job.item, {target: None})
    try:
        destination.record(job.item, unpack(job.part, job.item, destination))
    except BadArchiveError as error:
        raise job.discard(error) from error
    return job.part.unlink()


def _run(job: _Job, servers: Servers, destination: Destination) -> None:
    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
        transient=True,
        disable=not rich.get_console().is_terminal,
    ) as bars:
        bar = bars.add_task("Downloading", total=job.remote.size, completed=job.held)
        servers.receive(job.remote, job.part, lambda n: bars.update(bar, completed=n))
        bars.update(bar, description="Unpacking" if job.item.unpacks_to else "Checking")
        _finish(job, destination)


def _check_alone(plan: Plan, root: Path) -> None:
    """Refuse a folder with data that the download would make unreadable."""
    # The readers take seconds to import, which an empty folder can spare.
    if not any(root.glob("[!.]*")):
        return
    from data_modules.readers.layouts import LAYOUTS

    others = [
        own.name for own in LAYOUTS if own.name != plan.layout and own.recognises(root)
    ]
    if others := others or [name for name in plan.rivals if (root / name).is_dir()]:
        raise InputError(
            f"{root} holds data in another layout ({others[0]}), and a mix cannot be read. "
            "Name another folder."
        )


def fetch(plan: Plan, root: Path, mirror: str | None = None) -> None:
    """Bring into `root` whatever it lacks of the plan."""
    _check_alone(plan, root)
    destination = Destination(root)
    with Servers(mirror) as servers, destination.locked():
        jobs = _survey(plan.items, servers, destination)
        destination.need(_peak(jobs))
        left = decimal(sum(max(0, job.remote.size - job.held) for job in jobs))
        log.info(
            f"Already there: {len(plan.items) - len(jobs)} of {len(plan.items)} files. "
            f"Left to download: {left}."
        )
        for number, job in enumerate(jobs, 1):
            log.info(f"[{number}/{len(jobs)}] {job.item.path}, {decimal(job.remote.size)}")
            _run(job, servers, destination)
