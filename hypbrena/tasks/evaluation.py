"""The outcome of a validation or a test, whatever the task."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

Metrics = dict[str, dict[str, float]]
"""Each subject's metrics, by name."""


@dataclass(frozen=True)
class Evaluation:
    """The outcome of one pass over a split.

    Attributes:
        subjects: Each subject's metrics.
        mean: Their mean, without any subjects that are inherited from a base run.
        chance: What guessing gives.
        scores: Each subject's scores, a row for each response. The columns are the same
            images in the same order, or the labels.
        images: The image of each of those rows, as in `Batch.image`.
        details: What else `results.json` says of it, such as `n_way`.
    """

    subjects: Metrics
    mean: dict[str, float]
    chance: dict[str, float]
    scores: dict[str, Tensor]
    images: dict[str, Tensor]
    details: dict[str, Any]

    def summary(self) -> dict[str, Any]:
        """As `results.json` holds it."""
        return {
            "subjects": self.subjects,
            "mean": self.mean,
            "chance": self.chance,
        } | self.details
