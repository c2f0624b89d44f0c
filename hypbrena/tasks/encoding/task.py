"""Retrieval by an encoding model: which image would most likely evoke this response?"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from data_modules.batches import Batch, Shapes
from data_modules.errors import InputError, check_range
from hypbrena.objectives import Pairs
from hypbrena.tasks.encoding.design import Design
from hypbrena.tasks.encoding.kernels import Stimuli
from hypbrena.tasks.encoding.noise import Trials
from hypbrena.tasks.encoding.score import log_likelihoods, rescaled
from hypbrena.tasks.encoding.solver import Solution, choose, solve
from hypbrena.tasks.solved import MOST_WEIGHTS, Solved

FLOORS = (0.01, 0.03, 0.1, 0.3, 0.6, 1.0, 2.0, 4.0, 8.0, 16.0, 64.0)

MOST_IMAGES = 40_000
"""Of one subject. A kernel over so many takes 6.4 GB."""


class Encoding(Solved):
    """Predict each subject's responses from the image, and score by their likelihood.

    All is fitted to the training images, in closed form. docs/recipe.md has the method.

    Args:
        by_layer: Whether each unit weighs the layers of --data.layer for itself.
        fields: Each unit weighs this many × this many windows on the image, as its
            receptive field. At 0 it has none.
        floors: The floors under the noise's eigenvalues among which cross-validation
            chooses. A high one ignores the noise's correlations. Null means 11 from 0.01
            to 64.
        time_bins: For responses with times, the numbers of equal bins among which it
            chooses. Null keeps every sample.
        repeats: Whether an image's repeated trials help to estimate the noise.
        rank: The most dimensions in which responses and images are compared.
        draws: If above 0, estimate N-way accuracy from this many random draws of the
            distractors, in place of the exact mean.
    """

    brain_weight: Tensor
    brain_bias: Tensor
    image_weight: Tensor
    image_bias: Tensor
    signal: Tensor

    def __init__(
        self,
        by_layer: bool = True,
        fields: int = 3,
        floors: list[float] | None = None,
        time_bins: list[int] | None = None,
        repeats: bool = True,
        rank: int = 512,
        draws: int = 0,
    ) -> None:
        super().__init__(draws)
        check_range("--model.fields", fields, 0, 8)
        check_range("--model.rank", rank, 1, 2048)
        for floor in floors or ():
            check_range("Each of --model.floors", floor, 1e-4, 1e9)
        for count in time_bins or ():
            check_range("Each of --model.time_bins", count, 1)
        self.by_layer, self.fields, self.floors = by_layer, fields, floors or FLOORS
        self.time_bins, self.repeats, self.rank = time_bins, repeats, rank

    def build(self, shapes: Shapes) -> None:
        super().build(shapes)
        shapes.require_trained_subjects("The encoding model")
        subjects, units = len(shapes.subjects), math.prod(shapes.response)
        columns, rank = shapes.tokens * shapes.features, min(self.rank, units)
        if (weights := (units + columns) * rank) > MOST_WEIGHTS:
            raise InputError(
                f"The encoding model from {columns:,} features needs {weights:,} weights "
                f"a subject; the limit is {MOST_WEIGHTS:,}. Lower --data.grid or "
                "--model.rank."
            )
        for side, inputs in (("brain", units), ("image", columns)):
            self.register_buffer(f"{side}_weight", torch.zeros(subjects, inputs, rank))
            self.register_buffer(f"{side}_bias", torch.zeros(subjects, rank))
        self.register_buffer("signal", torch.zeros(subjects, rank))

    def _clear(self, rank: int) -> None:
        """Zero the buffers, and give them `rank` outputs, or the most that is allowed."""
        rank = min(rank, self.rank, math.prod(self.shapes.response))
        for name in Solution._fields:
            buffer = self.get_buffer(name)
            self.register_buffer(name, buffer.new_zeros(*buffer.shape[:-1], rank))

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        if (signal := state.get(f"{prefix}signal")) is not None and signal.ndim:
            self._clear(signal.shape[-1])
        super()._load_from_state_dict(state, prefix, *rest)

    def embed(self, batch: Batch) -> Pairs:
        """The whitened, rescaled response and its prediction, with one more coordinate.

        The brain's is its distance from the mean response in units of all responses'
        spread, which `scores` needs. The image's is 0.
        """
        brain = self.affine(
            batch.responses, batch.subject, self.brain_weight, self.brain_bias
        )
        image = self.affine(
            batch.targets, batch.subject, self.image_weight, self.image_bias
        )
        signal = self.signal[batch.subject]
        brain = rescaled(brain, signal)
        rarity = (brain / (1 + signal).sqrt()).norm(dim=1, keepdim=True)
        brain, image = torch.cat([brain, rarity], 1), F.pad(image, (0, 1))
        return Pairs(brain, image, batch.image, batch.weights)

    def scores(self, pairs: Pairs) -> tuple[Tensor, None]:
        """`log p(response | image) - log p(response)`, up to a constant.

        The second term changes no ranking of images, but lets responses be ranked too.
        """
        brain, rarity, image = pairs.brain[:, :-1], pairs.brain[:, -1:], pairs.image[:, :-1]
        return log_likelihoods(brain, image) + rarity.square() / 2, None

    def solve(self) -> None:
        channels, times = (*self.shapes.response, 1)[:2]
        bins = sorted({min(count, times) for count in self.time_bins or [times]})
        chosen = [self.choices.setdefault(name, []) for name in ("time_bins", "floors")]
        folded, design = not chosen[0] and len(bins) * len(self.floors) > 1, None
        training = self.data.rows("train")
        # Predictions span no more dimensions than there are images.
        self._clear(max(len(rows.image.unique()) for rows in training.values()))
        for subject, rows in training.items():
            images, shown = rows.image.unique(return_inverse=True)
            if design is None or not images.equal(design.stimuli.images):
                design = None  # Its memory is needed for the next.
                design = self._design(images, folded)
            responses = rows.responses.to(self.device, torch.float32)
            trials = Trials.of(
                responses.reshape(-1, channels, times), shown.to(self.device), self.repeats
            )
            if subject == len(chosen[0]):
                choice = choose(design, trials, bins, self.floors)
                for each, value in zip(chosen, choice, strict=True):
                    each.append(value)
            count, floor = (each[subject] for each in chosen)
            solution = solve(design, trials, int(count), floor, self.signal.shape[1])
            for name, values in solution._asdict().items():
                self.get_buffer(name)[subject, ..., : values.shape[-1]] = values

    def _design(self, images: Tensor, folded: bool) -> Design:
        if len(images) > MOST_IMAGES:
            raise InputError(
                f"A subject has {len(images):,} training images, but the encoding model "
                f"takes at most {MOST_IMAGES:,}. Lower --data.train_fraction."
            )
        stimuli = Stimuli(self.data.features, images, self.shapes.layers, self.device)
        return Design(stimuli, self.by_layer, self.fields, folded)
