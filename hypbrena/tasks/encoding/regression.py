"""Kernel ridge regression in which each unit weighs the kernels and penalties itself.

Ridge with the kernel `K` and the penalty `λ` is the Bayesian answer if a unit's responses
to the images are drawn from `N(0, s (K + λ I))`. How likely they are under that law tells
which `K` and `λ` suit the unit, with no data held out.
"""

from collections.abc import Iterator, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from hypbrena.tasks.encoding.spectrum import Spectrum

PENALTIES = torch.logspace(-2, 3, 21)
"""For a kernel whose diagonal is about 1."""

_PRIOR_STEPS = 10


def decompose(kernel: Tensor) -> Spectrum:
    """A centred kernel's spectrum, with a constant feature that stands for the mean."""
    return Spectrum.of(kernel + 1)


class Regression:
    """The posterior mean over all kernels and `PENALTIES`, for each unit.

    The prior over them is fitted to all units together (empirical Bayes), so that a noisy
    unit leans on what the others show.

    Args:
        spectra: The kernels, from `decompose`.
        responses: Centred, (images, units).

    Attributes:
        posterior: (kernels, penalties, units), summing to 1 for each unit.
    """

    def __init__(self, spectra: Sequence[Spectrum], responses: Tensor) -> None:
        self.spectra, self.responses = spectra, responses
        self._rotated = [spectrum.rotate(responses) for spectrum in spectra]
        likelihood = torch.cat(list(map(self._evidence, spectra, self._rotated))).softmax(0)
        prior = torch.ones_like(likelihood[:, :1])
        for _ in range(_PRIOR_STEPS):
            posterior = F.normalize(likelihood * prior, p=1, dim=0)
            prior = posterior.mean(1, keepdim=True)
        self.posterior = posterior.to(responses).unflatten(0, (len(spectra), -1))

    def _inverses(self, spectrum: Spectrum) -> Tensor:
        """The eigenvalues of `(K + λ I)⁻¹` for each penalty."""
        return 1 / (spectrum.values + PENALTIES.to(spectrum.values)[:, None])

    def _evidence(self, spectrum: Spectrum, rotated: Tensor) -> Tensor:
        """The log-likelihood at the best `s`, up to a constant, (penalties, units)."""
        inverses = self._inverses(spectrum).double()
        energies = spectrum.energies(self.responses, rotated).double()
        misfit = (inverses @ energies).clamp_min(1e-30)
        volume = inverses.log() @ spectrum.counts().double()
        return (volume[:, None] - (len(self.responses) - 1) * misfit.log()) / 2

    def duals(self, basis: Tensor | None = None) -> Iterator[Tensor]:
        """Each kernel's coefficients, (images, units). `Σ kernel @ dual` predicts.

        With `basis`, (units, outputs), they predict along its columns instead.
        """
        parts = zip(self.spectra, self._rotated, self.posterior, strict=True)
        for spectrum, rotated, shares in parts:
            inverse = self._inverses(spectrum).T @ shares
            yield spectrum.times(inverse, self.responses, rotated, basis)

    def residuals(self) -> Tensor:
        """The errors at each image, had the regression been solved without that image."""
        total = torch.zeros_like(self.responses)
        parts = zip(self.spectra, self.duals(), self.posterior, strict=True)
        for spectrum, dual, shares in parts:
            diagonal = spectrum.diagonal(self._inverses(spectrum).T) @ shares
            total.addcdiv_(dual.mul_(shares.sum(0)), diagonal.clamp_min_(1e-20))
        return total
