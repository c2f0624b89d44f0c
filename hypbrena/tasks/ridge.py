"""Ridge regression from responses to image features: the yardstick."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from data_modules.batches import Batch, Rows, Shapes
from data_modules.errors import InputError, check_range
from hypbrena.geometry.precision import unit
from hypbrena.geometry.spaces import cosines
from hypbrena.metrics import NWayRetrieval
from hypbrena.objectives import Pairs
from hypbrena.tasks.solved import MOST_WEIGHTS, Solved


class Ridge(Solved):
    """One linear map a subject, solved in closed form and scored by cosine.

    It maps each training image's mean response to the image's tokens, flattened, scaled
    to length 1 and centred on the subject's training images.

    Args:
        penalties: The penalties to try. Each subject takes the one with the best
            two-way accuracy on validation. Null means 15 from 0.1 to a million, times
            the power of 100 that is nearest to the responses' variance.
        draws: If above 0, estimate N-way accuracy from this many random draws of the
            distractors, in place of the exact mean.
    """

    weight: Tensor
    bias: Tensor
    centre: Tensor

    def __init__(self, penalties: list[float] | None = None, draws: int = 0) -> None:
        super().__init__(draws)
        self.penalties = penalties
        for penalty in penalties or ():
            check_range("A ridge penalty", penalty, 1e-9)

    def build(self, shapes: Shapes) -> None:
        super().build(shapes)
        shapes.require_trained_subjects("Ridge")
        subjects, inputs = len(shapes.subjects), math.prod(shapes.response)
        outputs = shapes.tokens * shapes.features
        if subjects * inputs * outputs > MOST_WEIGHTS:
            raise InputError(
                f"Ridge from {inputs:,} values to {outputs:,} needs "
                f"{subjects * inputs * outputs:,} weights; the limit is {MOST_WEIGHTS:,}. "
                "Lower --data.grid: 0 keeps the class token alone."
            )
        self.register_buffer("weight", torch.zeros(subjects, inputs, outputs))
        self.register_buffer("bias", torch.zeros(subjects, outputs))
        self.register_buffer("centre", torch.zeros(subjects, outputs))

    def embed(self, batch: Batch) -> Pairs:
        brain = self.affine(batch.responses, batch.subject, self.weight, self.bias)
        image = _unit(batch.targets) - self.centre[batch.subject]
        return Pairs(brain, image, batch.image, batch.weights)

    def scores(self, pairs: Pairs) -> tuple[Tensor, None]:
        return cosines(pairs.brain, pairs.image), None

    def solve(self) -> None:
        chosen = self.choices.setdefault("penalties", [])
        validation = {} if chosen else self.data.rows("val")
        for subject, rows in self.data.rows("train").items():
            x, y = self._examples(rows)
            mean, centre = x.mean(0), y.mean(0)
            solve = _solver(x - mean, y - centre)
            if validation:
                x, y = self._examples(validation[subject])
                penalties = self.penalties or _usual_penalties(rows.responses)
                chosen.append(_choose(penalties, solve, x - mean, y - centre))
            weight = solve(chosen[subject])
            self.weight[subject], self.bias[subject] = weight, -mean @ weight
            self.centre[subject] = centre

    def _examples(self, rows: Rows) -> tuple[Tensor, Tensor]:
        """Each image's mean response and its target, in float64."""
        images, shown, counts = rows.image.unique(return_inverse=True, return_counts=True)
        responses = rows.responses.flatten(1)
        sums = responses.new_zeros(len(images), responses.shape[1])
        means = sums.index_add_(0, shown, responses).to(self.device, torch.float64)
        targets = _unit(self.data.features[images].to(self.device))
        return means / counts.to(means)[:, None], targets


def _unit(tokens: Tensor) -> Tensor:
    return unit(tokens.flatten(1).double())


def _usual_penalties(responses: Tensor) -> list[float]:
    """A penalty has the responses' units squared, which a few hundred rows tell."""
    variance = float(responses[:: 1 + len(responses) // 256].double().var(0).mean())
    shift = 2 * round(math.log(variance or 1, 100))
    return [10 ** (i / 2 + shift) for i in range(-2, 13)]


def _solver(x: Tensor, y: Tensor) -> Callable[[float], Tensor]:
    """Ridge's weights for any penalty, from one decomposition of the smaller Gram."""
    wide = x.shape[1] > x.shape[0]
    values, vectors = torch.linalg.eigh(x @ x.T if wide else x.T @ x)
    rotated = vectors.T @ (y if wide else x.T @ y)

    def solve(penalty: float) -> Tensor:
        solution = vectors @ (rotated / (values.clamp_min(0)[:, None] + penalty))
        return x.T @ solution if wide else solution

    return solve


def _choose(
    penalties: Sequence[float], solve: Callable[[float], Tensor], x: Tensor, y: Tensor
) -> float:
    def two_way(penalty: float) -> float:
        metric = NWayRetrieval(2, sync_on_compute=False)
        return float(metric(cosines(x @ solve(penalty), y).cpu())["two_way"])

    return max(penalties, key=two_way)
