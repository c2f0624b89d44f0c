"""BRENA, literally, from a plain dict of a `Retrieval` task's parameters."""

import torch
import torch.nn.functional as F

from tests.reference.contrast import info_nce


def linear(p, name, x):
    return x @ p[f"{name}.weight"].T + p[f"{name}.bias"]


def encode(p, s, tokens):
    """Signals (batch, channels, times) to the adapted tokens."""
    power = torch.fft.rfft(s).abs() ** 2 / s.shape[-1]
    z = (
        linear(p, "encoder.embedder.temporal", s)
        + linear(p, "encoder.embedder.spectral", power)
        + s
    )
    fused = linear(p, "encoder.fusion", z.flatten(1)).reshape(len(s), tokens, -1)
    hidden = F.gelu(linear(p, "encoder.adapter.0", fused))
    return fused + linear(p, "encoder.adapter.3", hidden)


def global_cosines(predicted, targets):
    return F.normalize(predicted.flatten(1)) @ F.normalize(targets.flatten(1)).T


def loss_terms(p, batch, k):
    responses, _, ids, targets, weights, _ = batch
    predicted = encode(p, responses, targets.shape[1])
    logits = global_cosines(predicted, targets) / p["objective.temperature.log"].exp()
    cosines = F.cosine_similarity(
        linear(p, "objective.projector", predicted), targets, dim=-1
    )
    top = weights.topk(k)
    return {
        "contrastive": info_nce(logits, ids),
        "local": (-(top.values * cosines.gather(1, top.indices)).sum(1) / k).mean(),
    }


def local_score(p, predicted, target, weights, k):
    """For one response's tokens and one image's."""
    top = weights.topk(k)
    cosines = F.cosine_similarity(
        linear(p, "objective.projector", predicted), target, dim=-1
    )
    return (top.values * cosines[top.indices]).sum() / top.values.sum()
