"""BRENA's objective: contrast of whole token sets, and cosines of the heaviest tokens."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from data_modules.batches import Batch, Shapes
from data_modules.errors import InputError, check_range
from hypbrena.geometry import Space
from hypbrena.geometry.precision import unit
from hypbrena.objectives.base import Objective, Pairs
from hypbrena.objectives.losses import info_nce, learned_temperature


def checked_alphas(local: float, top_k: int, alphas: Sequence[float]) -> list[float]:
    """Refuse bad options of a local alignment, and give its score's weights, 0 first."""
    check_range("local", local, 0)
    check_range("top_k", top_k, 1)
    for alpha in alphas or ():
        check_range("An alpha", alpha, 0)
    return sorted({0.0, *(alphas or ())})


def check_tokens(objective: Objective, tokens: Tensor, batch: Batch) -> None:
    """Refuse an encoder that does not give a token for each of the image's."""
    if (found := tokens.shape[1]) != (wanted := batch.targets.shape[1]):
        raise InputError(
            f"{type(objective).__name__} pairs the encoder's tokens with the image's, but "
            f"they number {found} and {wanted}. Make the encoder give `shapes.tokens`, or "
            "keep one token with --data.grid 0."
        )


def heaviest(weights: Tensor, k: int) -> Tensor:
    """Each image's top-k tokens, (batch, k). Of equal ones, the first."""
    return weights.argsort(dim=1, descending=True, stable=True)[:, :k]


def heaviest_shares(weights: Tensor, k: int) -> Tensor:
    """`weights`, (batch, tokens), with the top-k summing to 1 and the others at 0."""
    top = heaviest(weights, k)
    return (0 * weights).scatter(1, top, F.normalize(weights.gather(1, top), p=1))


class GlobalLocal(Objective):
    """Align the brain's tokens with the image's, as a whole and one by one (Eq. 2 to 5).

    Args:
        shapes: The data's sizes.
        space: The space of the tokens.
        width: The width of the encoder's tokens, which must be the image's.
        temperature: The first value of the learned temperature, from 0.01 to 100.
        local: The weight of the local loss. At 0 there is no local score either.
        top_k: How many of an image's tokens, the heaviest, the local loss and score use.
        alphas: The local score's weights among which validation chooses, besides 0.
    """

    def __init__(
        self,
        shapes: Shapes,
        space: Space,
        width: int,
        temperature: float = 0.07,
        local: float = 1.0,
        top_k: int = 7,
        alphas: tuple[float, ...] = (0.03, 0.1, 0.3, 1.0, 3.0),
    ) -> None:
        super().__init__()
        shapes.require_targets(self)
        self.alphas = checked_alphas(local, top_k, alphas)
        if width != shapes.features:
            raise InputError(
                f"The encoder's tokens have the width {width}, but the image's have "
                f"{shapes.features}, and GlobalLocal compares them directly. Set the "
                "encoder's width to that."
            )
        self.space, self.local, self.top_k = space, local, min(top_k, shapes.tokens)
        self.temperature = learned_temperature(temperature)
        self.projector = nn.Linear(width, width) if local else None

    def embed(self, tokens: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        check_tokens(self, tokens, batch)
        return tokens, self.space.enter(batch.targets)

    def scores(self, pairs: Pairs) -> Tensor:
        return self.space.similarity(pairs.brain.flatten(1), pairs.image.flatten(1))

    def _project(self, tokens: Tensor) -> Tensor:
        """The local projector (Eq. 3) in the tokens' precision, to length 1."""
        assert self.projector is not None
        weight, bias = (p.to(tokens.dtype) for p in self.projector.parameters())
        return unit(F.linear(tokens, weight, bias))

    def loss(self, pairs: Pairs) -> dict[str, Tensor]:
        terms = {
            "contrastive": info_nce(self.scores(pairs) / self.temperature(), pairs.ids)
        }
        if self.local:
            top = heaviest(pairs.weights, self.top_k)
            spread = top[..., None].expand(-1, -1, pairs.image.shape[-1])
            brain, image = pairs.brain.gather(1, spread), pairs.image.gather(1, spread)
            cosines = (self._project(brain) * unit(image)).sum(-1)
            terms["local"] = -self.local * (pairs.weights.gather(1, top) * cosines).mean()
        return terms

    def local_scores(self, pairs: Pairs) -> Tensor | None:
        """The weighted mean cosine over each candidate image's own top-k tokens."""
        if not self.local:
            return None
        shares = heaviest_shares(pairs.weights.to(pairs.image.dtype), self.top_k)
        used = shares.T.nonzero()
        tokens, counts = used[:, 0].cpu().unique(return_counts=True)
        scores = shares.new_zeros(len(shares), len(pairs.brain))
        # Each token meets only the images that have it among their heaviest.
        for t, own in zip(tokens.tolist(), used[:, 1].split(counts.tolist()), strict=True):
            images = shares[own, t, None] * unit(pairs.image[own, t])
            scores.index_add_(0, own, images @ self._project(pairs.brain[:, t]).T)
        return scores.T
