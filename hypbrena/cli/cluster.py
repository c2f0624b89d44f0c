"""Being one of several processes, which Lightning, torchrun or srun has started."""

import os

import torch.distributed as dist
from lightning import Callback, LightningModule, Trainer
from lightning.fabric.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)

from data_modules.errors import InputError


def environment() -> list[ClusterEnvironment] | None:
    """The trainer's plugins under Slurm, where Lightning's own choice would not do."""
    if TorchElasticEnvironment.detect() or not SLURMEnvironment.detect():
        return None
    if os.environ["SLURM_NTASKS"] == "1":
        # Lightning would wait for srun to start the other ranks.
        return [LightningEnvironment()]
    # Its requeueing stores a checkpoint in mid-epoch, which does not resume exactly.
    return [SLURMEnvironment(auto_requeue=False)]


def rank() -> int:
    """This process's number, as whatever started it has set it."""
    names = ("RANK", "LOCAL_RANK", "SLURM_PROCID")
    return next((int(os.environ[name]) for name in names if name in os.environ), 0)


class Agreement(Callback):
    """Refuse ranks that do not go on from the same step of the same run."""

    def __init__(self, identity: str) -> None:
        self.identity = identity

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.world_size == 1:
            return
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
