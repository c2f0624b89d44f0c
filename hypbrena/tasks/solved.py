"""What models share that are solved in closed form, not trained by steps."""

from abc import abstractmethod
from typing import Any, ClassVar

from torch import Tensor

from data_modules.batches import Batch
from data_modules.errors import check_range
from hypbrena.tasks.matching import Matching

MOST_WEIGHTS = 2**30


class Solved(Matching):
    """A retrieval model with buffers for each subject, filled once and on one device."""

    trainer_settings: ClassVar[dict[str, Any]] = {
        "max_epochs": 1,
        "limit_train_batches": 1,
        "precision": "32-true",
    }
    distributable = False

    def __init__(self, draws: int) -> None:
        super().__init__()
        check_range("--model.draws", draws, 0, 10_000)
        self.draws = draws
        self.automatic_optimization = False

    @abstractmethod
    def solve(self) -> None:
        """Fill the buffers from all training images."""

    def configure_optimizers(self) -> None:
        return None

    def training_step(self, batch: Batch) -> None:
        """Solve at the first step; the batch is not used."""
        if not (self.current_epoch or self.trainer.fit_loop.batch_idx):
            self.solve()

    @staticmethod
    def affine(rows: Tensor, subject: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """Each row, flattened, through its own subject's `weight` and `bias`.

        One row may stand for all, and so may one subject.
        """
        rows, mapped = rows.flatten(1).to(weight.dtype), bias[subject]
        for each in subject.unique().tolist():
            mapped = mapped + (rows @ weight[each]).where(subject[:, None] == each, 0)
        return mapped
