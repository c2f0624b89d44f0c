"""Mixing a batch's responses in pairs, and contrast with soft targets (BiMixCo)."""

from typing import NamedTuple

import torch
from scipy.special import betaincinv
from torch import Tensor, nn

from data_modules.errors import check_range

_QUANTILES = 4096


class Mix(NamedTuple):
    """How each row was mixed. Several ranks' fields can be joined row by row."""

    weight: Tensor
    """(batch,), the share of the row's own response."""
    offset: Tensor
    """(batch,), from the row to the one that gave the rest."""

    def targets(self) -> Tensor:
        """The share of each image's response in each row, (batch, batch)."""
        rows = torch.arange(len(self.weight), device=self.weight.device)
        own, other = rows[:, None] == rows, (rows + self.offset)[:, None] == rows
        return self.weight[:, None] * own + (1 - self.weight[:, None]) * other


class Mixer(nn.Module):
    """Blends responses with others of the same subject, by weights from Beta(α, α).

    Args:
        share: The probability that a row is mixed.
        alpha: The distribution's α. Below 1, most weights are near 0 or 1.

    Attributes:
        share: That probability as a tensor, so that a CUDA graph sees it change.
    """

    share: Tensor
    quantiles: Tensor

    def __init__(self, share: float = 0.5, alpha: float = 0.15) -> None:
        super().__init__()
        check_range("The share of mixed rows", share, 0, 1)
        check_range("The mixing weights' alpha", alpha, 0.1, 100)
        # A draw from a table can be compiled and replayed on any device.
        table = betaincinv(
            alpha, alpha, [(i + 0.5) / _QUANTILES for i in range(_QUANTILES)]
        )
        self.register_buffer("quantiles", torch.tensor(table.tolist()), persistent=False)
        self.register_buffer("share", torch.tensor(float(share)), persistent=False)

    def forward(self, responses: Tensor, subject: Tensor) -> tuple[Tensor, Mix]:
        """The mixed responses, (batch, ...), and how they were mixed."""
        rows = torch.arange(len(subject), device=subject.device)
        chance, key = torch.rand(2, len(rows), device=rows.device)
        drawn = self.quantiles[torch.randint_like(rows, _QUANTILES)]
        weight = torch.where(chance < self.share, drawn, 1)
        shuffled = key.argsort()
        shuffled = shuffled[subject[shuffled].argsort(stable=True)]
        partner = shuffled[subject.argsort(stable=True).argsort()]
        own = weight.reshape(-1, *[1] * (responses.ndim - 1))
        mixed = own * responses + (1 - own) * responses[partner]
        return mixed, Mix(weight, partner - rows)


def soft_info_nce(
    logits: Tensor, ids: Tensor, to_image: Tensor, to_brain: Tensor
) -> Tensor:
    """Symmetric InfoNCE with soft targets. With the identity for both it is `info_nce`.

    Args:
        logits: (batch, batch), responses by images.
        ids: Each column's image, (batch,). A repeat of an image that a row is drawn to
            is not one of its negatives.
        to_image: The targets of each row's softmax, shaped as `logits`.
        to_brain: Those of each column's softmax.
    """
    either = to_image + to_brain
    repeats = (either @ (ids[:, None] == ids).to(either) > 0) & (either == 0)
    kept = logits.masked_fill(repeats, -torch.inf)
    rows = to_image * (kept.logsumexp(1, keepdim=True) - logits)
    columns = to_brain * (kept.logsumexp(0, keepdim=True) - logits)
    return (rows + columns).sum() / (2 * len(ids))
