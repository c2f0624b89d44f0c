"""N-way retrieval in both directions, and the scores of labels."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from data_modules.errors import InputError
from hypbrena.ranking import accuracies, chance, random_average_precision, ranks

_DIVERGED = (
    "The model gives scores that are not finite, so it cannot be evaluated. "
    "Training has diverged: lower --model.lr."
)


def finite_ranks(scores: Tensor) -> np.ndarray:
    """`ranks` of scores that must be finite. A GPU is waited for once."""
    # On busy cores, waking torch's threads takes a hundred times as long as this work.
    xp: Any = np if scores.is_cpu else torch
    x = xp.asarray(scores.detach().double())
    # The right item counts itself, so 0 is free to mean scores that are not finite.
    found = torch.as_tensor(ranks(x, xp) * xp.isfinite(x).all()).numpy(force=True)
    if not found.all():
        raise InputError(_DIVERGED)
    return found


class NWayRetrieval(Metric):
    """Top-1 and top-5 accuracy among `n_way` candidates, and two-way accuracy.

    A query's rivals are the other gallery items that score at least as high as the
    right one, so ties count against it. Its top-k accuracy is the hypergeometric
    probability that fewer than k of `n_way - 1` random distractors are rivals: the
    exact mean over all draws.

    `update` takes one gallery's scores, (brains, images), with the right pairs on the
    diagonal. `compute` gives means over all queries so far, as fractions. `two_way`
    is the share of distractors below the right image, from brain to image.

    Args:
        n_way: The number of candidates, the right one included.
        draws: If above 0, estimate top-k accuracy from this many seeded random draws
            of the distractors, as the papers do.
    """

    higher_is_better = True
    full_state_update = False
    per_query: list[Tensor]

    def __init__(self, n_way: int, draws: int = 0, sync_on_compute: bool = True) -> None:
        super().__init__(sync_on_compute=sync_on_compute)
        self.n_way, self.draws = n_way, draws
        self.add_state("per_query", [], dist_reduce_fx="cat")

    def update(self, scores: Tensor) -> None:
        gallery = len(scores)
        if scores.shape != (gallery, gallery) or not 2 <= self.n_way <= gallery:
            raise ValueError(
                f"{self.n_way}-way retrieval needs a square matrix of at least that "
                f"size, and at least 2 ways; the scores are {tuple(scores.shape)}."
            )
        columns = accuracies(finite_ranks(scores), self.n_way, self.draws)
        self.per_query.append(torch.from_numpy(columns.T.copy()).to(self.device))

    def compute(self) -> dict[str, Tensor]:
        means = dim_zero_cat(self.per_query).mean(0)
        return dict(zip(chance(self.n_way), means, strict=True))


class LabelScores(Metric):
    """Macro mAP and AUC, and the Hamming loss at probability 0.5.

    mAP and AUC are over the labels that have both classes, as the others have neither.
    `update` takes logits and 0/1 truths, both (images, labels). `compute` also gives those
    labels' indices, `scored`, each one's `ap`, and with `chance_` what a random
    ranking scores on average, or for the Hamming loss a prediction of no label.
    """

    full_state_update = False
    logits: list[Tensor]
    truths: list[Tensor]

    def __init__(self, sync_on_compute: bool = True) -> None:
        super().__init__(sync_on_compute=sync_on_compute)
        self.add_state("logits", [], dist_reduce_fx="cat")
        self.add_state("truths", [], dist_reduce_fx="cat")

    def update(self, logits: Tensor, truths: Tensor) -> None:
        if not torch.stack(logits.aminmax()).isfinite().all():
            raise InputError(_DIVERGED)
        self.logits.append(logits)
        self.truths.append(truths.long())

    def compute(self) -> dict[str, Tensor]:
        logits, truths = dim_zero_cat(self.logits), dim_zero_cat(self.truths)
        shares = truths.double().mean(0)
        (scored,) = torch.where((shares > 0) & (shares < 1))
        if not len(scored):
            raise InputError(
                f"No label is both present and absent among these {len(truths)} images, so "
                "mAP and AUC are undefined. Add images, or raise --data.val_fraction."
            )
        ap, auc = _ranking_scores(logits.T[scored], truths.T[scored])
        return {
            "map": ap.mean(),
            "auc": auc.mean(),
            "hamming": ((logits > 0) != truths).double().mean(),
            "chance_map": random_average_precision(shares[scored], len(truths)).mean(),
            "chance_auc": torch.tensor(0.5),
            "chance_hamming": shares.mean(),
            "scored": scored,
            "ap": ap,
        }


def _ranking_scores(logits: Tensor, truths: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's average precision and AUC. As in scikit-learn, ties share a threshold."""
    n, (logits, order) = logits.shape[1], logits.sort()
    truths = truths.gather(1, order).double()
    positives = truths.sum(1)
    below, up_to = (torch.searchsorted(logits, logits, right=r) for r in (False, True))
    found = truths.flip(1).cumsum(1).flip(1).gather(1, below)
    ap = (truths * found / (n - below)).sum(1) / positives
    mean_rank = (truths * (below + up_to)).sum(1) / (2 * positives)
    return ap, (mean_rank - positives / 2) / (n - positives)
