"""CO-SNE (Guo, Guo and Yu, 2022): t-SNE from hyperbolic space to the Poincaré disk.

The input affinities are Gaussian in the hyperbolic distance, and the output affinities
are `γ² / (d² + γ²)`. A second term keeps each point's distance from the origin.

That term is published as `0.01 mean((‖u‖² - ‖y‖²)²)` in Poincaré coordinates, beside
`10 KL`. At its minimum that loss has lost the radii. Here the term is the mean squared
error of the hyperbolic radius over the radii's variance, which holds at any scale.
"""

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.optimize import minimize

GAMMA = 0.1
PERPLEXITY = 30.0
RADIUS_WEIGHT = 100.0
"""The weight of the radii's term, beside 1 for the KL divergence."""

_STAGES = ((4.0, 25), (1.0, 75))
"""The attraction's exaggeration, and the most steps of L-BFGS under it."""


def _cosh_distances(points: np.ndarray) -> np.ndarray:
    time = np.sqrt(1 + np.square(points).sum(1))
    return np.maximum(np.outer(time, time) - points @ points.T, 1 + 1e-12)


def affinities(distances: np.ndarray, perplexity: float) -> np.ndarray:
    """t-SNE's joint probabilities: a Gaussian a row, of that perplexity, made symmetric."""
    others = ~np.eye(len(distances), dtype=bool)
    squared = np.square(distances)[others].reshape(len(distances), -1)
    squared -= squared.min(1, keepdims=True)
    squared /= np.maximum(squared.mean(1, keepdims=True), 1e-300)
    log_precision = np.zeros((len(distances), 1))
    for step in 16 / 2 ** np.arange(22):
        logits = np.maximum(-np.exp(log_precision) * squared, -200)
        total = (rows := np.exp(logits)).sum(1, keepdims=True)
        entropy = np.log(total) - (rows * logits).sum(1, keepdims=True) / total
        log_precision += step * np.sign(entropy - np.log(perplexity))
    joint = np.zeros_like(distances)
    joint[others] = (rows / total).ravel()
    return (joint + joint.T) / (2 * len(joint))


def divergence(
    radii: np.ndarray, angles: np.ndarray, joint: np.ndarray, exaggeration: float = 1
) -> tuple[float, np.ndarray, np.ndarray]:
    """The KL divergence but for a constant, and its slopes in the radii and the angles."""
    direction = np.stack([np.cos(angles), np.sin(angles)], 1)
    sinh, cosh = np.sinh(radii), np.cosh(radii)
    points = sinh[:, None] * direction
    z = _cosh_distances(points)
    root = np.sqrt(z * z - 1)
    distances = np.log(z + root)
    kernel = 1 / (np.square(distances) + GAMMA**2)
    attraction = -np.vdot(joint, np.log(kernel))
    np.fill_diagonal(kernel, 0)
    total = kernel.sum()
    # The loss's slope in each z, with both orders of a pair counted.
    slope = 4 * (exaggeration * joint - kernel / total) * kernel * distances / root
    pull = slope @ points
    by_radius = sinh * (slope @ cosh) - cosh * (pull * direction).sum(1)
    by_angle = pull[:, 0] * points[:, 1] - pull[:, 1] * points[:, 0]
    return exaggeration * attraction + np.log(total), by_radius, by_angle


def cosne(points: np.ndarray) -> np.ndarray:
    """Lorentz space parts at `c = 1`, (n, width), to places in the unit disk, (n, 2).

    Points that keep their radii can hardly pass each other, so the start matters. It is
    the order of a dendrogram of their directions, around the circle, and needs no seed.
    """
    points, n = points.astype(float), len(points)
    lengths = np.linalg.norm(points, axis=1)
    target = np.arcsinh(lengths)
    joint = affinities(np.arccosh(_cosh_distances(points)), min(PERPLEXITY, (n + 2) / 3))
    directions = points / np.maximum(lengths, 1e-12)[:, None]
    order = leaves_list(linkage(directions, "ward", optimal_ordering=True))
    start = 2 * np.pi * order.argsort() / n
    # A radius moves in steps of this size, so that the two terms are about as stiff.
    step = max(target.std(), 1e-3) / np.sqrt(RADIUS_WEIGHT)

    def loss(x: np.ndarray, exaggeration: float) -> tuple[float, np.ndarray]:
        errors, angles = x[:n], x[n:]
        value, by_radius, by_angle = divergence(
            target + step * errors, angles, joint, exaggeration
        )
        slopes = np.concatenate([n * step * by_radius + 2 * errors, n * by_angle])
        return n * value + errors @ errors, slopes

    x = np.concatenate([np.zeros(n), start])
    for exaggeration, steps in _STAGES:
        options = {"maxiter": steps, "maxfun": 2 * steps}
        x = minimize(loss, x, (exaggeration,), "L-BFGS-B", jac=True, options=options).x
    angles = x[n:]
    poincare = np.tanh((target + step * x[:n]) / 2)
    return poincare[:, None] * np.stack([np.cos(angles), np.sin(angles)], 1)
