"""`metrics.csv`: everything that was logged, one row an epoch."""

import csv
import io
import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint

from data_modules.files import write_text

log = logging.getLogger(__name__)


class History(Checkpoint):
    """Write each epoch's logged values. The rows resume with the checkpoint.

    It is a `Checkpoint` so that Lightning calls it once the module has logged.

    Args:
        path: The CSV file.
        simulated: Whether the data is simulated.
        narrate: Whether to print a line an epoch, in place of a progress bar.
        listener: Is given all rows so far after each epoch.
    """

    def __init__(
        self,
        path: Path,
        simulated: bool,
        narrate: bool,
        listener: Callable[[Sequence[Mapping[str, float]]], None] | None = None,
    ) -> None:
        self.path, self.simulated, self.narrate = path, simulated, narrate
        self.listener = listener
        self.rows: list[dict[str, float]] = []
        self._before: dict[str, tuple[Any, float]] = {}

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.rows = state_dict["rows"]

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._before = {k: (v, float(v)) for k, v in trainer.callback_metrics.items()}

    def _is_stale(self, name: str, value: Any) -> bool:
        """Lightning keeps a tensor until its name is logged again; replay refills it."""
        tensor, number = self._before.get(name, (None, 0.0))
        return float(value) == number and value is tensor

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        logged = {
            name: float(value)
            for name, value in trainer.callback_metrics.items()
            if not self._is_stale(name, value)
        }
        row = {"epoch": trainer.current_epoch, "step": trainer.global_step}
        self.rows.append(row | dict(sorted(logged.items())))
        if not trainer.is_global_zero:
            return
        text = io.StringIO()
        marks = {"data": "simulated"} if self.simulated else {}
        columns = dict.fromkeys(name for row in self.rows for name in row)
        writer = csv.DictWriter(text, [*columns, *marks], lineterminator="\n")
        writer.writeheader()
        writer.writerows({**row, **marks} for row in self.rows)
        write_text(self.path, text.getvalue())
        if self.listener:
            self.listener(self.rows)
        if self.narrate:
            shown = (
                k
                for k in sorted(logged)
                if k.startswith(("loss/", "val/two_way", "val/map"))
            )
            values = "  ".join(f"{name} {logged[name]:.3f}" for name in shown)
            log.info(f"Epoch {trainer.current_epoch}  {values}")
