"""UBP (Wu et al. 2025): a projection head, trained on images blurred to suit each pair."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from data_modules.backbones.blur import KERNELS, MEDIUM, split_views
from data_modules.batches import Batch, Shapes
from data_modules.errors import InputError, check_range
from hypbrena.baselines.contrast import Contrast, require_contrast
from hypbrena.baselines.layers import Head
from hypbrena.encoders import Encoder
from hypbrena.geometry import Space
from hypbrena.objectives import Pairs
from hypbrena.tasks import Retrieval
from hypbrena.tasks.ranks import gather_rows


class Ubp(Encoder):
    """UBP's encoder: one head on the flattened response, which all subjects share.

    Args:
        shapes: The data's sizes.
        space: The space of the tokens.
        width: The width of the head. Null means that of an image token.
        dropout: The dropout rate in the head.
    """

    def __init__(
        self, shapes: Shapes, space: Space, width: int | None = None, dropout: float = 0.3
    ) -> None:
        super().__init__()
        self.width = shapes.features
        self.head = Head(math.prod(shapes.response), shapes, space, width, dropout)

    def forward(self, responses: Tensor, subject: Tensor) -> Tensor:
        return self.head(responses.flatten(1))


def _for_one_view(part: Any, shapes: Shapes, *arguments: Any) -> Any:
    return part(replace(shapes, features=shapes.features // len(KERNELS)), *arguments)


class BlurPrior(Retrieval):
    """Retrieval of blurred images, with less blur for a pair that matches unusually well.

    Each pair of a subject and an image has a running score of its logit. A logit above
    the batch's range of those scores selects the low blur for the pair's next turn, one
    below it the high blur, and any other the medium blur, which evaluation always uses.

    Args:
        renewal: The share of the current logit in a running score.
        deviations: That range's half width, in standard deviations.

    Attributes:
        running: The scores, (subjects, images).
        views: Each pair's blur, as an index from low to high.
    """

    backbone_prefix = "blur:"
    objective: Contrast
    running: Tensor
    views: Tensor

    def __init__(
        self, renewal: float = 0.3, deviations: float = 1.96, **retrieval: Any
    ) -> None:
        super().__init__(**retrieval)
        check_range("--model.renewal", renewal, 0, 1)
        check_range("--model.deviations", deviations, 0)
        self.renewal, self.deviations = renewal, deviations
        encoder, space, objective = self._parts
        self._parts = (
            partial(_for_one_view, encoder),
            space,
            partial(_for_one_view, objective),
        )

    def build(self, shapes: Shapes) -> None:
        super().build(shapes)
        require_contrast(self.objective, self)
        self.track(1)

    def track(self, images: int) -> None:
        """Start the running scores afresh, for this many images."""
        size = len(self.shapes.subjects), images
        # They are no weights: their size is the data's, and evaluation never reads them.
        self.register_buffer("running", torch.ones(size), persistent=False)
        self.register_buffer("views", torch.full(size, MEDIUM), persistent=False)

    def configure_model(self) -> None:
        if self.data is None:
            return
        name = str(self.data.backbone)
        if not name.startswith(self.backbone_prefix):
            raise InputError(
                f"--data.backbone is {name}, but UBP's blur prior needs three blurred "
                f"views of each image. Set it to {self.backbone_prefix}{name}."
            )
        super().configure_model()
        if self.running.shape[1] == 1:
            self.track(len(self.data.image_names))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        state = {"running": self.running, "views": self.views}
        checkpoint["blur_prior"] = {k: v.to("cpu", copy=True) for k, v in state.items()}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        state = checkpoint["blur_prior"]
        self.running = state["running"].to(self.running.device, copy=True)
        self.views = state["views"].to(self.views.device, copy=True)

    def embed(self, batch: Batch) -> Pairs:
        return super().embed(
            batch._replace(targets=split_views(batch.targets)[..., MEDIUM])
        )

    def loss_terms(self, batch: Batch, across_ranks: bool = False) -> dict[str, Tensor]:
        subject, view = batch.subject, self.views[batch.subject, batch.image]
        targets = split_views(batch.targets).take_along_dim(view[:, None, None, None], 3)
        pairs = super().embed(batch._replace(targets=targets[..., 0]))
        if across_ranks:
            pairs, subject = Pairs(*map(gather_rows, pairs)), gather_rows(subject)
        self._choose_views(pairs, subject)
        return self.objective.loss(pairs)

    @torch.no_grad()
    def _choose_views(self, pairs: Pairs, subject: Tensor) -> None:
        place = subject, pairs.ids
        # Repeats of a pair take their mean, so that they all write the same values.
        same = (subject[:, None] == subject) & (pairs.ids[:, None] == pairs.ids)
        logits = (same * self.objective.logits(pairs).diagonal()).sum(1) / same.sum(1)
        running = self.renewal * logits + (1 - self.renewal) * self.running[place]
        excess, margin = logits - running.mean(), self.deviations * running.std()
        self.running[place] = running.to(self.running.dtype)
        self.views[place] = MEDIUM - (excess > margin).long() + (excess < -margin).long()
