"""One W&B run for a run folder, however often it is resumed."""

import logging
import secrets
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby, islice
from typing import Any

import wandb

from data_modules import BrainDataModule
from data_modules.errors import first_line
from hypbrena.runs.folder import Run
from hypbrena.runs.rankings import rankings
from hypbrena.tasks import Evaluation
from hypbrena.tracking import project

log = logging.getLogger(__name__)

TABLE = "retrievals"
RESPONSES, MATCHES, PIXELS = 50, 5, 128
"""The table has so many responses of a subject, matches of each, and pixels a side."""


class Tracker:
    """Sends a run's epochs and its outcome to W&B.

    `wandb.json` keeps the W&B run's id and the number of epochs that it has.

    Args:
        run: The run's folder.
        config: The run's settings.
        simulated: Whether its data is simulated.
    """

    def __init__(self, run: Run, config: Mapping[str, Any], simulated: bool) -> None:
        self.run = run
        new: dict[str, Any] = {"id": secrets.token_hex(6), "epochs": 0}
        self.state = run.read(run.tracking) if run.tracking.exists() else new
        run.write(run.tracking, self.state)
        options: dict[str, Any] = {
            "project": project(),
            "dir": run.path,
            "id": self.state["id"],
            "name": run.name,
            "config": {**config, "simulated": simulated},
            "tags": ["simulated"] * simulated,
            "resume": "allow",
            "reinit": "create_new",
            "allow_val_change": True,
            "settings": wandb.Settings(silent=True, console="off", init_timeout=30),
        }
        self.remote = _connect(options)
        self.remote.define_metric("*", step_metric="epoch")
        if self.remote.offline:
            folder = shlex.quote(str(run.path / "wandb"))
            log.info(f"To upload the log later, run: wandb sync {folder}/offline-run-*")
        elif not self.remote.disabled:
            # The server knows best what a killed process had sent.
            self.state["epochs"] = self.remote.step
            log.info(f"Logging to {self.remote.url}")

    def log_epochs(self, rows: Sequence[Mapping[str, float]]) -> None:
        """Send those of all epochs so far that W&B lacks."""
        for number in range(self.state["epochs"], len(rows)):
            self.remote.log(dict(rows[number]), step=number, commit=True)
            self.state["epochs"] = number + 1

    def finish(self, status: int) -> None:
        """Only now are the epochs surely stored, as W&B holds them in a buffer."""
        self.remote.finish(status)
        self.run.write(self.run.tracking, self.state)

    def log_outcome(
        self,
        outcome: Mapping[str, Any],
        evaluation: Evaluation,
        data: BrainDataModule,
        images: bool,
    ) -> None:
        """Send the final scores, and the table of `evaluation`, with stimuli if asked."""
        summary = {"best_epoch": outcome["best_epoch"]}
        for side, scores in (("best", outcome["validation"]), ("test", outcome)):
            groups = {f"{k}/": row for k, row in scores.get("subjects", {}).items()}
            groups |= {"": scores.get("mean", {}), "chance/": scores.get("chance", {})}
            for group, row in groups.items():
                summary |= {f"{side}/{group}{name}": value for name, value in row.items()}
        table = _table(evaluation, data, images)
        self.remote.log(summary | {TABLE: table}, step=self.state["epochs"], commit=True)


@contextmanager
def tracked(run: Run, config: Mapping[str, Any], simulated: bool) -> Iterator[Tracker]:
    """A tracker whose W&B run ends with the block, as failed if that fails."""
    tracker, status = Tracker(run, config, simulated), 1
    try:
        yield tracker
        status = 0
    finally:
        tracker.finish(status)


def _connect(options: dict[str, Any]) -> wandb.Run:
    """Start a W&B run. It never asks for a key, and is offline if it cannot be online."""
    if wandb.setup().settings.mode != "online":
        return wandb.init(**options)
    try:
        if wandb.login(prompt=False, verify=False):
            return wandb.init(**options)
        reason = "there is no login; `wandb login` makes one"
    except wandb.Error as error:
        reason = first_line(error)
    log.warning(f"W&B is offline: {reason}")
    return wandb.init(**options, mode="offline")


def _table(evaluation: Evaluation, data: BrainDataModule, images: bool) -> wandb.Table:
    pictures: dict[str, wandb.Image] = {}

    def cell(name: str) -> object:
        if images and name not in pictures:
            picture = data.selection.layout.images.load(name)
            picture.thumbnail((PIXELS, PIXELS))
            pictures[name] = wandb.Image(picture, caption=name)
        return pictures.get(name, name)

    rows = []
    for _, own in groupby(rankings(evaluation, data, MATCHES), lambda r: r.subject):
        for subject, shown, rank, matches in islice(own, RESPONSES):
            found = [name if data.labels else cell(name) for name, _ in matches]
            padding = [None] * (MATCHES - len(found))
            rows.append([subject, cell(shown), rank, *found, *padding])
    places = [f"match {place + 1}" for place in range(MATCHES)]
    return wandb.Table(["subject", "shown", "rank of shown", *places], rows)
