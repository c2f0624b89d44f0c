"""What all tasks share: being sized from the data, and being evaluated."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any, ClassVar

import torch
from lightning import LightningModule
from torch import Tensor

from data_modules.batches import Batch, Shapes
from data_modules.errors import InputError, check_range
from hypbrena.metrics import NWayRetrieval

FORMAT = 1
"""The version of a checkpoint's contents."""

MONITOR = "val/two_way"
"""The logged score by which validation decides."""


@dataclass(frozen=True)
class Evaluation:
    """The outcome of one pass over a split.

    Attributes:
        n_way: The number of candidates behind the top-k accuracies.
        subjects: Each subject's metrics.
        scores: Each subject's scores, (brains, images), right pairs on the diagonal.
        images: Each subject's images in that order, as in `Batch.image`.
    """

    n_way: int
    subjects: dict[str, dict[str, float]]
    scores: dict[str, Tensor]
    images: dict[str, Tensor]

    @property
    def mean(self) -> dict[str, float]:
        """The metrics, averaged over subjects."""
        rows = list(self.subjects.values())
        return {name: fmean(row[name] for row in rows) for name in rows[0]}


class Task(LightningModule, ABC):
    """A model that scores responses against images.

    Attributes:
        shapes: The sizes that it was built for.
        evaluation: The outcome of the latest validation or test.
        choices: What validation has decided, besides the epoch. A task that is given
            these before training follows them, and needs no validation.
        trainer_settings: `Trainer` arguments that the task dictates.
    """

    shapes: Shapes
    evaluation: Evaluation
    trainer_settings: ClassVar[dict[str, Any]] = {}

    def __init__(self, draws: int = 0) -> None:
        super().__init__()
        check_range("--model.draws", draws, 0, 10_000)
        self.draws = draws
        self.choices: dict[str, list[float]] = {}
        self._seen: list[tuple[Tensor, ...]] = []

    @abstractmethod
    def build(self, shapes: Shapes) -> None:
        """Keep `shapes` and make the parameters. `configure_model` calls this once."""
        self.shapes = shapes

    @abstractmethod
    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The brain's and the image's embedding of each row."""

    @abstractmethod
    def scores(self, brain: Tensor, image: Tensor) -> Tensor:
        """How well each brain embedding matches each image's, (brains, images)."""

    def describe(self, brain: Tensor, image: Tensor) -> dict[str, Tensor]:
        """Scalars to log after validation, given all its embeddings."""
        return {}

    def bounds_reached(self) -> list[str]:
        """The learned scalars that sit on a bound."""
        return []

    @property
    def data(self) -> Any:
        """The trainer's DataModule, if it has one."""
        return self.trainer.datamodule  # type: ignore[attr-defined]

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

    def predict_step(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self(batch)

    def validation_step(self, batch: Batch) -> None:
        self._seen.append((batch.subject, batch.image, *self(batch)))

    def test_step(self, batch: Batch) -> None:
        self.validation_step(batch)

    def on_validation_epoch_end(self) -> None:
        self._evaluate("val")

    def on_test_epoch_end(self) -> None:
        self._evaluate("test")

    def _evaluate(self, stage: str) -> None:
        """Score each subject's gallery. Every rank has seen all of it, once."""
        subject, ids, brain, image = map(torch.cat, zip(*self._seen, strict=True))
        self._seen.clear()
        rows = {self.shapes.subjects[s]: subject == s for s in subject.unique().tolist()}
        scores = {
            name: self.scores(brain[own].double(), image[own].double()).cpu()
            for name, own in rows.items()
        }
        smallest = min(map(len, scores.values()))
        n_way = min(smallest, getattr(self.data, "n_way", None) or smallest)
        subjects = {}
        for name, matrix in scores.items():
            metric = NWayRetrieval(n_way, self.draws, sync_on_compute=False)
            metric.update(matrix)
            subjects[name] = {k: float(v) for k, v in metric.compute().items()}
        # Devices may round differently, but all ranks must take the same decisions.
        subjects = self.trainer.strategy.broadcast(subjects)
        images = {name: ids[own].cpu() for name, own in rows.items()}
        self.evaluation = Evaluation(n_way, subjects, scores, images)
        for name, value in self.evaluation.mean.items():
            self.log(f"{stage}/{name}", value, prog_bar=name == "two_way")
        if stage == "val":
            self.log_dict(self.describe(brain, image))
