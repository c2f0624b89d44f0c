"""The trainer's faults and interruptions, as messages for the user."""

import math
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.utilities.exceptions import SIGTERMException
from torch.distributed import DistError

from data_modules.errors import InputError, check_range, first_line
from hypbrena import terminal
from hypbrena.fitting.cluster import rank
from hypbrena.runs.folder import Run


def check_trainer(options: Mapping[str, Any]) -> None:
    """Refuse what Lightning accepts, but would give an untrained or ill-chosen model."""
    for name in ("max_epochs", "max_steps"):
        if options[name] not in (None, -1):
            check_range(f"--trainer.{name}", options[name], 1)
    check_range("--trainer.accumulate_grad_batches", options["accumulate_grad_batches"], 1)
    for name in ("check_val_every_n_epoch", "val_check_interval"):
        if isinstance(options[name], int) and options[name] == 0:
            raise InputError(f"--trainer.{name} is 0. Set it to at least 1.")
    if not math.isfinite(limit := options["gradient_clip_val"] or 0):
        raise InputError(f"--trainer.gradient_clip_val is {limit}. Give a finite number.")
    if options["limit_train_batches"] == 0:
        raise InputError("--trainer.limit_train_batches is 0, so nothing would be trained.")
    for name, unset, instead in (
        ("limit_val_batches", None, "--data.val_fraction"),
        ("overfit_batches", 0, "--data.train_fraction"),
        ("fast_dev_run", False, "--trainer.max_epochs"),
    ):
        if options[name] != unset:
            raise InputError(
                f"--trainer.{name} would choose the epoch on the first subject's first "
                f"images. Leave it out, and lower {instead} instead."
            )


@contextmanager
def trainer_errors() -> Iterator[None]:
    """Lightning's own refusals are about options. A model's fault keeps its traceback."""
    try:
        yield
    except SIGTERMException:
        # Lightning's status for it is 0, and for Ctrl-C it is 1.
        raise SystemExit(143) from None
    except SystemExit as stop:
        if isinstance(stop.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise
    except torch.OutOfMemoryError:
        raise InputError(
            "The GPU ran out of memory. Lower --data.batch_size or --data.grid, or spread "
            "the batch over more --trainer.devices."
        ) from None
    except (MisconfigurationException, RuntimeError, TypeError, ValueError) as error:
        if isinstance(error, DistError) or "/gloo/" in str(error):
            raise InputError(
                f"Rank {rank()} lost touch with the others ({first_line(error)[-160:]}). "
                "If one of them stopped, its message says why. The run can be resumed."
            ) from None
        raised_in = Path(traceback.extract_tb(error.__traceback__)[-1].filename)
        if not raised_in.is_relative_to(Path(lightning.__file__).parent):
            raise
        raise InputError(f"The trainer's options do not fit: {error}") from None


@contextmanager
def stoppable(run: Run) -> Iterator[None]:
    """Tell how to go on, and end with the signal's usual status."""
    try:
        yield
    except (SystemExit, KeyboardInterrupt) as stop:
        if run.identity.exists():
            terminal.say(f"Stopped. To go on, repeat the command with --out {run.path}")
        else:
            terminal.say(
                "Stopped before the first checkpoint, so only the caches are kept."
            )
        raise SystemExit(143 if stop.args == (143,) else 130) from None
