"""Being one of several processes, which Lightning, torchrun or srun has started."""

import os
import signal
from typing import Any

import torch.distributed as dist
from lightning import Callback, LightningModule, Trainer
from lightning.fabric.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from lightning.pytorch.utilities.exceptions import SIGTERMException

from data_modules.errors import InputError


def environment(single: bool) -> list[ClusterEnvironment] | None:
    """The trainer's plugins under Slurm, where Lightning's own choice would not do.

    `single` tells whether the options ask for one process.
    """
    if TorchElasticEnvironment.detect() or not SLURMEnvironment.detect():
        return None
    own_step = os.environ.get("SLURM_STEP_NUM_TASKS", "1") == "1" and not rank()
    if os.environ["SLURM_NTASKS"] == "1" or (single and own_step):
        # Lightning would wait for srun to start the other ranks.
        return [LightningEnvironment()]
    # Its requeueing stores a checkpoint in mid-epoch, which does not resume exactly.
    return [SLURMEnvironment(auto_requeue=False)]


def rank() -> int:
    """This process's number, as whatever started it has set it."""
    names = ("RANK", "LOCAL_RANK", "SLURM_PROCID")
    return next((int(os.environ[name]) for name in names if name in os.environ), 0)


def _terminate(*_: object) -> None:
    raise SIGTERMException


class Agreement(Callback):
    """Keep the ranks together: in one run, at one step, with one global batch."""

    def __init__(self, identity: str) -> None:
        self.identity = identity
        self.batch_size: int | None = None

    def state_dict(self) -> dict[str, Any]:
        return {"batch_size": self.batch_size}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.batch_size = state_dict["batch_size"]

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        loader: Any = trainer.train_dataloader
        before, self.batch_size = self.batch_size, loader.batch_size
        if before not in (None, self.batch_size):
            raise InputError(
                f"The run has batches of {before}, but on {trainer.world_size} devices "
                f"they would be of {self.batch_size}. Resume it on as many as before."
            )
        if trainer.world_size == 1:
            return
        # Lightning's handler broadcasts, out of step with training, and all ranks hang.
        signal.signal(signal.SIGTERM, _terminate)
        states: list[tuple[str, int]] = [("", 0)] * trainer.world_size
        dist.all_gather_object(states, (self.identity, trainer.global_step))
        identities, steps = zip(*states, strict=True)
        if len(set(identities)) > 1:
            raise InputError(
                "The ranks differ in their options or their data. Give every node the "
                "same command and the same files."
            )
        if len(set(steps)) > 1:
            raise InputError(
                f"The ranks would go on from different steps: {steps}. Give --out a "
                "folder that all nodes share."
            )
