"""What all tasks share: being sized from the data, and being evaluated."""

from abc import ABC, abstractmethod
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar, Self

import torch
from lightning import LightningModule
from lightning.pytorch.trainer.states import TrainerFn
from torch import Tensor

from data_modules.batches import Batch, Shapes
from data_modules.errors import InputError
from hypbrena.objectives import Pairs
from hypbrena.tasks.evaluation import Evaluation, Metrics

FORMAT = 1
"""The version of a checkpoint's contents."""


def scoring_choices(choices: dict[str, list[float]]) -> dict[str, list[float]]:
    """Those that trained weights still need: the local score's weight."""
    return {name: own for name, own in choices.items() if name == "alpha"}


class Task(LightningModule, ABC):
    """A model with its evaluation.

    Attributes:
        shapes: The sizes that it was built for.
        evaluation: The outcome of the latest validation or test.
        embedded: Each subject's embeddings in that, if they are single points and it was
            not during training.
        choices: What validation has decided, besides the epoch. A task that is given
            these before training follows them, and needs no validation.
        criterion: The metric by which validation decides; higher is better.
        needs_labels: Whether the data must give labels, in place of image features.
        backbone_prefix: What the backbone's name must start with. `fit` adds it.
        trainer_settings: `Trainer` arguments that the task dictates.
        distributable: Whether it can train on several devices.
    """

    shapes: Shapes
    evaluation: Evaluation
    criterion: ClassVar[str]
    needs_labels: ClassVar[bool] = False
    backbone_prefix: ClassVar[str] = ""
    trainer_settings: ClassVar[dict[str, Any]] = {}
    distributable: ClassVar[bool] = True

    def __init__(self) -> None:
        super().__init__()
        self.choices: dict[str, list[float]] = {}
        self.embedded: dict[str, Pairs] = {}
        self._seen: list[tuple[Tensor, ...]] = []

    @classmethod
    def backbone_for(cls, name: str) -> str:
        """The backbone that it uses, if a user names this one."""
        return cls.backbone_prefix + name.removeprefix(cls.backbone_prefix)

    def build(self, shapes: Shapes) -> None:
        """Keep `shapes` and make the parameters. `configure_model` calls this once."""
        self.shapes = shapes

    @abstractmethod
    def embed(self, batch: Batch) -> Pairs:
        """The brain's and the image's embedding of each row."""

    def forward(self, batch: Batch) -> Pairs:
        return self.embed(batch)

    @abstractmethod
    def measure(self, subjects: dict[str, Pairs]) -> Evaluation:
        """Score a split. Only one subject's embeddings need be in float64 at a time."""

    @property
    def monitor(self) -> str:
        """The name under which the criterion is logged."""
        return f"val/{self.criterion}"

    def mean(self, metrics: Metrics) -> dict[str, float]:
        """Each metric's mean over subjects, without those whom a base run has trained."""
        inherited = getattr(self.data, "inherited", None) or ()
        rows = [row for name, row in metrics.items() if name not in inherited]
        return {key: fmean(row[key] for row in rows) for key in rows[0]}

    def agreed(self, metrics: Metrics) -> Metrics:
        """The first rank's: devices may round differently, but all must decide alike."""
        return self.trainer.strategy.broadcast(metrics)

    def describe(self, pairs: Pairs) -> dict[str, Tensor]:
        """Scalars to log after validation, given all its embeddings."""
        return {}

    def bounds_reached(self) -> list[str]:
        """The learned scalars that sit on a bound."""
        return []

    @property
    def data(self) -> Any:
        """The trainer's DataModule, if it has one."""
        return self.trainer.datamodule  # type: ignore[attr-defined]

    @property
    def deciding(self) -> bool:
        """Whether this validation is one that training acts on."""
        trainer = self.trainer
        return trainer.state.fn == TrainerFn.FITTING and not trainer.sanity_checking

    def configure_model(self) -> None:
        if not hasattr(self, "shapes"):
            self.build(self.data.shapes)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["format"] = FORMAT
        checkpoint["shapes"] = asdict(self.shapes)
        checkpoint["choices"] = {k: list(v) for k, v in self.choices.items()}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        saved = Shapes(**checkpoint["shapes"])
        if not hasattr(self, "shapes"):
            self.build(saved)
        if saved != self.shapes:
            raise InputError(
                f"The checkpoint is for {saved}, but the data has {self.shapes}. Use "
                "the data and the backbone that it was trained on."
            )
        self.choices = checkpoint["choices"]

    def restore(self, checkpoint: dict[str, Any]) -> None:
        """Take a checkpoint's shapes, choices and weights."""
        self.on_load_checkpoint(checkpoint)
        try:
            self.load_state_dict(checkpoint["state_dict"])
        except RuntimeError as error:
            raise InputError(
                "The checkpoint's weights do not fit the configured model "
                f"({' '.join(str(error).split())[:200]}). Restore the run's own files."
            ) from None

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls, checkpoint_path: str | Path, map_location: Any = "cpu", **options: Any
    ) -> Self:
        """A task made with `options`, and with a checkpoint's weights.

        Lightning's own would import any class that the checkpoint names.
        """
        task = cls(**options)
        task.restore(torch.load(checkpoint_path, map_location, weights_only=True))
        # Training on would follow the others, such as the rates, and not `options`.
        task.choices = scoring_choices(task.choices)
        return task

    def predict_step(self, batch: Batch) -> Pairs:
        return self(batch)

    def validation_step(self, batch: Batch) -> None:
        self._seen.append((batch.subject, *self(batch)))

    def test_step(self, batch: Batch) -> None:
        self.validation_step(batch)

    def on_validation_epoch_end(self) -> None:
        self._evaluate("val")

    def on_test_epoch_end(self) -> None:
        self._evaluate("test")

    def _evaluate(self, stage: str) -> None:
        """Every rank has seen every row of the split, once."""
        subject, *parts = map(torch.cat, zip(*self._seen, strict=True))
        self._seen.clear()
        subjects = {}
        for index in subject.unique().tolist():
            own = parts if (rows := subject == index).all() else (p[rows] for p in parts)
            subjects[self.shapes.subjects[index]] = Pairs(*own)
        self.evaluation = self.measure(subjects)
        kept = self.trainer.state.fn != TrainerFn.FITTING and parts[0].ndim == 2
        self.embedded = subjects if kept else {}
        for name, value in self.evaluation.mean.items():
            self.log(f"{stage}/{name}", value, prog_bar=name == self.criterion)
        if stage == "val":
            for name, scores in self.evaluation.subjects.items():
                self.log(f"val/{name}/{self.criterion}", scores[self.criterion])
            self.log_dict(self.describe(Pairs(*parts)))
