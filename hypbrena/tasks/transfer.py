"""Starting from a trained run, to add subjects to it."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from data_modules.batches import Shapes
from data_modules.errors import InputError
from hypbrena.encoders import Encoder
from hypbrena.tasks.base import scoring_choices


class Inheritance:
    """A trained run's weights, for a model whose first subjects are that run's.

    Those subjects' own weights never change. The shared ones do, unless `freeze` is set.

    Attributes:
        choices: Those of the run's that a frozen model keeps: the local score's weight.
    """

    def __init__(self, checkpoint: dict[str, Any], freeze: bool) -> None:
        self.weights: dict[str, Tensor] = checkpoint["state_dict"]
        self.shapes, self.freeze = Shapes(**checkpoint["shapes"]), freeze
        self.choices = scoring_choices(checkpoint["choices"]) if freeze else {}
        self._pinned: list[tuple[nn.Parameter, Tensor]] = []

    def apply(self, model: nn.Module, encoder: Encoder, shapes: Shapes) -> None:
        """Load the weights into a freshly built model, and fix those that must stay."""
        known = len(self.shapes.subjects)
        if replace(shapes, subjects=shapes.subjects[:known]) != self.shapes:
            raise InputError(
                f"The base run is for {self.shapes}, but the data has {shapes}. Keep the "
                "base run's backbone and data options."
            )
        state, whole = model.state_dict(keep_vars=True), []
        for name, stored in self.weights.items():
            own = state.get(name)
            if own is not None and own.shape == stored.shape:
                whole.append(own)
                own.data.copy_(stored)
            elif own is not None and own[:known].shape == stored.shape:
                # It has a row for each subject.
                own.data[:known] = stored
                self._pinned.append((own, stored))
            else:
                raise InputError(
                    f"The base run's weights {name} do not fit this model. Keep the base "
                    "run's encoder, space and objective."
                )
        theirs = [p for subject in range(known) for p in encoder.own_parameters(subject)]
        for parameter in whole if self.freeze else theirs:
            parameter.requires_grad_(False)
        if not any(p.requires_grad for p in model.parameters()):
            raise InputError(
                "This model has no weights of a subject's own, so frozen it has nothing to "
                "train. Set --freeze false."
            )

    @torch.no_grad()
    def restore(self) -> None:
        """Undo the drift that a step gives even to rows with no gradient."""
        self._pinned = [(own, stored.to(own.device)) for own, stored in self._pinned]
        for own, stored in self._pinned:
            own[: len(stored)] = stored
