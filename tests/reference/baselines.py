"""The baselines as their papers describe them, on the weights of our modules."""

import math

import torch
import torch.nn.functional as F


def batch_norm(x, norm):
    return F.batch_norm(x, None, None, norm.weight, norm.bias, training=True)


def tsconv(ours, x):
    """With the published sizes, in training and without dropout."""
    maps, channels = ours.temporal.out_features, x.shape[1]
    x = F.conv2d(x[:, None], ours.temporal.weight[:, None, None], ours.temporal.bias)
    x = F.elu(batch_norm(F.avg_pool2d(x, (1, 51), (1, 5)), ours.after_temporal[0]))
    across = ours.spatial.weight.reshape(maps, channels, maps).transpose(1, 2)
    x = F.conv2d(x, across[..., None], ours.spatial.bias)
    x, last = F.elu(batch_norm(x, ours.after_spatial[0])), ours.after_spatial[-1]
    x = F.conv2d(x, last.weight[..., None, None], last.bias)
    return x.permute(0, 2, 3, 1).flatten(1)


def head(ours, x):
    h = ours.first(x)
    return ours.norm(h + ours.update[1](F.gelu(h)))[:, None]


def channel_attention(ours, x):
    def across(block, x):
        return block[1](block[0](x.mT)).mT

    x = ours.norm(x)
    scores = torch.einsum("bct,bmt->bcm", across(ours.query, x), across(ours.key, x))
    weights = (scores / math.sqrt(8)).softmax(-1)
    return across(ours.out, torch.einsum("bcm,bmt->bct", weights, x))


def graph_attention(ours, x):
    """Equations 3 and 4 of Veličković et al., edge by edge."""
    out, a = torch.zeros_like(x), ours.ends.weight.flatten()
    for trial, nodes in enumerate(ours.map(x)):
        for i, own in enumerate(nodes):
            edges = torch.stack([F.leaky_relu(a @ torch.cat([own, n]), 0.2) for n in nodes])
            out[trial, i] = edges.softmax(0) @ nodes
    return out + ours.bias


def atm_tokens(ours, x, subject):
    positions = torch.zeros(x.shape[1:], dtype=x.dtype)
    for p in range(x.shape[1]):
        for i in range(0, 250, 2):
            angle = p / 10_000 ** (i / 250)
            positions[p, i], positions[p, i + 1] = math.sin(angle), math.cos(angle)
    x = torch.cat([ours.subjects.weight[subject, None], ours.embedding(x) + positions], 1)
    _, layer, norm = ours.transformer
    heads = zip(*(part.split(62, 2) for part in layer.qkv(x).split(248, 2)), strict=True)
    mixed = torch.cat([(q @ k.mT / math.sqrt(62)).softmax(-1) @ v for q, k, v in heads], 2)
    x = layer.first_norm(x + layer.out(mixed))
    x = layer.second_norm(x + layer.mlp[3](F.gelu(layer.mlp[0](x))))
    return norm(x)[:, 1:]


def mindeye(ours, x, subject):
    x = torch.stack([ours.maps[s](row) for s, row in zip(subject, x, strict=True)])
    x = F.gelu(ours.entry[0](x))
    for linear, norm, *_ in ours.blocks:
        x = x + F.gelu(norm(linear(x)))
    x = ours.to_tokens(x).reshape(len(x), -1, ours.width)
    for i in (0, 3, 6):
        x = ours.projector[i + 2](F.gelu(ours.projector[i](x)))
    return x


def bimixco(logits, weight, partner):
    """MindEye's Eq. 2, halved and averaged over the batch."""
    rows, columns, total = logits.log_softmax(1), logits.log_softmax(0), 0
    for i, k in enumerate(partner):
        for logs in (rows, columns):
            total -= weight[i] * logs[i, i] + (1 - weight[i]) * logs[i, k]
    return total / (2 * len(logits))


def softclip(brain, image, temperature):
    """MindEye's Eq. 3 in both directions, on rows of length 1."""
    targets = (image @ image.T / temperature).softmax(1)
    logits = brain @ image.T / temperature
    return (F.cross_entropy(logits, targets) + F.cross_entropy(logits.T, targets)) / 2
