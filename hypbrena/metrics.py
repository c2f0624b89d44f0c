"""N-way retrieval in both directions, and the scores of labels."""

import numpy as np
import torch
from scipy.stats import hypergeom, rankdata
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.functional import classification
from torchmetrics.utilities import dim_zero_cat

from data_modules.errors import InputError

DIRECTIONS = ("brain_to_image", "image_to_brain")
TOP_K = (1, 5)


def _check_finite(scores: Tensor) -> None:
    if not scores.isfinite().all():
        raise InputError(
            "The model gives scores that are not finite, so it cannot be evaluated. "
            "Training has diverged: lower --model.lr."
        )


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
        _check_finite(scores)
        right = scores.diagonal()
        rivals = (
            torch.stack(
                [(scores >= right[:, None]).sum(1), (scores >= right).sum(0)]
            ).numpy(force=True)
            - 1
        )
        columns = [self._top_k(b, k, gallery) for b in rivals for k in TOP_K]
        columns.append(1 - rivals[0] / (gallery - 1))
        self.per_query.append(torch.tensor(np.stack(columns, 1), device=self.device))

    def _top_k(self, rivals: np.ndarray, k: int, gallery: int) -> np.ndarray:
        others, drawn = gallery - 1, self.n_way - 1
        if self.draws:
            size = (self.draws, len(rivals))
            random = np.random.default_rng(0)
            met = random.hypergeometric(rivals, others - rivals, drawn, size)
            return (met < k).mean(0)
        counts, where = np.unique(rivals, return_inverse=True)
        exact = np.exp(hypergeom.logpmf(np.arange(k)[:, None], others, counts, drawn))
        return exact.sum(0).round(10).clip(0, 1)[where]

    def compute(self) -> dict[str, Tensor]:
        means = dim_zero_cat(self.per_query).mean(0)
        return dict(zip(chance(self.n_way), means, strict=True))


def chance(n_way: int) -> dict[str, float]:
    """What guessing scores, under the names that `NWayRetrieval` gives."""
    top_k = {f"{d}_top{k}": min(1, k / n_way) for d in DIRECTIONS for k in TOP_K}
    return top_k | {"two_way": 0.5}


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
        _check_finite(logits)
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
        # Ranks keep the order of large logits, which a sigmoid would tie.
        ranks = torch.from_numpy(rankdata(logits.numpy(force=True), axis=0) / len(logits))
        columns = [(ranks[:, i], truths[:, i].cpu()) for i in scored.tolist()]
        ap = torch.stack([classification.binary_average_precision(*c) for c in columns])
        auc = torch.stack([classification.binary_auroc(*c) for c in columns])
        return {
            "map": ap.mean(),
            "auc": auc.mean(),
            "hamming": classification.binary_hamming_distance((logits > 0).long(), truths),
            "chance_map": _random_average_precision(shares[scored], len(truths)).mean(),
            "chance_auc": torch.tensor(0.5),
            "chance_hamming": shares.mean(),
            "scored": scored,
            "ap": ap,
        }


def _random_average_precision(shares: Tensor, n: int) -> Tensor:
    """The mean AP of all rankings of `n` images. It exceeds the positives' share."""
    positives, harmonic = shares * n, (1 / torch.arange(1, n + 1).to(shares)).sum()
    return (positives - 1 + (n - positives) * harmonic / n) / (n - 1)
