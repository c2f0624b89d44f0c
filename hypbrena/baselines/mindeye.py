"""MindEye's backbone and projector (Scotti et al. 2023), without its diffusion prior."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from data_modules.batches import Batch, Shapes
from data_modules.errors import InputError, check_range
from hypbrena.baselines.contrast import Contrast, require_contrast
from hypbrena.baselines.layers import large_linear
from hypbrena.baselines.mixing import Mix, Mixer, soft_info_nce
from hypbrena.encoders import Encoder
from hypbrena.geometry import Space
from hypbrena.objectives import Pairs
from hypbrena.tasks import Retrieval
from hypbrena.tasks.ranks import gather_rows

_WARM_UP = 2 / 240
"""As a share of all steps."""
_FIRST_RATE, _LAST_RATE = 1 / 25, 1 / 25_000
"""As shares of the highest."""


def _activation(width: int) -> list[nn.Module]:
    return [nn.LayerNorm(width), nn.GELU()]


class MindEye(Encoder):
    """A residual MLP to all the image's tokens, then one projector on each token.

    The paper trains one model a subject. Trained together, each has its own first map.

    Args:
        shapes: The data's sizes.
        space: The space of the tokens.
        width: The width of the residual MLP.
        blocks: The number of its blocks.
        hidden: The width inside the projector.
        input_dropout: The dropout rate after the first map.
        dropout: The dropout rate in each block.
    """

    def __init__(
        self,
        shapes: Shapes,
        space: Space,
        width: int = 4096,
        blocks: int = 4,
        hidden: int = 2048,
        input_dropout: float = 0.5,
        dropout: float = 0.15,
    ) -> None:
        super().__init__()
        shapes.require_trained_subjects("MindEye")
        check_range("width", width, 2, 16_384)
        check_range("blocks", blocks, 0, 64)
        check_range("hidden", hidden, 2, 16_384)
        check_range("input_dropout", input_dropout, 0, 0.99)
        check_range("dropout", dropout, 0, 0.99)
        self.space, self.width = space, shapes.features
        self.to_tokens = large_linear(width, shapes.tokens * self.width)
        voxels = math.prod(shapes.response)
        self.maps = nn.ModuleList(large_linear(voxels, width) for _ in shapes.subjects)
        self.entry = nn.Sequential(*_activation(width), nn.Dropout(input_dropout))
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(width, width), *_activation(width), nn.Dropout(dropout))
            for _ in range(blocks)
        )
        self.projector = nn.Sequential()
        for inputs, outputs in (self.width, hidden), (hidden, hidden), (hidden, self.width):
            self.projector += nn.Sequential(
                *_activation(inputs), nn.Linear(inputs, outputs)
            )

    def forward(self, responses: Tensor, subject: Tensor) -> Tensor:
        every = torch.stack([each(responses.flatten(1)) for each in self.maps], 1)
        x = self.entry(every.take_along_dim(subject[:, None, None], 1)[:, 0])
        for block in self.blocks:
            x = x + block(x)
        tokens = self.to_tokens(x).unflatten(1, (-1, self.width))
        return self.space.enter(self.projector(tokens))

    def own_parameters(self, subject: int) -> Iterable[nn.Parameter]:
        return self.maps[subject].parameters()


def _along_cosine(start: float, end: float, done: float, total: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * min(done / max(total, 1), 1))) / 2


class BiMixCoSoftClip(Retrieval):
    """MindEye's training: contrast of mixed responses, and later with soft targets.

    SoftCLIP's targets are the softmax of the images' similarities to each other. The
    learning rate rises to `lr` in 1/120 of the steps, and then falls along a cosine.

    Args:
        mixed_share: The share of the epochs that use BiMixCo, at the objective's
            temperature.
        soft_temperatures: SoftCLIP's first and last temperature, joined by a cosine.
    """

    objective: Contrast

    def __init__(
        self,
        mixed_share: float = 0.33,
        soft_temperatures: tuple[float, float] = (0.004, 0.0075),
        **retrieval: Any,
    ) -> None:
        super().__init__(**retrieval)
        check_range("--model.mixed_share", mixed_share, 0, 1)
        for temperature in soft_temperatures:
            check_range("A soft temperature", temperature, 1e-3, 100)
        self.mixed_share, self.soft_temperatures = mixed_share, soft_temperatures

    def build(self, shapes: Shapes) -> None:
        super().build(shapes)
        require_contrast(self.objective, self)
        self.mixer = Mixer()

    def on_train_epoch_start(self) -> None:
        # A refit stops early, but follows the schedule of the run that chose its epoch.
        (epochs,) = self.choices.setdefault("epochs", [self.trainer.max_epochs or 0])
        if epochs < 1:
            raise InputError("MindEye's schedule needs an end. Set --trainer.max_epochs.")
        self.choices.setdefault("learning_rates", [])[self.current_epoch :] = [
            self._rate(0)
        ]
        super().on_train_epoch_start()
        mixed = int(self.mixed_share * epochs)
        if self.current_epoch >= mixed:
            # The switch is made in tensors, or a replayed step would not see it.
            self.mixer.share.zero_()
            done, total = self.current_epoch - mixed, epochs - mixed - 1
            temperature = _along_cosine(*self.soft_temperatures, done, total)
            self.objective.temperature.log.data.fill_(math.log(temperature))

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        self.optimizer.rate = self._rate(batch_idx)
        super().on_train_batch_start(batch, batch_idx)

    def _rate(self, batch_idx: int) -> float:
        (epochs,), steps = self.choices["epochs"], self.trainer.num_training_batches
        step = self.current_epoch * steps + batch_idx
        peak, last = _WARM_UP * epochs * steps - 1, epochs * steps - 1
        if step < peak:
            return self.lr * _along_cosine(_FIRST_RATE, 1, step, peak)
        return self.lr * _along_cosine(1, _LAST_RATE, step - peak, last - peak)

    def loss_terms(self, batch: Batch, across_ranks: bool = False) -> dict[str, Tensor]:
        responses, mix = self.mixer(batch.responses, batch.subject)
        pairs = self.embed(batch._replace(responses=responses))
        if across_ranks:
            pairs, mix = Pairs(*map(gather_rows, pairs)), Mix(*map(gather_rows, mix))
        # At these temperatures, a cosine rounded to bfloat16 would move a logit by 0.5.
        pairs = pairs._replace(brain=pairs.brain.double(), image=pairs.image.double())
        among = self.objective.scores(pairs._replace(brain=pairs.image))
        soft = (among / self.objective.temperature()).softmax(1).detach()
        mixing, blends = self.mixer.share > 0, mix.targets()
        targets = (torch.where(mixing, blends, each) for each in (soft, soft.T))
        loss = soft_info_nce(self.objective.logits(pairs), pairs.ids, *targets)
        return {"contrastive": loss.to(self.dtype)}
