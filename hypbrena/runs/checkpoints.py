"""Keeping the best weights, and enough to resume, without slowing training down."""

import time
from pathlib import Path
from typing import Any

import lightning
import numpy as np
import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins import TorchCheckpointIO

from data_modules.errors import reading
from data_modules.files import atomic
from hypbrena.runs.folder import check_format
from hypbrena.tasks.base import FORMAT


def read_checkpoint(path: Path) -> dict[str, Any]:
    """A checkpoint's tensors and plain values. No code in it is run."""
    remedy = "Restore it from a copy, or train again in a new folder."
    with reading(path, "a checkpoint of tensors and plain values", remedy):
        checkpoint = torch.load(path, "cpu", weights_only=True, mmap=True)
        check_format(path, checkpoint["format"], FORMAT)
    return checkpoint


class _Atomic(TorchCheckpointIO):
    """Write straight to a draft. Lightning's own first copies it all in memory."""

    def save_checkpoint(
        self, checkpoint: Any, path: Any, storage_options: Any = None
    ) -> None:
        with atomic(Path(path)) as draft, draft.open("wb") as file:
            torch.save(checkpoint, file)


class Keeper(Checkpoint):
    """Hold the best validation weights in memory, and write checkpoints by the clock.

    An epoch can be much shorter than a write. So `best.ckpt` and `last.ckpt` are written
    at the end of an epoch only if `save_every` seconds have passed, and by `finish`.
    `last.ckpt` holds the best weights too, so that it is whole by itself.

    Attributes:
        best: The content of `best.ckpt`.
        finished: Whether training has ended.
    """

    def __init__(self, folder: Path, save_every: float, seed: int, simulated: bool) -> None:
        self.best_path, self.last_path = folder / "best.ckpt", folder / "last.ckpt"
        self.save_every, self.seed, self.simulated = save_every, seed, simulated
        self.best: dict[str, Any] = {}
        self.finished = False
        self._written: dict[str, Any] = {}
        self._saved_at = time.monotonic()

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best, "finished": self.finished}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best, self.finished = state_dict["best"], state_dict["finished"]

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint["simulated"] = self.simulated

    def fit(self, trainer: Trainer, task: LightningModule, data: Any) -> None:
        """Train to the end, from `last.ckpt` if it is there, and write both files."""
        resume = self.last_path if self.last_path.exists() else None
        if resume:
            self.load_state_dict(read_checkpoint(resume)["callbacks"][self.state_key])
        if self.finished:
            return
        trainer.fit(task, datamodule=data, ckpt_path=resume, weights_only=True)
        if not self.best:
            self._keep(trainer, task, max(0, trainer.current_epoch - 1), score=None)
        self.finished = True
        self._save(trainer)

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
        self.best = {
            "state_dict": {k: v.to("cpu", copy=True) for k, v in task.state_dict().items()},
            "epoch": epoch,
            "global_step": trainer.global_step,
            "score": score,
            "simulated": self.simulated,
            "pytorch-lightning_version": lightning.__version__,
        }
        task.on_save_checkpoint(self.best)

    def _save(self, trainer: Trainer) -> None:
        trainer.strategy.checkpoint_io = _Atomic()
        if self.best and self.best is not self._written:
            trainer.strategy.save_checkpoint(self.best, self.best_path)
            self._written = self.best
        trainer.save_checkpoint(self.last_path, weights_only=False)
        self._saved_at = time.monotonic()
