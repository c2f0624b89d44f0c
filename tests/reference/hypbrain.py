"""HypBrain, literally, with none of the shortcuts.

It computes from a plain dict of a `Retrieval` task's parameters, and shares no code
with the package.
"""

import torch
import torch.nn.functional as F

from tests.reference import lorentz as L
from tests.reference.contrast import info_nce


def embed_brain(p, responses, subject, heads):
    """The brain's embeddings, with their time parts."""
    c = p["space.curvature.log"].exp()

    def linear(name, x, start=c):
        return L.linear(x, p[f"{name}.weight"], p[f"{name}.bias"], start, c)

    def norm(name, x):
        weight, bias = p[f"{name}.norm.weight"], p[f"{name}.norm.bias"]
        return L.on_space(lambda s: F.layer_norm(s, weight.shape, weight, bias), x, c)

    def attention(name, x):
        weights = p[f"{name}.qkv.weight"].unflatten(0, (3, heads, -1))
        biases = p[f"{name}.qkv.bias"].unflatten(0, (3, heads, -1))
        outputs = []
        for head in range(heads):
            q, k, v = (
                L.linear(x, weights[i, head], biases[i, head], c, c) for i in range(3)
            )
            outputs.append(L.attention(q, k, v, c)[..., 1:])
        return linear(f"{name}.out", L.lift(torch.cat(outputs, -1), c))

    def mlp(name, x):
        return linear(f"{name}.3", L.on_space(F.gelu, linear(f"{name}.0", x), c))

    # Linear(1, t) on each voxel gives t tokens as wide as the scan, at curvature 1.
    gain, shift = p["encoder.tokenizer.gain"], p["encoder.tokenizer.shift"]
    groups = [(s, (subject == s).nonzero()[:, 0]) for s in subject.unique().tolist()]
    parts = []
    for s, rows in groups:
        lifted = L.lift(gain[:, None] * responses[rows, None] + shift[:, None], 1)
        parts.append(linear(f"encoder.tokenizer.maps.{s}", lifted, start=1))
    x = torch.cat(parts)[torch.cat([rows for _, rows in groups]).argsort()]

    for name, layer in (("encoder.block.0", attention), ("encoder.block.1", mlp)):
        update = layer(f"{name}.layer", norm(name, x))
        x = L.residual(x, update, p[f"{name}.log_beta"].exp(), c)

    offsets = L.lift(p["objective.offsets"][subject, 1:].to(x.dtype) / c**0.5, c)
    return L.translate(L.centroid(x, c), offsets, c)


def embed(p, responses, subject, targets, heads):
    """The brain's and the image's embeddings."""
    c, head = p["space.curvature.log"].exp(), "objective.image_head"
    tokens = L.linear(L.lift(targets, 1), p[f"{head}.weight"], p[f"{head}.bias"], 1, c)
    return embed_brain(p, responses, subject, heads), L.centroid(tokens, c)


def label_logits(p, responses, subject, heads):
    middle, out = p["space.curvature.log"].exp(), p["objective.output.curvature.log"].exp()
    brain = (middle / out) ** 0.5 * embed_brain(p, responses, subject, heads)
    bases = L.lift(p["objective.bases"][:, 1:] / out**0.5, out)
    return L.hyperplane_logit(brain[:, None], bases, p["objective.directions"], out)


def loss_terms(p, batch, heads):
    responses, subject, ids, targets, *_ = batch
    c, tau = p["space.curvature.log"].exp(), p["objective.temperature.log"].exp()
    brain, image = embed(p, responses, subject, targets.to(responses.dtype), heads)
    logits = -L.distance(brain[:, None], image[None], c) / tau
    outside = L.exterior_angle(image, brain, c) - L.half_aperture(image, c)
    return {
        "contrastive": info_nce(logits, ids),
        "entailment": 0.01 * outside.clamp(min=0).mean(),
    }
