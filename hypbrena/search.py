"""The best of very many candidates, whose scores come a few columns at a time."""

from collections.abc import Iterable

import torch
from torch import Tensor

from data_modules.errors import InputError


def best_matches(
    parts: Iterable[Tensor], top: int, own: Tensor, right: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Search a score matrix without ever holding it.

    Args:
        parts: Its columns, in order, each part (queries, some).
        top: How many matches to keep.
        own: The column of each query's right candidate, or -1, (queries,).
        right: That candidate's score, (queries,).

    Returns:
        The best scores and their columns, (queries, top), and each right candidate's
        rank, with ties counting against it, or 0 where there is none.
    """
    best, where = right.new_empty(len(own), 0), own.new_empty(len(own), 0)
    ranks, seen = torch.ones_like(own), 0
    for scores in parts:
        if not scores.isfinite().all():
            raise InputError(
                "The model's scores are not finite. Give responses in the units of those "
                "that it was trained on."
            )
        columns = seen + torch.arange(scores.shape[1], device=own.device)
        seen += len(columns)
        ranks += ((scores >= right[:, None]) & (columns != own[:, None])).sum(1)
        best, order = torch.cat([best, scores], 1).topk(min(top, seen))
        where = torch.cat([where, columns.expand_as(scores)], 1).gather(1, order)
    return best, where, ranks * (own >= 0)
