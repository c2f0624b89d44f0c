"""Training a network: encoder × space × objective."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from lightning.pytorch.callbacks import Callback, EarlyStopping
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torch.optim.lr_scheduler import ReduceLROnPlateau

from data_modules.batches import Batch, Shapes
from data_modules.errors import InputError, check_range, first_line
from hypbrena.encoders import Encoder, HypBrain
from hypbrena.geometry import Bounded, Lorentz, Space
from hypbrena.objectives import Centroids, Objective, Pairs
from hypbrena.optim import DualOptimizer
from hypbrena.tasks.base import Task
from hypbrena.tasks.ledger import Ledger
from hypbrena.tasks.ranks import gather_rows
from hypbrena.tasks.transfer import Inheritance

log = logging.getLogger(__name__)

COMPILE_FROM_STEPS = 10_000
"""Compiling costs some 20 s and saves milliseconds a step, so it pays from here on."""

CHECK_EVERY_STEPS = 100
"""Reading the loss makes the host wait for a GPU, so it is done only this often."""


class Network(Task):
    """A task that is trained by gradient descent.

    Args:
        encoder: The network from responses to tokens.
        space: The geometry.
        objective: The pooling, image head and losses.
        lr: The first learning rate of AdamW and of Riemannian Adam.
        weight_decay: AdamW's decay of matrices.
        plateau_patience: The number of validations without a better score
            that pass before the rates are decayed. Null never decays them.
        plateau_factor: What the rates are then multiplied by.
        stop_patience: Stop after this many validations without a better score.
            Null trains to the last epoch.
        compiled: Whether to compile the step. Null means on a GPU, for a run of at
            least 10,000 steps.
        betas: The decay rates of both optimizers' first and second moments.
    """

    inheritance: Inheritance | None = None
    """Set before training, to start from a trained run."""

    def __init__(
        self,
        encoder: Callable[[Shapes, Space], Encoder] = HypBrain,
        space: Callable[[], Space] = Lorentz,
        objective: Callable[[Shapes, Space, int], Objective] = Centroids,
        lr: float = 2e-4,
        weight_decay: float = 0.1,
        plateau_patience: int | None = 10,
        plateau_factor: float = 0.5,
        stop_patience: int | None = None,
        compiled: bool | None = None,
        betas: tuple[float, float] = (0.9, 0.999),
    ) -> None:
        super().__init__()
        check_range("--model.lr", lr, 0)
        check_range("--model.weight_decay", weight_decay, 0)
        for beta in betas:
            check_range("Each of --model.betas", beta, 0, 0.999_999)
        check_range("--model.plateau_patience", plateau_patience or 0, 0)
        check_range("--model.stop_patience", stop_patience or 0, 0)
        check_range("--model.plateau_factor", plateau_factor, 0.001, 0.999)
        self._parts = encoder, space, objective
        if not all(map(callable, self._parts)):
            raise InputError(
                "The encoder, the space and the objective must each name a class."
            )
        self.lr, self.weight_decay, self.betas = lr, weight_decay, betas
        self.plateau_patience, self.plateau_factor = plateau_patience, plateau_factor
        self.stop_patience, self.compiled = stop_patience, compiled

    def build(self, shapes: Shapes) -> None:
        super().build(shapes)
        encoder, space, objective = self._parts
        self.space = space()
        self.encoder = encoder(shapes, self.space)
        self.objective = objective(shapes, self.space, self.encoder.width)
        if self.inheritance:
            self.inheritance.apply(self, self.encoder, shapes)
            self.choices |= self.inheritance.choices

    def embed(self, batch: Batch) -> Pairs:
        tokens = self.encoder(batch.responses.to(self.dtype), batch.subject)
        batch = batch._replace(targets=batch.targets.to(self.dtype))
        return Pairs(*self.objective.embed(tokens, batch), batch.image, batch.weights)

    def loss_terms(self, batch: Batch, across_ranks: bool = False) -> dict[str, Tensor]:
        """The objective's terms, with every rank's rows as negatives if asked."""
        # Not `forward`: DDP swaps that, and the compiled step would be compiled again.
        pairs = self.embed(batch)
        return self.objective.loss(
            Pairs(*map(gather_rows, pairs)) if across_ranks else pairs
        )

    def configure_callbacks(self) -> Sequence[Callback]:
        if self.stop_patience is None:
            return []
        options: dict[str, Any] = {"strict": False, "check_on_train_epoch_end": False}
        return [
            EarlyStopping(self.monitor, patience=self.stop_patience, mode="max", **options)
        ]

    def configure_optimizers(self) -> OptimizerLRScheduler:
        self.optimizer = DualOptimizer(self, self.lr, self.weight_decay, self.betas)
        self.plateau = ReduceLROnPlateau(
            self.optimizer, "max", self.plateau_factor, self.plateau_patience or 0
        )
        # Lightning stores the scheduler in checkpoints, but does not step it.
        schedule: Any = {
            "scheduler": self.plateau,
            "monitor": self.monitor,
            "strict": False,
        }
        return {"optimizer": self.optimizer, "lr_scheduler": schedule}

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        """Lightning calls this after the checkpoint is written, too late to resume."""

    def on_train_start(self) -> None:
        self._ledger = Ledger()
        self._terms: Callable[[Batch, bool], dict[str, Tensor]] | None = None

    def on_train_epoch_start(self) -> None:
        rates = self.choices.setdefault("learning_rates", [])
        if self.current_epoch < len(rates):
            self.optimizer.rate = rates[self.current_epoch]
        else:
            rates.append(self.optimizer.rate)
        self.log("lr", self.optimizer.rate)

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        if self._terms is None:
            self._terms = self._compiled_if_possible(batch)
        if batch_idx % CHECK_EVERY_STEPS == 0:
            self._ledger.check(self.current_epoch)

    def _compiled_if_possible(self, batch: Batch) -> Callable[..., dict[str, Tensor]]:
        steps = (self.trainer.max_epochs or 0) * self.trainer.num_training_batches
        if self.trainer.max_steps > 0:
            steps = self.trainer.max_steps
        pays = self.device.type == "cuda" and not 0 <= steps < COMPILE_FROM_STEPS
        if not (pays if self.compiled is None else self.compiled):
            return self.loss_terms
        log.info("Compiling the step.")
        try:
            compiled = torch.compile(self.loss_terms, dynamic=False)
            # The backward pass is compiled on first use too, so try both.
            with self._undone():
                with self.trainer.precision_plugin.forward_context():
                    terms = compiled(batch, self.trainer.world_size > 1)
                trained = [p for p in self.parameters() if p.requires_grad]
                torch.autograd.grad(
                    torch.stack([*terms.values()]).sum(), trained, allow_unused=True
                )
        except RuntimeError as error:
            reason = first_line(error)
            log.warning(f"The step cannot be compiled here, so it runs eagerly: {reason}")
            return self.loss_terms
        return compiled

    @contextmanager
    def _undone(self) -> Iterator[None]:
        """Leave buffers and random generators as they were, or resuming would differ."""
        before = [(buffer, buffer.clone()) for buffer in self.buffers()]
        try:
            with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
                yield
        finally:
            for buffer, value in before:
                buffer.copy_(value)

    def training_step(self, batch: Batch) -> Tensor:
        assert self._terms is not None
        return self._ledger.add(self._terms(batch, self.trainer.world_size > 1))

    def on_train_batch_end(self, outputs: Any, batch: Batch, batch_idx: int) -> None:
        if self.inheritance:
            self.inheritance.restore()

    def on_validation_start(self) -> None:
        if self.deciding:
            self._ledger.check(self.current_epoch)

    def on_validation_epoch_end(self) -> None:
        super().on_validation_epoch_end()
        if self.deciding and self.plateau_patience is not None:
            self.plateau.step(self.evaluation.mean[self.criterion])

    def on_train_epoch_end(self) -> None:
        means = self._ledger.close(self.current_epoch)
        self.log_dict({f"loss/{name}": mean for name, mean in means.items()})

    def _scalars(self) -> list[Bounded]:
        return [module for module in self.modules() if isinstance(module, Bounded)]

    def describe(self, pairs: Pairs) -> dict[str, Tensor]:
        return {scalar.name: scalar() for scalar in self._scalars()}

    def bounds_reached(self) -> list[str]:
        return [scalar.name for scalar in self._scalars() if scalar.at_bound()]
