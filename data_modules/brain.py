"""The DataModule that all others build on: any layout's files to batches."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from lightning import LightningDataModule
from torch import Tensor

from data_modules.backbones import find_backbone
from data_modules.backbones.features import cached_features
from data_modules.batches import Rows, Shapes, Targets
from data_modules.cache import digest
from data_modules.labels import LabelTable, read_labels
from data_modules.loaders import OrderedBatches, Source, TrainBatches
from data_modules.preparation import store
from data_modules.responses import Responses
from data_modules.streaming import must_stream


@dataclass(eq=False)
class BrainDataModule(Responses, LightningDataModule):
    """Responses and image features from any layout, split by image.

    Evaluation is on each image's mean response. `DataOptions` lists the arguments.
    """

    def __post_init__(self) -> None:
        Responses.__post_init__(self)
        LightningDataModule.__init__(self)
        self._backbone = find_backbone(str(self.backbone))
        self._placed: dict[torch.device, Targets | None] = {}

    @cached_property
    def image_names(self) -> list[str]:
        """The images that batches can hold, in the order of `Batch.image`."""
        return self.selection.images

    @cached_property
    def label_table(self) -> LabelTable:
        """Those images' labels."""
        return read_labels(self.selection.layout, self.image_names, self.annotations_path)

    @cached_property
    def targets(self) -> Targets:
        """Those images' tokens and perceptual weights, or else their labels."""
        nothing = torch.zeros(len(self.image_names), 0)
        if self.labels:
            return Targets(nothing, nothing, torch.from_numpy(self.label_table.present))
        return Targets(*self._encode(self.image_names, self.selection.content), nothing)

    def _encode(self, names: list[str], content: str) -> tuple[Tensor, Tensor]:
        images = self.selection.layout.images
        return cached_features(
            self._backbone,
            self.layer,
            self.grid,
            images,
            names,
            content,
            self._device,
            self.tokens,
        )

    @property
    def features(self) -> Tensor:
        """The tokens alone, (images, tokens, features)."""
        return self.targets.tokens

    @property
    def simulated(self) -> bool:
        """Whether the data is simulated."""
        return self.selection.layout.simulated

    @cached_property
    def shapes(self) -> Shapes:
        """The sizes that a model is built for."""
        subjects, sample, labels = tuple(self.prepared), self.features, []
        if self.labels:
            # The encoder still has as many tokens as the backbone. One image tells that.
            first, labels = self.image_names[:1], self.label_table.names
            content = digest(self.selection.layout.images.identities(first))
            sample, _ = self._encode(first, content)
        _, tokens, features = sample.shape
        held_out = self.selection.held_out
        layers = self._backbone.count_layers(self.layer)
        return Shapes(
            subjects, self.recipe.shape, tokens, features, held_out, tuple(labels), layers
        )

    @property
    def fingerprint(self) -> str:
        """A digest of the data's content and the backbone, wherever their files lie."""
        parts: list[object] = [
            self._fingerprints,
            self.selection.content,
            self._backbone.identity(),
        ]
        if self.labels:
            names, present = self.label_table
            parts += [names, np.argwhere(present).tolist()]
        return digest(parts)

    def describe(self) -> dict[str, Any]:
        """What was found, for the terminal and the results."""
        backbone = self._backbone.identity() | {"layer": self.layer, "grid": self.grid}
        return super().describe() | {"backbone": backbone}

    def without_validation(self) -> Self:
        """The same data, with the validation images given back to training."""
        other = replace(self)
        other.selection = self.selection.without_validation()
        other._placed = self._placed
        return other

    def prepare_data(self) -> None:
        """Build the caches. Responses come first, as their faults are found sooner."""
        _ = self.prepared, self.shapes

    @property
    def _device(self) -> torch.device:
        return self.trainer.strategy.root_device if self.trainer else torch.device("cpu")

    def rows(self, side: str, device: torch.device | None = None) -> dict[int, Rows]:
        """The rows of the split `side`, by the subject's index."""
        number = {name: i for i, name in enumerate(self.image_names)}
        rows = {}
        for subject in self.selection.subjects_of(side):
            responses, names = store.load(self.prepared[subject], side)
            rows[list(self.prepared).index(subject)] = Rows(
                responses.to(device),
                torch.tensor([number[name] for name in names], device=device),
            )
        return rows

    def source(self, side: str) -> Source:
        """The split `side`: on the training device if all the data fits there."""
        device = self._device
        if device not in self._placed:
            size = self.features.nbytes + sum(map(store.size, self.prepared.values()))
            fits = not must_stream(size, device)
            self._placed[device] = (
                Targets(*(x.to(device) for x in self.targets)) if fits else None
            )
        if targets := self._placed[device]:
            return Source(self.rows(side, device), targets)
        return Source(self.rows(side), self.targets, stream_to=device)

    def train_dataloader(self) -> TrainBatches:
        trainer = self.trainer
        return TrainBatches(
            self.source("train"),
            self.batch_size,
            # Like Lightning's own samplers, the order follows `seed_everything`.
            seed=int(os.environ.get("PL_GLOBAL_SEED", "0")),
            epoch=lambda: trainer.current_epoch if trainer else 0,
            rank=trainer.global_rank if trainer else 0,
            ranks=trainer.world_size if trainer else 1,
        )

    def _ordered(self, side: str) -> OrderedBatches:
        # Evaluation keeps no activations, so its batches can be larger.
        return OrderedBatches(self.source(side), 4 * self.batch_size)

    def val_dataloader(self) -> OrderedBatches:
        return self._ordered("val")

    def test_dataloader(self) -> OrderedBatches:
        return self._ordered("test")

    def predict_dataloader(self) -> OrderedBatches:
        return self._ordered("test")
