"""Keeping the best weights, and enough to resume, without slowing training down."""

import logging
import time
import zipfile
from pathlib import Path
from typing import Any

import lightning
import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint, ModelCheckpoint
from lightning.pytorch.plugins import TorchCheckpointIO

from data_modules.errors import InputError, reading
from data_modules.files import atomic
from hypbrena.runs.folder import check_format
from hypbrena.tasks.base import FORMAT

log = logging.getLogger(__name__)


def read_checkpoint(path: Path) -> dict[str, Any]:
    """A checkpoint's tensors and plain values. No code in it is run."""
    remedy = "Restore it from a copy, or train again in a new folder."
    with reading(path, "a checkpoint of tensors and plain values", remedy):
        # torch writes checksums, but does not check them.
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():
                raise ValueError("its bytes have changed")
        checkpoint = torch.load(path, "cpu", weights_only=True, mmap=True)
        check_format(path, checkpoint["format"], FORMAT)
    return checkpoint


class _Atomic(TorchCheckpointIO):
    """Write straight to a draft. Lightning's own first copies it all in memory.

    The file that is replaced gets the name `spare`, if there is one.
    """

    def __init__(self, spare: Path | None = None) -> None:
        self.spare = spare

    def save_checkpoint(
        self, checkpoint: Any, path: Any, storage_options: Any = None
    ) -> None:
        with atomic(Path(path)) as draft, draft.open("wb") as file:
            torch.save(checkpoint, file)
            file.flush()
            if self.spare:
                Path(path).replace(self.spare)


class Keeper(Checkpoint):
    """Hold the best validation weights in memory, and write checkpoints by the clock.

    An epoch can be much shorter than a write. So `best.ckpt` and `last.ckpt` are written
    at the end of an epoch only if `save_every` seconds have passed, and at the end.
    `last.ckpt` holds the best weights too, so that it is whole by itself. Until
    the run ends, the one before it stays as `previous.ckpt`, in case it is damaged.

    Attributes:
        best: The content of `best.ckpt`.
        finished: Whether training has ended.
    """

    def __init__(self, folder: Path, save_every: float, seed: int, simulated: bool) -> None:
        self.best_path, self.last_path = folder / "best.ckpt", folder / "last.ckpt"
        self.previous_path = folder / "previous.ckpt"
        self.save_every, self.seed, self.simulated = save_every, seed, simulated
        self.best: dict[str, Any] = {}
        self.finished = False
        self._best_is_written = False
        self._last_is_sound = False
        self._saved_at = time.monotonic()

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best, "finished": self.finished}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best, self.finished = state_dict["best"], state_dict["finished"]

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint["simulated"] = self.simulated

    def restore(self, *others: Callback) -> Path | None:
        """Take up the latest sound checkpoint, if there is any, and let `others` too."""
        faults = []
        for path in filter(Path.exists, (self.last_path, self.previous_path)):
            try:
                states = read_checkpoint(path)["callbacks"]
            except InputError as fault:
                if not fault.__cause__:
                    raise  # It is sound, but of a later format.
                faults.append(fault)
                continue
            if faults:
                log.warning(f"{self.last_path} is damaged. Going on from {path.name}.")
            for callback in (self, *others):
                callback.load_state_dict(states[callback.state_key])
            self._last_is_sound = path == self.last_path
            return path
        if faults:
            raise InputError(f"{faults[0]} The run's other files are left as they are.")
        return None

    def fit(
        self, trainer: Trainer, task: LightningModule, data: Any, resume: Path | None
    ) -> None:
        """Train to the end, from what `restore` gave, and write both files."""
        if self.finished:
            if trainer.is_global_zero:
                _Atomic().save_checkpoint(self.best, self.best_path)
            return
        # With `max_steps`, Lightning would go on within the epoch that has ended.
        trainer.fit_loop._iteration_based_training = lambda: False  # type: ignore[method-assign]
        trainer.fit(task, datamodule=data, ckpt_path=resume, weights_only=True)
        if not self.best:
            self._keep(trainer, task, max(0, trainer.current_epoch - 1), score=None)
        self.finished = True
        self._save(trainer)

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        """Keep a user's checkpoints out of this folder, where they could have our names."""
        folder = self.last_path.parent.resolve()
        for callback in trainer.checkpoint_callbacks:
            if isinstance(callback, ModelCheckpoint):
                theirs = callback.dirpath or Path(trainer.default_root_dir, "checkpoints")
                if Path(theirs).resolve().is_relative_to(folder):
                    callback.dirpath = str(folder / "callbacks")

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # Dropout then differs between ranks, and resumes with no state to store.
        entropy = [self.seed, trainer.current_epoch, trainer.global_rank]
        torch.manual_seed(np.random.default_rng(entropy).integers(2**63))

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        score = pl_module.evaluation.mean[pl_module.criterion]
        if not trainer.sanity_checking and (not self.best or score > self.best["score"]):
            self._keep(trainer, pl_module, trainer.current_epoch, score)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        due = time.monotonic() - self._saved_at >= self.save_every
        # A resumed run would not know that it was about to stop.
        if trainer.strategy.broadcast(due) and not trainer.should_stop:
            self._save(trainer)

    def _keep(
        self, trainer: Trainer, task: LightningModule, epoch: int, score: float | None
    ) -> None:
        # From a GPU, a copy that does not block goes to pinned memory, and is much faster.
        weights = {
            name: x.contiguous().to("cpu", copy=True, non_blocking=True)
            for name, x in task.state_dict().items()
        }
        if task.device.type == "cuda":
            torch.cuda.synchronize(task.device)
        self.best = {
            "state_dict": weights,
            "epoch": epoch,
            "global_step": trainer.global_step,
            "score": score,
            "simulated": self.simulated,
            "pytorch-lightning_version": lightning.__version__,
        }
        task.on_save_checkpoint(self.best)
        self._best_is_written = False

    def _save(self, trainer: Trainer) -> None:
        usual = trainer.strategy.checkpoint_io
        trainer.strategy.checkpoint_io = _Atomic()
        if self.best and not self._best_is_written:
            trainer.strategy.save_checkpoint(self.best, self.best_path)
            self._best_is_written = True
        if self._last_is_sound:
            trainer.strategy.checkpoint_io = _Atomic(self.previous_path)
        trainer.save_checkpoint(self.last_path, weights_only=False)
        trainer.strategy.checkpoint_io = usual
        self._last_is_sound = True
        self._saved_at = time.monotonic()
