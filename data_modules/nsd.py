"""The Natural Scenes Dataset's DataModule."""

import logging
from dataclasses import dataclass

from data_modules.brain import BrainDataModule
from data_modules.errors import InputError
from data_modules.readers.base import Layout
from data_modules.readers.nsd.algonauts import Algonauts
from data_modules.readers.nsd.base import NSDLayout, Options
from data_modules.readers.nsd.rois import GENERAL

log = logging.getLogger(__name__)

VOXELS = 18_000


@dataclass(eq=False)
class NSDDataModule(BrainDataModule):
    """The Natural Scenes Dataset: 18,000 voxels and 300-way retrieval by default.

    Args:
        voxels: Upsample responses to this many voxels. Null means the largest subject's
            count, and so does the default where a subject has more.
        roi: The regions to keep: names such as V1, FFA-1 or early, or files such as
            prf-visualrois. Several, as in V1,V2, give their union.
    """

    voxels: int | None = VOXELS
    n_way: int | None = 300
    roi: str | list[str] = GENERAL

    def open_layout(self) -> Layout:
        layout = super().open_layout()
        written = ",".join(self.roi) if isinstance(self.roi, list) else self.roi or ""
        rois = tuple(filter(None, map(str.strip, written.split(","))))
        if not rois:
            raise InputError(
                f"--data.roi is empty. Name a region, such as {GENERAL} or V1."
            )
        if isinstance(layout, NSDLayout):
            layout.options = Options(self.sessions, rois, self.annotations_path)
        elif rois != (GENERAL,):
            raise InputError(
                f"--data.roi is {written}, but the {layout.name} layout has no regions. "
                "Leave the option out."
            )
        if isinstance(layout, Algonauts) and (self.repeats or self.test_repeats):
            log.warning("Algonauts has only the means of repeats, so none can be left out.")
        return layout

    def _common_shape(self) -> tuple[int, ...]:
        largest = max(blocks[0].shape[1:] for blocks in self._responses.values())
        if self.voxels == VOXELS and len(largest) == 1 and largest[0] > VOXELS:
            log.info(f"Using {largest[0]:,} voxels, as {VOXELS:,} would discard data.")
            return largest
        return super()._common_shape()
