"""What all tasks share: being sized from the data, and being evaluated."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache
from statistics import fmean
from typing import Any, ClassVar

import torch
from lightning import LightningModule
from lightning.pytorch.trainer.states import TrainerFn
from torch import Tensor

from data_modules.batches import Batch, Shapes
from data_modules.errors import InputError, check_range
from hypbrena.metrics import NWayRetrieval
from hypbrena.objectives import Pairs

FORMAT = 1
"""The version of a checkpoint's contents."""

MONITOR = "val/two_way"
"""The logged score by which validation decides."""

Metrics = dict[str, dict[str, float]]


@dataclass(frozen=True)
class Evaluation:
    """The outcome of one pass over a split.

    Attributes:
        n_way: The number of candidates behind the top-k accuracies.
        subjects: Each subject's metrics.
        scores: Each subject's scores, (brains, images), right pairs on the diagonal.
        images: Each subject's images in that order, as in `Batch.image`.
        without_local: Each subject's metrics with no local score, if there is one.
    """

    n_way: int
    subjects: Metrics
    scores: dict[str, Tensor]
    images: dict[str, Tensor]
    without_local: Metrics | None

    @property
    def mean(self) -> dict[str, float]:
        """The metrics, averaged over subjects."""
        return mean(self.subjects)


def mean(subjects: Metrics) -> dict[str, float]:
    """Each metric, averaged over subjects."""
    rows = list(subjects.values())
    return {name: fmean(row[name] for row in rows) for name in rows[0]}


class Task(LightningModule, ABC):
    """A model that scores responses against images.

    Attributes:
        shapes: The sizes that it was built for.
        evaluation: The outcome of the latest validation or test.
        choices: What validation has decided, besides the epoch. A task that is given
            these before training follows them, and needs no validation.
        trainer_settings: `Trainer` arguments that the task dictates.
        distributable: Whether it can train on several devices.
    """

    shapes: Shapes
    evaluation: Evaluation
    trainer_settings: ClassVar[dict[str, Any]] = {}
    distributable: ClassVar[bool] = True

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
    def embed(self, batch: Batch) -> Pairs:
        """The brain's and the image's embedding of each row."""

    def forward(self, batch: Batch) -> Pairs:
        return self.embed(batch)

    @abstractmethod
    def scores(self, pairs: Pairs) -> tuple[Tensor, Tensor | None]:
        """`Objective.scores` and `Objective.local_scores`."""

    def alphas(self) -> Sequence[float]:
        """The local score's weights among which validation chooses, the preferred first."""
        return (0.0,)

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
        """Score each subject's gallery. Every rank has seen all of it, once."""
        subject, *parts = map(torch.cat, zip(*self._seen, strict=True))
        self._seen.clear()
        rows = {self.shapes.subjects[s]: subject == s for s in subject.unique().tolist()}
        terms, images = {}, {}
        for name, own in rows.items():
            brain, image, images[name], weights = (part[own] for part in parts)
            terms[name] = self.scores(
                Pairs(brain.double(), image.double(), images[name], weights)
            )
        smallest = min(map(len, images.values()))
        n_way = min(smallest, getattr(self.data, "n_way", None) or smallest)

        def combined(alpha: float) -> dict[str, Tensor]:
            return {
                name: main if local is None else main + alpha * local
                for name, (main, local) in terms.items()
            }

        @cache
        def measured(alpha: float) -> Metrics:
            subjects = {}
            for name, scores in combined(alpha).items():
                metric = NWayRetrieval(n_way, self.draws, sync_on_compute=False)
                metric.update(scores)
                subjects[name] = {k: float(v) for k, v in metric.compute().items()}
            # Devices may round differently, but all ranks must take the same decisions.
            return self.trainer.strategy.broadcast(subjects)

        has_local = any(local is not None for _, local in terms.values())
        if has_local and self.deciding:
            best = max(self.alphas(), key=lambda alpha: mean(measured(alpha))["two_way"])
            self.choices["alpha"] = [best]
            self.log("alpha", best)
        (alpha,) = self.choices.get("alpha", [0.0])
        without_local = measured(0.0) if has_local else None
        self.evaluation = Evaluation(
            n_way, measured(alpha), combined(alpha), images, without_local
        )
        for name, value in self.evaluation.mean.items():
            self.log(f"{stage}/{name}", value, prog_bar=name == "two_way")
        if stage == "val":
            self.log_dict(self.describe(Pairs(*parts)))
