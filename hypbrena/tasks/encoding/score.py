"""How well a prediction explains a response whose strength is not known.

Responses may be weaker or stronger than in training, as in another session, and with few
images the predictions come out too large. Both constants were chosen on validation images.
"""

import torch
from torch import Tensor

GAIN_SPREAD = 0.1
"""The standard deviation of the gain by which a prediction is multiplied, around 1."""

SCALE_PRIOR = 8
"""The belief that a response has the usual scale counts as so many of its dimensions."""


def rescaled(brain: Tensor, signal: Tensor) -> Tensor:
    """Each whitened response, brought near the length that training responses have.

    With few dimensions the length says more about the image than about the scale, and so
    less of it is taken out. Both arguments are (rows, outputs).
    """
    used = signal > 1e-6 * signal.amax(1, keepdim=True)
    count = used.sum(1, keepdim=True).clamp_min(1)
    power = (used * brain.square() / (1 + signal)).sum(1, keepdim=True) / count
    return brain / power.clamp_min(1e-12).sqrt() ** (count / (count + SCALE_PRIOR))


def log_likelihoods(brain: Tensor, image: Tensor) -> Tensor:
    """`log ∫ N(b; g p, I) N(g; 1, GAIN_SPREAD²) dg` for all pairs, up to a constant."""
    products, energy = brain @ image.T, image.square().sum(1)
    at_one = products - (brain.square().sum(1, keepdim=True) + energy) / 2
    widening = GAIN_SPREAD**2 * energy
    gained = (GAIN_SPREAD * (products - energy)).square() / (1 + widening)
    return at_one + (gained - torch.log1p(widening)) / 2
