"""Retrieval with a trained network."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from data_modules.errors import check_range
from hypbrena.objectives import Pairs
from hypbrena.tasks.matching import Matching
from hypbrena.tasks.network import Network


class Retrieval(Network, Matching):
    """Train an encoder so that a response is closest to the image that caused it.

    Args:
        draws: If above 0, estimate N-way accuracy from this many random draws of the
            distractors, in place of the exact mean.
    """

    def __init__(self, draws: int = 0, **network: Any) -> None:
        super().__init__(**network)
        check_range("--model.draws", draws, 0, 10_000)
        self.draws = draws

    def scores(self, pairs: Pairs) -> tuple[Tensor, Tensor | None]:
        return self.objective.scores(pairs), self.objective.local_scores(pairs)

    def alphas(self) -> Sequence[float]:
        frozen = self.inheritance and self.inheritance.freeze
        return [self.alpha] if frozen else self.objective.alphas

    def describe(self, pairs: Pairs) -> dict[str, Tensor]:
        values = super().describe(pairs)
        for side, points in (("brain", pairs.brain), ("image", pairs.image)):
            values |= {f"{side}/{k}": v for k, v in self.space.describe(points).items()}
        return values
