"""Batches, gathered by index from tensors on the device, or streamed from the disk."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from data_modules.batches import Batch, Rows, Targets
from data_modules.errors import InputError
from data_modules.streaming import prefetched


class Source(NamedTuple):
    """One split's data.

    Attributes:
        subjects: Each subject's rows, by index.
        targets: All images' tokens, weights and labels.
        stream_to: If those are maps of files, the device to read batches ahead for.
    """

    subjects: Mapping[int, Rows]
    targets: Targets
    stream_to: torch.device | None = None


class Pick(NamedTuple):
    """One batch, not yet read: some subjects' responses, each with the rows to take."""

    parts: list[tuple[Tensor, Tensor]]
    subject: Tensor
    image: Tensor


class Batches(ABC):
    """A loader. A subclass says which rows make up each batch."""

    def __init__(self, source: Source) -> None:
        self.subjects, self.targets, self.stream_to = source

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def picks(self) -> Iterator[Pick]:
        """The batches of one pass."""

    def __iter__(self) -> Iterator[Batch]:
        if self.stream_to is None:
            return map(self._gather, self.picks())
        streamed = prefetched(self.picks(), self._buffers, self._read, self.stream_to)
        return map(Batch._make, streamed)

    def _gather(self, pick: Pick) -> Batch:
        responses = torch.cat([x.index_select(0, rows) for x, rows in pick.parts])
        return self.targets.batch(responses, pick.subject, pick.image)

    def _buffers(self, pick: Pick) -> list[Tensor]:
        pinned = self.stream_to is not None and self.stream_to.type == "cuda"
        return [
            torch.empty(len(pick.image), *x.shape[1:], dtype=x.dtype, pin_memory=pinned)
            for x in (pick.parts[0][0], pick.subject, pick.image, *self.targets)
        ]

    def _read(self, pick: Pick, buffers: list[Tensor]) -> None:
        responses, subject, image, *targets = buffers
        subject.numpy()[:], image.numpy()[:] = pick.subject.numpy(), pick.image.numpy()
        sources = [*pick.parts, *((x, pick.image) for x in self.targets)]
        places = [*responses.split([len(rows) for _, rows in pick.parts]), *targets]
        for (x, rows), place in zip(sources, places, strict=True):
            # NumPy starts no threads of its own, and in this mode makes no second copy.
            x.numpy().take(rows.numpy(), 0, out=place.numpy(), mode="clip")


class TrainBatches(Batches):
    """Shuffled batches of one fixed shape, with an equal share of each subject.

    An epoch covers the largest subject, and the others cycle. The order depends only on
    the seed and the epoch, and the ranks' batches together are one global batch.

    Args:
        source: The training trials.
        batch_size: The global batch size. It is capped by the data, then rounded down
            to a multiple of subjects × ranks.
        seed: Seeds the order.
        epoch: Gives the number of the epoch that is starting.
        rank: This process's number.
        ranks: The number of processes.
    """

    def __init__(
        self,
        source: Source,
        batch_size: int,
        seed: int,
        epoch: Callable[[], int],
        rank: int = 0,
        ranks: int = 1,
    ) -> None:
        super().__init__(source)
        subjects = source.subjects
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

    def picks(self) -> Iterator[Pick]:
        plan = [(rows, self._order(s)) for s, rows in self.subjects.items()]
        images = torch.cat([rows.image[order] for rows, order in plan], 1)
        subject = torch.tensor(list(self.subjects)).repeat_interleave(self.share)
        subject = subject.to(images.device)
        for step, image in enumerate(images):
            yield Pick([(x.responses, order[step]) for x, order in plan], subject, image)


class OrderedBatches(Batches):
    """Every row once, subject after subject, on every rank."""

    def __init__(self, source: Source, size: int) -> None:
        super().__init__(source)
        self.size = size

    def __len__(self) -> int:
        return sum(
            math.ceil(len(rows.image) / self.size) for rows in self.subjects.values()
        )

    def picks(self) -> Iterator[Pick]:
        for subject, (responses, images) in self.subjects.items():
            for rows in torch.arange(len(images), device=images.device).split(self.size):
                yield Pick(
                    [(responses, rows)], torch.full_like(rows, subject), images[rows]
                )
