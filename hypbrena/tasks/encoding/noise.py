"""The responses' side of an encoding model: their means, and the noise around those."""

from collections.abc import Callable
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from hypbrena.tasks.encoding.spectrum import Spectrum

_CHUNK = 2**22
"""Channels are grouped about so many values at a time, as EEG trials take gigabytes."""


class Trials(NamedTuple):
    """One subject's training responses, as (rows, channels, times) or flattened."""

    means: Tensor
    """A row for each image."""
    deviations: Tensor
    """Repeated trials less their image's mean, scaled to vary as that mean does."""
    shown: Tensor
    """The row of `means` that each deviation belongs to."""

    @classmethod
    def of(cls, responses: Tensor, shown: Tensor, repeats: bool) -> Self:
        """Group `responses` by `shown`. Without `repeats`, there are no deviations."""
        order, counts = shown.argsort(stable=True), shown.bincount()
        repeated = (counts[shown] > 1) & repeats
        shown = shown[repeated]
        scale = (counts[shown] - 1).rsqrt()[:, None, None]
        means = responses.new_empty(len(counts), *responses.shape[1:])
        deviations = responses[repeated]
        step = max(1, _CHUNK // responses[:, 0].numel())
        parts = (each.split(step, 1) for each in (responses, means, deviations))
        for part, mean, deviation in zip(*parts, strict=True):
            # Unlike `index_add`, this gives the same bits each time on a GPU too.
            mean.copy_(torch.segment_reduce(part[order], "mean", lengths=counts))
            deviation.sub_(mean[shown]).mul_(scale)
        return cls(means, deviations, shown)

    def binned(self, bins: Tensor) -> Self:
        """Times averaged by the matrix from `time_bins`, and flattened with channels."""
        means, deviations = ((x @ bins).flatten(1) for x in self[:2])
        return self._replace(means=means, deviations=deviations)


def time_bins(times: int, bins: int, device: torch.device) -> Tensor:
    """The matrix, (times, bins), that averages samples into equal bins."""
    return F.adaptive_avg_pool1d(torch.eye(times, device=device), bins)


class Noise:
    """The covariance of what an encoding model leaves unexplained.

    Args:
        residuals: The model's errors, (images, units).
        trials: Flattened. Their deviations have up to half the say: they are many and
            independent of the fit, but do not show where the model itself is wrong.
        images: The rows of `trials.means` that may be used.
    """

    def __init__(self, residuals: Tensor, trials: Trials, images: Tensor) -> None:
        usable = torch.isin(trials.shown, images)
        count = int(usable.sum())
        freedom = count - len(trials.shown[usable].unique())
        share, total = min(0.5, freedom / (freedom + len(images))), count + len(images)
        rows = torch.cat([residuals, trials.deviations[usable]])
        rows[: len(images)] *= ((1 - share) * total / len(images)) ** 0.5
        rows[len(images) :] *= (share * total / max(count, 1)) ** 0.5
        deviation = rows.norm(dim=0) / total**0.5
        # A constant unit is left out.
        self.scale = deviation.reciprocal().where(deviation > 1e-6 * deviation.max(), 0)
        self.correlations = Spectrum.of_rows(rows.mul_(self.scale))

    def _decorrelator(self, columns: Tensor) -> Callable[[float], Tensor]:
        found = self.correlations
        rotated = found.rotate(columns)
        return lambda floor: found.times(
            found.values.clamp_min(floor).rsqrt()[:, None], columns, rotated
        )

    def whitener(self, responses: Tensor) -> Callable[[float], Tensor]:
        """Gives (rows, units) with white noise, each column still near its unit.

        Its argument is a floor to which the correlations' eigenvalues are first raised, as
        small ones are badly estimated. A high floor only scales each unit.
        """
        decorrelate = self._decorrelator((responses * self.scale).T)
        return lambda floor: decorrelate(floor).T

    def weights(self, basis: Tensor, floor: float) -> Tensor:
        """The matrix, (units, outputs), that whitens and then multiplies by `basis`."""
        return self.scale[:, None] * self._decorrelator(basis)(floor)
