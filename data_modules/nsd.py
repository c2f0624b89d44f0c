"""The Natural Scenes Dataset's DataModule."""

from dataclasses import dataclass

from data_modules.brain import BrainDataModule


@dataclass(eq=False)
class NSDDataModule(BrainDataModule):
    """The Natural Scenes Dataset: 18,000 voxels and 300-way retrieval by default."""

    voxels: int | None = 18_000
    n_way: int | None = 300
