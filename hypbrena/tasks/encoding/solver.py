"""Solving one subject's encoding model."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from hypbrena.tasks.encoding.design import Design
from hypbrena.tasks.encoding.noise import Noise, Trials, time_bins
from hypbrena.tasks.encoding.regression import Regression
from hypbrena.tasks.encoding.spectrum import Spectrum


class Solution(NamedTuple):
    """Two affine maps into one space, in which the noise has about the variance 1."""

    brain_weight: Tensor
    """(units, outputs)."""
    brain_bias: Tensor
    image_weight: Tensor
    """(tokens × features, outputs)."""
    image_bias: Tensor
    signal: Tensor
    """The variance of the images' embeddings along each output."""


def choose(
    design: Design, trials: Trials, bins: Sequence[int], floors: Sequence[float]
) -> tuple[int, float]:
    """The time bins and the floor that give held-out training images the best ranks."""
    if not design.folds:
        return bins[0], min(floors, key=lambda floor: abs(floor - 1))
    losses: dict[tuple[int, float], float] = defaultdict(float)
    for count in bins:
        binned = trials.binned(time_bins(trials.means.shape[2], count, trials.means.device))
        for train, held, spectra, across in design.folds:
            means = binned.means - binned.means[train].mean(0)
            noise = Noise(Regression(spectra, means[train]).residuals(), binned, train)
            whiten = noise.whitener(means)
            for floor in floors:
                white = whiten(floor)
                # One kernel ranks the choices as all would, in a fraction of the time.
                (dual,) = Regression(spectra[:1], white[train]).duals()
                predicted = across @ dual
                scores = white[held] @ predicted.T - predicted.square().sum(1) / 2
                ranks = (scores >= scores.diagonal()[:, None]).sum(1)
                losses[count, floor] += float(ranks.log().sum())
    return min(losses, key=losses.__getitem__)


def solve(design: Design, trials: Trials, bins: int, floor: float, rank: int) -> Solution:
    """Regress, whiten by the errors, regress again, and keep up to `rank` directions."""
    _, channels, times = trials.means.shape
    binning = time_bins(times, bins, trials.means.device)
    binned = trials.binned(binning)
    means = binned.means - binned.means.mean(0)
    everything = torch.arange(len(means), device=means.device)
    noise = Noise(Regression(design.spectra, means).residuals(), binned, everything)
    white = noise.whitener(means)(floor)
    regression = Regression(design.spectra, white)

    # Predictions for unseen images vary as these do, and so mostly along their first axes.
    residuals = regression.residuals()
    values, vectors = Spectrum.of_rows(white - residuals)
    signal, basis = values[:-1][:rank], vectors[:, :rank]
    left = (residuals @ basis).square().mean(0) @ signal / signal.sum()
    left = left.nan_to_num(1).clamp_min(1e-12)
    basis, signal = basis / left.sqrt(), signal / left

    brain = (binning @ noise.weights(basis, floor).unflatten(0, (channels, bins))).flatten(
        0, 1
    )
    image = design.weights(regression, basis).flatten(0, 1)
    brain_centre, image_centre = trials.means.mean(0), design.stimuli.centre
    return Solution(
        brain,
        -brain_centre.flatten() @ brain,
        image,
        -image_centre.flatten() @ image,
        signal,
    )
