"""HypBrain's objective: one centroid a side, with contrast and entailment."""

from torch import Tensor, nn

from data_modules.batches import Batch, Shapes
from data_modules.errors import check_range
from hypbrena.geometry import Space
from hypbrena.objectives.base import Objective, Pairs
from hypbrena.objectives.losses import info_nce, learned_temperature


def moved_centre(
    space: Space, tokens: Tensor, offsets: Tensor | None, subject: Tensor
) -> Tensor:
    """The brain's embedding: its tokens' centre, moved by the subject's offset if any."""
    centre = space.pool(tokens)
    return (
        centre
        if offsets is None
        else space.translate(centre, offsets.index_select(0, subject))
    )


class Centroids(Objective):
    """Align the centroid of the brain's tokens with that of the image's (Eq. 7 to 13).

    Args:
        shapes: The data's sizes.
        space: The space of the embeddings.
        width: The width of the encoder's tokens.
        temperature: The first value of the learned temperature, from 0.01 to 100.
        entailment: The weight of the entailment loss, which keeps a brain embedding
            inside its image's cone.
        offsets: Whether each subject's embeddings are moved by a learned point.
    """

    def __init__(
        self,
        shapes: Shapes,
        space: Space,
        width: int,
        temperature: float = 0.07,
        entailment: float = 0.01,
        offsets: bool = True,
    ) -> None:
        super().__init__()
        shapes.require_targets(self)
        check_range("entailment", entailment, 0)
        self.space, self.entailment = space, entailment
        self.image_head = nn.Linear(shapes.features, width)
        self.temperature = learned_temperature(temperature)
        self.offsets = space.origins(len(shapes.subjects), width) if offsets else None

    def embed(self, tokens: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        brain = moved_centre(self.space, tokens, self.offsets, batch.subject)
        return brain, self.space.pool(self.space.enter(self.image_head(batch.targets)))

    def loss(self, pairs: Pairs) -> dict[str, Tensor]:
        terms = {
            "contrastive": info_nce(self.scores(pairs) / self.temperature(), pairs.ids)
        }
        if self.entailment:
            outside = self.space.entailment(pairs.image, pairs.brain)
            terms["entailment"] = self.entailment * outside.mean()
        return terms

    def scores(self, pairs: Pairs) -> Tensor:
        return self.space.similarity(pairs.brain, pairs.image)
