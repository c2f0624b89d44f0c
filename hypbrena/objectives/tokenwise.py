"""Alignment token by token, in either space."""

import torch
from torch import Tensor, nn

from data_modules.batches import Batch, Shapes
from data_modules.errors import InputError, check_range
from hypbrena.geometry import Bounded, Space
from hypbrena.geometry.precision import widen
from hypbrena.objectives.base import Objective, Pairs
from hypbrena.objectives.global_local import check_tokens, checked_alphas, heaviest_shares
from hypbrena.objectives.losses import info_nce, learned_temperature

_AT_ONCE = 32
"""The number of tokens whose pairs of rows are all in memory together."""


class Length(nn.Module):
    """Gives each token the length `a · sᵖ`, where `s` is the size of its entries.

    `a` and `p` are learned from 1 and 0. With the lengths that tokens come with, cones
    would be needles, and the shortest image would be the nearest to most responses.
    """

    def __init__(self, side: str) -> None:
        super().__init__()
        self.scale = Bounded(f"{side}_length", 1, 0.01, 100)
        self.power = nn.Parameter(torch.zeros(()))

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = widen(tokens)
        squared = tokens.square().mean(-1, keepdim=True) + 1e-12
        gain = self.scale() * squared ** ((self.power - 1) / 2) / tokens.shape[-1] ** 0.5
        return gain * tokens


class Tokenwise(Objective):
    """Align each of the brain's tokens with the image's token in the same place.

    A set of tokens is a point in a product of spaces, one for each token. In the Lorentz
    model the score is minus the mean distance between corresponding tokens, which is a
    metric there; joining the tokens into one long vector would not be. In flat space it
    is their mean cosine. An encoder's only token stands in every place.

    Args:
        shapes: The data's sizes.
        space: The space of each token.
        width: The width of the encoder's tokens.
        temperature: The first value of the learned temperature, from 0.01 to 100.
        entailment: The weight of the loss that keeps each brain token inside the cone of
            the image's token.
        local: The weight of a second contrast, on each image's heaviest tokens alone. At
            0 there is no local score either.
        top_k: The number of those tokens.
        alphas: The local score's weights among which validation chooses, besides 0.
        image_head: Whether the image's tokens pass a linear map. Without one they must
            be as wide as the encoder's.
    """

    def __init__(
        self,
        shapes: Shapes,
        space: Space,
        width: int,
        temperature: float = 0.07,
        entailment: float = 0.01,
        local: float = 1.0,
        top_k: int = 7,
        alphas: tuple[float, ...] = (0.03, 0.1, 0.3, 1.0, 3.0),
        image_head: bool = True,
    ) -> None:
        super().__init__()
        shapes.require_targets(self)
        check_range("entailment", entailment, 0)
        self.alphas = checked_alphas(local, top_k, alphas)
        if not image_head and width != shapes.features:
            raise InputError(
                f"The encoder's tokens have the width {width}, but the image's have "
                f"{shapes.features}. Set the objective's image_head to true."
            )
        self.space, self.entailment = space, entailment
        self.local, self.top_k = local, min(top_k, shapes.tokens)
        self.head = nn.Linear(shapes.features, width) if image_head else nn.Identity()
        self.temperature = learned_temperature(temperature)
        self.brain_length, self.image_length = Length("brain"), Length("image")

    def embed(self, tokens: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        brain = self.brain_length(self.space.leave(tokens))
        if brain.shape[1] == 1:
            brain = brain.expand(-1, batch.targets.shape[1], -1)
        check_tokens(self, brain, batch)
        image = self.image_length(self.head(batch.targets))
        return self.space.enter(brain), self.space.enter(image)

    def _both_scores(self, pairs: Pairs) -> Tensor:
        """The mean over all tokens, and that over each image's heaviest, (2, n, m)."""
        local = heaviest_shares(pairs.weights.to(pairs.image.dtype), self.top_k)
        shares = torch.stack([torch.full_like(local, 1 / local.shape[1]), local]).mT
        brain, image = (x.transpose(0, 1).split(_AT_ONCE) for x in pairs[:2])
        parts = zip(brain, image, shares[:, :, None].split(_AT_ONCE, 1), strict=True)
        return torch.stack(
            [(share * self.space.similarity(x, y)).sum(1) for x, y, share in parts]
        ).sum(0)

    def loss(self, pairs: Pairs) -> dict[str, Tensor]:
        whole, local = self._both_scores(pairs) / self.temperature()
        terms = {"contrastive": info_nce(whole, pairs.ids)}
        if self.local:
            terms["local"] = self.local * info_nce(local, pairs.ids)
        if self.entailment:
            outside = self.space.entailment(pairs.image, pairs.brain)
            terms["entailment"] = self.entailment * outside.mean()
        return terms

    def scores(self, pairs: Pairs) -> Tensor:
        return self._both_scores(pairs)[0]

    def local_scores(self, pairs: Pairs) -> Tensor | None:
        return self._both_scores(pairs)[1] if self.local else None
