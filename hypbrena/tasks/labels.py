"""Telling what was in the image."""

from collections.abc import Callable
from typing import Any

from data_modules.batches import Shapes
from data_modules.errors import InputError
from hypbrena.geometry import Space
from hypbrena.metrics import LabelScores
from hypbrena.objectives import Hyperplanes, Objective, Pairs
from hypbrena.tasks.evaluation import Evaluation
from hypbrena.tasks.network import Network

_METRICS = ("map", "auc", "hamming")


class Labels(Network):
    """Train an encoder to give the labels of the image that was seen.

    Args:
        objective: The pooling, classifier and loss.
    """

    criterion = "map"
    needs_labels = True

    def __init__(
        self,
        objective: Callable[[Shapes, Space, int], Objective] = Hyperplanes,
        **network: Any,
    ) -> None:
        super().__init__(objective=objective, **network)

    def build(self, shapes: Shapes) -> None:
        if not shapes.labels:
            raise InputError("The label task needs labels. Set the data's labels to true.")
        super().build(shapes)

    def measure(self, subjects: dict[str, Pairs]) -> Evaluation:
        subjects = {name: pairs.double() for name, pairs in subjects.items()}
        logits = {name: self.objective.scores(pairs) for name, pairs in subjects.items()}
        metrics, guessing, precisions = {}, {}, {}
        for name, pairs in subjects.items():
            metric = LabelScores(sync_on_compute=False)
            metric.update(logits[name].cpu(), pairs.image.cpu())
            values = metric.compute()
            metrics[name] = {key: float(values[key]) for key in _METRICS}
            guessing[name] = {key: float(values[f"chance_{key}"]) for key in _METRICS}
            # torchmetrics turns a list of one into a scalar.
            scored = (self.shapes.labels[i] for i in values["scored"].reshape(-1).tolist())
            precisions[name] = dict(
                zip(scored, values["ap"].reshape(-1).tolist(), strict=True)
            )
        counts = {name: len(own) for name, own in precisions.items()}
        images = {name: pairs.ids for name, pairs in subjects.items()}
        details = {"labels_scored": counts, "average_precision": precisions}
        metrics = self.agreed(metrics)
        return Evaluation(
            metrics, self.mean(metrics), self.mean(guessing), logits, images, details
        )
