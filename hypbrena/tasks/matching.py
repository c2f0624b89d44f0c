"""Evaluation by retrieval, which trained networks and ridge share."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cache
from typing import Any

from torch import Tensor

from data_modules.batches import Shapes
from data_modules.errors import InputError
from hypbrena.metrics import NWayRetrieval, finite_ranks
from hypbrena.objectives import Pairs
from hypbrena.ranking import chance
from hypbrena.tasks.base import Task
from hypbrena.tasks.evaluation import Evaluation, Metrics


def _combined(main: Tensor, local: Tensor | None, alpha: float) -> Tensor:
    return main if local is None else main + alpha * local


class Matching(Task):
    """A task that scores each response against each image of its subject's gallery."""

    criterion = "two_way"
    draws: int

    @abstractmethod
    def scores(self, pairs: Pairs) -> tuple[Tensor, Tensor | None]:
        """`Objective.scores` and `Objective.local_scores`."""

    def alphas(self) -> Sequence[float]:
        """The local score's weights among which validation chooses, the preferred first."""
        return (0.0,)

    @property
    def alpha(self) -> float:
        """The one that it has chosen."""
        return self.choices.get("alpha", [0.0])[0]

    def match(self, pairs: Pairs) -> Tensor:
        """The scores by which evaluation ranks."""
        return _combined(*self.scores(pairs), self.alpha)

    def build(self, shapes: Shapes) -> None:
        if shapes.labels:
            raise InputError(
                "Retrieval needs image features. Set the data's labels to false."
            )
        super().build(shapes)

    def measure(self, subjects: dict[str, Pairs]) -> Evaluation:
        terms = {name: self.scores(pairs.double()) for name, pairs in subjects.items()}
        images = {name: pairs.ids for name, pairs in subjects.items()}
        smallest = min(map(len, images.values()))
        n_way = min(smallest, getattr(self.data, "n_way", None) or smallest)

        def combined(alpha: float) -> dict[str, Tensor]:
            return {name: _combined(*own, alpha) for name, own in terms.items()}

        @cache
        def measured(alpha: float) -> Metrics:
            metrics = {}
            for name, scores in combined(alpha).items():
                metric = NWayRetrieval(n_way, self.draws, sync_on_compute=False)
                metric.update(scores)
                metrics[name] = {k: float(v) for k, v in metric.compute().items()}
            return self.agreed(metrics)

        def for_pooling(alpha: float) -> dict[str, Any]:
            """What lets a fold be scored again among as few images as the smallest has."""
            if not getattr(self.data, "fold", None) or self.deciding:
                return {}
            scores = combined(alpha)
            return {"ranks": {name: finite_ranks(scores[name]).tolist() for name in scores}}

        details: dict[str, Any] = {"n_way": n_way, "draws": self.draws}
        if any(local is not None for _, local in terms.values()):
            details["without_local"] = {
                "subjects": measured(0.0),
                "mean": self.mean(measured(0.0)),
            } | for_pooling(0.0)
            if self.deciding:
                best = max(
                    self.alphas(), key=lambda alpha: self.mean(measured(alpha))["two_way"]
                )
                self.choices["alpha"] = [best]
                self.log("alpha", best)
        metrics = measured(self.alpha)
        return Evaluation(
            metrics,
            self.mean(metrics),
            chance(n_way),
            combined(self.alpha),
            images,
            details | for_pooling(self.alpha),
        )
