"""One global batch from the batches of several ranks."""

import torch
import torch.distributed as dist
from torch import Tensor


@torch.compiler.disable
def gather_rows(rows: Tensor) -> Tensor:
    """All ranks' rows, joined, for a loss that every rank computes in full.

    Only a rank's own rows carry a gradient. DDP then averages over ranks where a sum is
    due, so that gradient is multiplied by their number.
    """
    ranks = dist.get_world_size()
    parts = [torch.empty_like(rows) for _ in range(ranks)]
    dist.all_gather(parts, rows.detach().contiguous())
    parts[dist.get_rank()] = rows + (ranks - 1) * (rows - rows.detach())
    return torch.cat(parts)
