"""The images' side of an encoding model: its kernels, decomposed once."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from data_modules.progress import track
from hypbrena.tasks.encoding.kernels import Stimuli, field_beliefs, layer_beliefs
from hypbrena.tasks.encoding.regression import Regression, decompose
from hypbrena.tasks.encoding.spectrum import Spectrum

FOCUS = 0.7
"""The share of a focused kernel that its layer or window has. The rest is the whole."""

FOLDS, ENOUGH_HELD = 5, 1000
"""Cross-validation stops once it has held out so many images."""


class Fold(NamedTuple):
    """One part of the training images, held out."""

    train: Tensor
    held: Tensor
    spectra: list[Spectrum]
    """The kernels over `train`."""
    across: Tensor
    """The first kernel, (held, train)."""


class Design:
    """A kernel of all tokens, then one focused on each layer and on each window.

    Args:
        stimuli: The training images.
        by_layer: Whether there are kernels that are focused on a layer.
        fields: The number of windows along each side of the image.
        folded: Whether to prepare cross-validation too.
    """

    def __init__(self, stimuli: Stimuli, by_layer: bool, fields: int, folded: bool) -> None:
        self.stimuli = stimuli
        layers = layer_beliefs(stimuli)
        self.whole = stimuli.unit(torch.stack(layers).sum(0))
        self.focused = layers if by_layer and len(layers) > 1 else []
        self.focused += field_beliefs(stimuli, self.whole, fields)
        whole = stimuli.kernel(self.whole)
        self.spectra: list[Spectrum] = []
        self.folds = [
            Fold(train, held, [], _centred(whole, held, train))
            for train, held in (_splits(len(whole), whole.device) if folded else [])
        ]
        beliefs = [None, *self.focused]
        for belief in track(beliefs, len(beliefs), "Decomposing the kernels"):
            kernel = whole if belief is None else whole.lerp(stimuli.kernel(belief), FOCUS)
            self.spectra.append(decompose(kernel))
            for fold in self.folds:
                fold.spectra.append(decompose(_centred(kernel, fold.train, fold.train)))

    def weights(self, regression: Regression, basis: Tensor) -> Tensor:
        """From centred tokens to `predictions @ basis`: (tokens, columns, outputs)."""
        whole, *focused = regression.duals(basis)
        for dual in focused:
            whole += (1 - FOCUS) * dual
            dual *= FOCUS
        return self.stimuli.weights([*self.focused, self.whole], [*focused, whole])


def _splits(images: int, device: torch.device) -> list[tuple[Tensor, Tensor]]:
    """Each fold's training and held-out images. Too few images give no folds."""
    size = min(images // FOLDS, ENOUGH_HELD)
    if size < 2:
        return []
    order = torch.randperm(images).to(device)
    turns = (
        order.roll(-i * size) for i in range(min(FOLDS, math.ceil(ENOUGH_HELD / size)))
    )
    return [(turn[size:], turn[:size]) for turn in turns]


def _centred(kernel: Tensor, rows: Tensor, train: Tensor) -> Tensor:
    """`kernel[rows, train]`, had the tokens been centred on `train` alone."""
    columns = kernel[:, train]
    block = columns[rows] - columns[train].mean(0)
    return block - block.mean(1, keepdim=True)
