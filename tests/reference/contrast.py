"""Symmetric InfoNCE, in which two rows with one image are not each other's negatives."""

import torch
import torch.nn.functional as F


def info_nce(logits, ids):
    pairs = torch.arange(len(ids), device=ids.device)
    repeated = (ids[:, None] == ids[None]) & (pairs[:, None] != pairs[None])
    logits = logits.masked_fill(repeated, -torch.inf)
    return (F.cross_entropy(logits, pairs) + F.cross_entropy(logits.T, pairs)) / 2
