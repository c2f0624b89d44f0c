"""THINGS-EEG2's DataModule: channels by name, a time window and its own defaults."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from data_modules.brain import BrainDataModule
from data_modules.channels import parse_window, select_channels
from data_modules.errors import InputError
from data_modules.options import DataOptions
from data_modules.preparation.store import Recipe
from data_modules.readers.base import Axes

log = logging.getLogger(__name__)


@dataclass(eq=False)
class ThingsEEGDataModule(BrainDataModule):
    """THINGS-EEG2: means of repeats, validation by concept and 200-way retrieval."""

    average: bool = True
    n_way: int | None = 200

    def _axes(self) -> Axes | None:
        """The channels and times that the subjects share, in THINGS-EEG2's layouts."""
        layout = self.selection.layout
        if layout.dataset != "things-eeg":
            return None
        first, *others = self.selection.tables
        axes = layout.axes(first)
        for other in others:
            if axes and (theirs := layout.axes(other)):
                axes.check_same(layout.sources(first)[0], theirs, layout.sources(other)[0])
        return axes

    def make_recipe(self) -> Recipe:
        axes, recipe = self._axes(), super().make_recipe()
        if axes is None:
            return recipe
        if self.rate is not None and self.rate != axes.rate:
            raise InputError(
                f"--data.rate is {self.rate:g} Hz, but {self.root} holds {axes.summary()}, "
                "which is never resampled. Leave the option out, or name the raw "
                "recordings: `hypbrena prepare --config brena --data.root RAW` makes "
                "250 Hz."
            )
        if axes.whitening and self.normalisation != DataOptions.normalisation:
            log.warning("--data.normalisation is not used, as this data is whitened.")
        wanted = "visual" if self.channels is None else self.channels
        channels, samples = select_channels(wanted, axes.channels), self._samples(axes)
        return replace(
            recipe,
            shape=(len(channels), samples[1] - samples[0]),
            crop=(channels, samples),
            z_score=recipe.z_score and axes.whitening is None,
        )

    def _samples(self, axes: Axes) -> tuple[int, int]:
        first, last = axes.times[0], round(axes.times[-1] + 1 / axes.rate, 6)
        start, end = parse_window(self.window or (0, last))
        begin, stop = np.searchsorted(axes.times, [start - 1e-7, end - 1e-7]).tolist()
        if not (first <= start and end <= last and begin < stop):
            raise InputError(
                f"--data.window is {start:g} to {end:g} s, but {self.root} holds "
                f"{axes.summary()}. Give a start and an end within that, in seconds."
            )
        return begin, stop

    def describe(self) -> dict[str, Any]:
        found, axes = super().describe(), self._axes()
        if axes and self.recipe.crop:
            channels, (begin, stop) = self.recipe.crop
            found["channels"] = [axes.channels[i] for i in channels]
            found["times"] = {"first": axes.times[begin], "last": axes.times[stop - 1]}
            found["rate"] = axes.rate
            found["normalisation"] = axes.whitening or found["normalisation"]
        return found
