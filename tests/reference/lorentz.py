"""Lorentz geometry, literally. A point is `(x0, xs)`, with its time part first."""

import torch


def inner(x, y):
    return -x[..., 0] * y[..., 0] + (x[..., 1:] * y[..., 1:]).sum(-1)


def all_inner(x, y):
    """`inner` of every row of `x` with every row of `y`."""
    return -x[..., :1] @ y[..., :1].mT + x[..., 1:] @ y[..., 1:].mT


def lift(s, c):
    return torch.cat([torch.sqrt(1 / c + (s**2).sum(-1, keepdim=True)), s], -1)


def linear(x, weight, bias, a, b):
    return lift((a / b) ** 0.5 * (x[..., 1:] @ weight.T + bias), b)


def on_space(function, x, c):
    return lift(function(x[..., 1:]), c)


def normalise(m, c):
    return m / torch.sqrt(-c * inner(m, m))[..., None]


def centroid(x, c):
    return normalise(x.sum(-2), c)


def residual(x, y, beta, c):
    return normalise(x + beta * y, c)


def attention(q, k, v, c):
    alpha = torch.softmax(all_inner(q, k) / (q.shape[-1] - 1) ** 0.5, -1)
    return normalise(alpha @ v, c)


def distance(x, y, c):
    return torch.acosh(-c * inner(x, y)) / c**0.5


def half_aperture(x, c):
    ratio = 2 * 0.1 / (c**0.5 * x[..., 1:].norm(dim=-1))
    return torch.asin(ratio.clamp(max=1))


def exterior_angle(x, y, c):
    product = c * inner(x, y)
    below = x[..., 1:].norm(dim=-1) * torch.sqrt(product**2 - 1)
    return torch.acos((y[..., 0] + x[..., 0] * product) / below)


def translate(x, p, c):
    x0, xs, p0, ps = x[..., :1], x[..., 1:], p[..., :1], p[..., 1:]
    dot = (ps * xs).sum(-1, keepdim=True)
    return lift(xs + ps * (c**0.5 * x0 + c * dot / (1 + c**0.5 * p0)), c)


def hyperplane_logit(x, p, z, c):
    moved = translate(x, torch.cat([p[..., :1], -p[..., 1:]], -1), c)
    length = z.norm(dim=-1)
    return length * torch.asinh(c**0.5 * (z * moved[..., 1:]).sum(-1) / length) / c**0.5
