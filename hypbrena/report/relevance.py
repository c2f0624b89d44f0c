"""Which values of a response make its embedding agree with the image's, for any model.

With `b` and `y` the brain's and the image's embeddings, their agreement over a set of
responses `x` is the correlation

    r = Σ_n (b_n - b̄)·(y_n - ȳ) / sqrt(Σ ‖b_n - b̄‖² Σ ‖y_n - ȳ‖²).

The contribution of the value `i` is `Σ_n (x_ni - x̄_i) ∂r/∂x_ni`, with the denominator
held fixed. For a linear model that is its weight times its covariance with the image,
and the contributions add up to `r`.

A weight alone, a filter, can be large where there is only noise to cancel, or nothing
but its random start (Haufe et al. 2014). The product is near 0 there.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from data_modules.batches import Batch
from hypbrena.tasks import Task

WINDOW = 100
"""The milliseconds in a time window. Epochs over 2 s get a multiple of it."""

_MOST_WINDOWS = 20


def embeddings(task: Task, batches: Sequence[Batch]) -> tuple[Tensor, Tensor]:
    """The brain's and the image's embeddings of all rows."""
    with torch.no_grad():
        brain, image = zip(*(task(batch)[:2] for batch in batches), strict=True)
    return torch.cat(brain), torch.cat(image)


def contributions(task: Task, batches: Sequence[Batch], tokens: Sequence[int]) -> Tensor:
    """Each value's contribution to the agreement of whole embeddings, and of tokens.

    Args:
        task: The model, in evaluation mode.
        batches: One subject's responses.
        tokens: Places along the embeddings' axis 1. Each costs a backward pass.

    Returns:
        (*response, 1 + tokens), with the whole embeddings first.
    """
    brain, image = (side - side.mean(0) for side in embeddings(task, batches))
    parts = [slice(None), *(slice(token, token + 1) for token in tokens)]
    mean = torch.cat([batch.responses for batch in batches]).float().mean(0)
    totals = mean.new_zeros(len(parts), *mean.shape)
    targets = image.to(brain.dtype).split([len(batch.image) for batch in batches])
    for batch, target in zip(batches, targets, strict=True):
        x = batch.responses.to(mean.dtype, copy=True).requires_grad_()
        with torch.enable_grad():
            output = task(batch._replace(responses=x)).brain
            products = [(output[:, part] * target[:, part]).sum() for part in parts]
        for total, product in zip(totals, products, strict=True):
            (slope,) = torch.autograd.grad(product, x, retain_graph=True)
            total += ((x.detach() - mean) * slope).sum(0)
    sizes = torch.stack([brain[:, part].norm() * image[:, part].norm() for part in parts])
    return totals.movedim(0, -1) / sizes.clamp_min(1e-30)


def windows(times: np.ndarray | None, samples: int) -> tuple[np.ndarray, np.ndarray]:
    """The first sample of each time window, and the windows' bounds.

    With `times` in seconds, the bounds are in ms and fall on multiples of `WINDOW`.
    Without, there are ten windows, with bounds in samples.
    """
    if times is None:
        edges = np.unique(np.linspace(0, samples, 11).round().astype(int))
        return edges[:-1], edges
    at = (1000 * times).round(3)
    end = round(2 * at[-1] - at[-2], 2)
    width = WINDOW * math.ceil((end - at[0]) / (WINDOW * _MOST_WINDOWS))
    numbers, starts = np.unique(at // width, return_index=True)
    return starts, np.array([at[0], *(width * numbers[1:]), end])
