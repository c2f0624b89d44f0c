"""HypBrain's label objective: one hyperplane a label, and binary cross-entropy."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from data_modules.batches import Batch, Shapes
from hypbrena.geometry import Space
from hypbrena.objectives.base import Objective, Pairs
from hypbrena.objectives.centroids import moved_centre

LENGTH = 8
"""The directions' first length. Beyond it a logit grows only as a logarithm, so with short
ones the embeddings must run far out to reach a rare label's odds, and little is learned."""


class Hyperplanes(Objective):
    """Classify the centroid of the brain's tokens (Eq. 21 and 22).

    The brain's side of a pair is its logits, and the image's side its labels.

    Args:
        shapes: The data's sizes.
        space: The space of the tokens.
        width: The width of the encoder's tokens.
        curvature: The first value of the classifier's own learned curvature.
        offsets: Whether each subject's embeddings are moved by a learned point.
    """

    def __init__(
        self,
        shapes: Shapes,
        space: Space,
        width: int,
        curvature: float = 2.0,
        offsets: bool = True,
    ) -> None:
        super().__init__()
        shapes.require_targets(self, labels=True)
        labels = len(shapes.labels)
        self.space, self.output = space, space.sibling("output_curvature", curvature)
        self.offsets = space.origins(len(shapes.subjects), width) if offsets else None
        self.bases = self.output.origins(labels, width)
        self.directions = nn.Parameter(LENGTH * F.normalize(torch.randn(labels, width)))

    def embed(self, tokens: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        brain = moved_centre(self.space, tokens, self.offsets, batch.subject)
        brain = self.output.enter(self.space.leave(brain))
        return self.output.logits(brain, self.bases, self.directions), batch.labels.to(
            brain
        )

    def loss(self, pairs: Pairs) -> dict[str, Tensor]:
        return {"labels": F.binary_cross_entropy_with_logits(pairs.brain, pairs.image)}

    def scores(self, pairs: Pairs) -> Tensor:
        return pairs.brain
