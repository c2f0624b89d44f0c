"""The baselines' objective: InfoNCE between whole sets of tokens."""

from torch import Tensor

from data_modules.batches import Shapes
from data_modules.errors import InputError
from hypbrena.geometry import Bounded, Flat, Space
from hypbrena.geometry.precision import widen
from hypbrena.objectives import GlobalLocal, Objective, Pairs
from hypbrena.objectives.losses import info_nce


class Contrast(GlobalLocal):
    """Align the brain's tokens with the image's own, which no head transforms.

    Args:
        shapes: The data's sizes.
        space: The space of the tokens.
        width: The width of the encoder's tokens, which must be the image's.
        temperature: The first value of the temperature, from 0.001 to 100.
        learn_temperature: Whether it is trained.
        normalise: Whether the loss ignores the length of the brain's embedding, as
            evaluation always does. Only a flat space can do otherwise.
    """

    def __init__(
        self,
        shapes: Shapes,
        space: Space,
        width: int,
        temperature: float = 0.07,
        learn_temperature: bool = True,
        normalise: bool = True,
    ) -> None:
        super().__init__(shapes, space, width, local=0)
        self.temperature = Bounded("temperature", temperature, 1e-3, 100, learn_temperature)
        # Times a distance, the length would be rewarded for shrinking to nothing.
        self.normalise = normalise or not isinstance(space, Flat)

    def logits(self, pairs: Pairs) -> Tensor:
        """(batch, batch), responses by images."""
        logits = self.scores(pairs) / self.temperature()
        if self.normalise:
            return logits
        return logits * widen(pairs.brain).flatten(1).norm(dim=1, keepdim=True)

    def loss(self, pairs: Pairs) -> dict[str, Tensor]:
        return {"contrastive": info_nce(self.logits(pairs), pairs.ids)}


def require_contrast(objective: Objective, task: object) -> None:
    """Refuse any other objective, for a task that reads `Contrast.logits`."""
    if not isinstance(objective, Contrast):
        raise InputError(
            f"{type(task).__name__} needs the objective hypbrena.baselines.Contrast, not "
            f"{type(objective).__name__}. Set --model.objective to that."
        )
