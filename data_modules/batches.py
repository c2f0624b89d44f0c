"""Batches, gathered by index from tensors that already lie on the device."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from data_modules.errors import InputError


@dataclass(frozen=True)
class Shapes:
    """What a model must know about the data in order to be built.

    Attributes:
        subjects: The subjects' names, in the order of `Batch.subject`.
        response: The shape of one response, (voxels,) or (channels, times).
        tokens: The number of tokens of an image.
        features: The width of an image token.
        held_out: The subjects who are tested with no training data of their own.
        labels: The labels' names, if batches carry labels in place of image features.
    """

    subjects: tuple[str, ...]
    response: tuple[int, ...]
    tokens: int
    features: int
    held_out: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()

    def require_trained_subjects(self, model: str) -> None:
        """Refuse held-out subjects, for a model that has weights for each subject."""
        if self.held_out:
            raise InputError(
                f"{model} has weights for each subject, and those of "
                f"{', '.join(self.held_out)} would never be trained. Set --data.held_out "
                "to null, or use a model that subjects share, as in the preset brena-loso."
            )


class Batch(NamedTuple):
    """Rows of responses with the images that caused them."""

    responses: Tensor
    """(batch, *shapes.response)."""
    subject: Tensor
    """(batch,), indices into `shapes.subjects`."""
    image: Tensor
    """(batch,), indices into the DataModule's `image_names`."""
    targets: Tensor
    """(batch, shapes.tokens, shapes.features), the backbone's tokens."""
    weights: Tensor
    """(batch, shapes.tokens), the tokens' perceptual weights, which sum to 1."""
    labels: Tensor
    """(batch, labels), true where the image has the label."""


class Targets(NamedTuple):
    """All images' tokens, perceptual weights and labels, as in `Batch`."""

    tokens: Tensor
    weights: Tensor
    labels: Tensor

    def batch(self, responses: Tensor, subject: Tensor, image: Tensor) -> Batch:
        """These rows, with their images' targets."""
        return Batch(responses, subject, image, *(x.index_select(0, image) for x in self))


class Rows(NamedTuple):
    """One subject's rows of one split."""

    responses: Tensor
    image: Tensor


class TrainBatches:
    """Shuffled batches of one fixed shape, with an equal share of each subject.

    An epoch covers the largest subject, and the others cycle. The order depends only on
    the seed and the epoch, and the ranks' batches together are one global batch.

    Args:
        subjects: Each subject's trials, by index.
        targets: All images' tokens and weights.
        batch_size: The global batch size. It is capped by the data, then rounded down
            to a multiple of subjects × ranks.
        seed: Seeds the order.
        epoch: Gives the number of the epoch that is starting.
        rank: This process's number.
        ranks: The number of processes.
    """

    def __init__(
        self,
        subjects: Mapping[int, Rows],
        targets: Targets,
        batch_size: int,
        seed: int,
        epoch: Callable[[], int],
        rank: int = 0,
        ranks: int = 1,
    ) -> None:
        self.subjects, self.targets = subjects, targets
        self.seed, self.epoch, self.rank, self.ranks = seed, epoch, rank, ranks
        self.largest = max(len(rows.image) for rows in subjects.values())
        self.share = min(batch_size // len(subjects), self.largest) // ranks
        self.batch_size = self.share * ranks * len(subjects)
        if self.batch_size < 2:
            raise InputError(
                f"A batch of {batch_size} cannot be shared by {len(subjects)} subjects "
                f"on {ranks} devices. Set --data.batch_size to at least "
                f"{max(2, len(subjects) * ranks)}."
            )

    def __len__(self) -> int:
        return math.ceil(self.largest / (self.share * self.ranks))

    def _order(self, subject: int) -> Tensor:
        """This rank's rows of one subject in each step, (steps, share)."""
        trials = len(self.subjects[subject].image)
        needed = len(self) * self.ranks * self.share
        random = np.random.default_rng([self.seed, self.epoch(), subject])
        passes = [random.permutation(trials) for _ in range(math.ceil(needed / trials))]
        order = np.concatenate(passes)[:needed].reshape(len(self), self.ranks, -1)
        return torch.as_tensor(order[:, self.rank], device=self.targets.tokens.device)

    def __iter__(self) -> Iterator[Batch]:
        plan = [(rows, self._order(s)) for s, rows in self.subjects.items()]
        images = torch.cat([rows.image[order] for rows, order in plan], 1)
        subject = (
            torch.tensor(list(self.subjects))
            .repeat_interleave(self.share)
            .to(images.device)
        )
        for step, image in enumerate(images):
            parts = [rows.responses.index_select(0, order[step]) for rows, order in plan]
            yield self.targets.batch(torch.cat(parts), subject, image)


class OrderedBatches:
    """Every row once, subject after subject, on every rank."""

    def __init__(self, subjects: Mapping[int, Rows], targets: Targets, size: int) -> None:
        self.subjects, self.targets, self.size = subjects, targets, size

    def __len__(self) -> int:
        return sum(
            math.ceil(len(rows.image) / self.size) for rows in self.subjects.values()
        )

    def __iter__(self) -> Iterator[Batch]:
        for subject, rows in self.subjects.items():
            for start in range(0, len(rows.image), self.size):
                responses, image = (x[start : start + self.size] for x in rows)
                yield self.targets.batch(responses, torch.full_like(image, subject), image)
