"""A callback in a module of its own, so that naming it adds nothing to start-up."""

import time
from pathlib import Path
from typing import Any

from lightning import Callback, Trainer


class Stamp(Callback):
    """Writes the time at which the first step ended to `stamp` in the run's folder."""

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if trainer.global_step == 1:
            Path(trainer.default_root_dir, "stamp").write_text(str(time.time()))
