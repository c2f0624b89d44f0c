"""Loss terms that objectives share."""

import torch
from torch import Tensor

from hypbrena.geometry import Bounded


def learned_temperature(start: float) -> Bounded:
    """What scores are divided by to give `info_nce` its logits."""
    return Bounded("temperature", start, 0.01, 100)


def info_nce(logits: Tensor, ids: Tensor) -> Tensor:
    """Symmetric InfoNCE (HypBrain's Eq. 8 and 9, with the positive in the denominator).

    Args:
        logits: (batch, batch), with the right pairs on the diagonal.
        ids: Each row's image, (batch,). Two rows that show the same image are not each
            other's negatives.
    """
    others = ~torch.eye(len(ids), dtype=torch.bool, device=ids.device)
    logits = logits.masked_fill((ids[:, None] == ids) & others, -torch.inf)
    both = (logits.logsumexp(0) + logits.logsumexp(1)) / 2
    return (both - logits.diagonal()).mean()
