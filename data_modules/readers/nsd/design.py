"""NSD's design file and stimulus table: who saw what when, and which images are shared."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.io import loadmat

from data_modules.errors import AGAIN, InputError, reading
from data_modules.readers.nsd.paths import ADDRESS, DESIGN, TABLE
from data_modules.readers.tables import read_table

TRIALS = 750
"""The number of trials in a scan session."""


class Design(NamedTuple):
    """The experiment as it was planned, sessions that were never scanned included.

    Attributes:
        source: The file.
        shown: Each trial's NSD id, (subjects, trials).
        shared: The NSD ids that all subjects saw, which are the test set.
        trials: The number of trials in a session, if the file has it.
    """

    source: Path
    shown: np.ndarray
    shared: np.ndarray
    trials: int | None

    def sessions(self, subject: int, ids: list[int]) -> list[list[int]]:
        """For each of these images, the sessions that showed it, from 1 and in order."""
        showings = defaultdict(list)
        for trial, nsd_id in enumerate(self.shown[subject - 1 : subject].ravel().tolist()):
            showings[nsd_id].append(trial // (self.trials or TRIALS) + 1)
        if strange := [nsd_id for nsd_id in ids if nsd_id not in showings]:
            raise InputError(
                f"{self.source} never shows subject {subject} the image {strange[0]:05d}, "
                "which is in their data. Check that the data is this subject's."
            )
        return [showings[nsd_id] for nsd_id in ids]


def read_design(path: Path) -> Design:
    """Read `nsd_expdesign.mat`, whose numbers count from 1."""
    with reading(path, "NSD's design, a MATLAB 5 file", AGAIN):
        design = loadmat(path)
        slots = design["masterordering"].ravel().astype(int) - 1
        pattern = design.get("stimpattern")
        return Design(
            path,
            design["subjectim"][:, slots].astype(int) - 1,
            design["sharedix"].ravel().astype(int) - 1,
            None if pattern is None else int(pattern[0].sum()),
        )


def find_file(usual: str, root: Path, elsewhere: Path | None) -> Path | None:
    """`DESIGN` or `TABLE`: the file `elsewhere`, or in either folder, or below it."""
    if elsewhere and elsewhere.is_file():
        if elsewhere.suffix == Path(usual).suffix:
            return elsewhere
        elsewhere = elsewhere.parent
    folders = [elsewhere, root] if elsewhere else [root]
    places = (folder / name for folder in folders for name in (Path(usual).name, usual))
    return next(filter(Path.is_file, places), None)


def shared_images(root: Path, elsewhere: Path | None) -> set[int]:
    """The NSD ids of the test set, from the design file or else the table."""
    if path := find_file(DESIGN, root, elsewhere):
        return set(read_design(path).shared.tolist())
    if not (path := find_file(TABLE, root, elsewhere)):
        raise InputError(
            f"{root} has neither {Path(DESIGN).name} nor {Path(TABLE).name}, one of which "
            f"must say which images are the test set. Download {ADDRESS}/{DESIGN} into "
            "that folder, or name its place with --data.annotations."
        )
    _, columns = read_table(path, "nsdid", ("shared1000",))
    with reading(path, "NSD's table, with the columns nsdId and shared1000", AGAIN):
        rows = zip(columns["nsdid"], columns["shared1000"], strict=True)
        return {int(nsd_id) for nsd_id, cell in rows if cell.casefold() in ("true", "1")}
