"""Each baseline, tiny and without randomness."""

from functools import partial

import torch
from torch import nn

from data_modules import Shapes
from hypbrena import baselines
from hypbrena.geometry import Flat
from hypbrena.tasks import Retrieval

SHAPES = Shapes(("sub-01", "sub-02"), (4, 20), tokens=2, features=6)
UNSCALED = partial(baselines.Contrast, temperature=0.4, normalise=False)
BASELINES = {
    "nice": {"encoder": partial(baselines.Nice, maps=3)},
    "nice-sa": {"encoder": partial(baselines.NiceSA, maps=3)},
    "nice-ga": {"encoder": partial(baselines.NiceGA, maps=3)},
    "atm-s": {"encoder": partial(baselines.AtmS, maps=3, hidden=8), "objective": UNSCALED},
    "ubp": {
        "task": partial(baselines.BlurPrior, deviations=1000),
        "encoder": baselines.Ubp,
        "objective": UNSCALED,
    },
    "mindeye": {
        "task": baselines.BiMixCoSoftClip,
        "encoder": partial(baselines.MindEye, width=8, blocks=2, hidden=8),
    },
}


def without_dropout(model):
    for module in model.modules():
        if isinstance(module, nn.Dropout):
            module.p = 0.0
    return model


def tiny(task=Retrieval, shapes=SHAPES, **options):
    torch.manual_seed(0)
    model = task(**{"space": Flat, "objective": baselines.Contrast} | options)
    model.build(shapes)
    if isinstance(model, baselines.BlurPrior):
        model.track(8)
    if isinstance(model, baselines.BiMixCoSoftClip):
        model.mixer.share.zero_()
    return without_dropout(model)
