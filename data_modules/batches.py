"""What a batch holds, and the tensors that it is gathered from."""

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from data_modules.errors import InputError


@dataclass(frozen=True)
class Shapes:
    """What a model must know about the data in order to be built.

    Attributes:
        subjects: The subjects' names, in the order of `Batch.subject`.
        response: The shape of one response, (voxels,) or (channels, times).
        tokens: The number of tokens of an image.
        features: The width of an image token.
        held_out: The subjects who are tested with no training data of their own.
        labels: The labels' names, if batches carry labels in place of image features.
        layers: The number of the backbone's layers that lie side by side in a token.
    """

    subjects: tuple[str, ...]
    response: tuple[int, ...]
    tokens: int
    features: int
    held_out: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    layers: int = 1

    def require_targets(self, objective: object, labels: bool = False) -> None:
        """Refuse image features for an objective of `labels`, and the other way round."""
        if labels != bool(self.labels):
            does, task = (
                ("tells labels", "Labels") if labels else ("ranks images", "Retrieval")
            )
            raise InputError(
                f"The objective {type(objective).__name__} {does}, but the task does not. "
                f"Set --model to {task}, or choose another --model.objective. The preset "
                "hypbrain-labels has both for labels."
            )

    def require_trained_subjects(self, model: str) -> None:
        """Refuse held-out subjects, for a model that has weights for each subject."""
        if self.held_out:
            raise InputError(
                f"{model} has weights for each subject, and those of "
                f"{', '.join(self.held_out)} would never be trained. Set --data.held_out "
                "to null, or use a model that subjects share, as in the preset brena-loso."
            )


class Batch(NamedTuple):
    """Rows of responses with the images that caused them."""

    responses: Tensor
    """(batch, *shapes.response)."""
    subject: Tensor
    """(batch,), indices into `shapes.subjects`."""
    image: Tensor
    """(batch,), indices into the DataModule's `image_names`."""
    targets: Tensor
    """(batch, shapes.tokens, shapes.features), the backbone's tokens."""
    weights: Tensor
    """(batch, shapes.tokens), the tokens' perceptual weights, which sum to 1."""
    labels: Tensor
    """(batch, labels), true where the image has the label."""


class Targets(NamedTuple):
    """All images' tokens, perceptual weights and labels, as in `Batch`."""

    tokens: Tensor
    weights: Tensor
    labels: Tensor

    def batch(self, responses: Tensor, subject: Tensor, image: Tensor) -> Batch:
        """These rows, with their images' targets."""
        return Batch(responses, subject, image, *(x.index_select(0, image) for x in self))


class Rows(NamedTuple):
    """One subject's rows of one split."""

    responses: Tensor
    image: Tensor
