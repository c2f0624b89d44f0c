"""Published methods to compare with, as encoders, an objective and two ways of training."""

from hypbrena.baselines.atm import AtmS
from hypbrena.baselines.contrast import Contrast
from hypbrena.baselines.mindeye import BiMixCoSoftClip, MindEye
from hypbrena.baselines.nice import Nice, NiceGA, NiceSA
from hypbrena.baselines.ubp import BlurPrior, Ubp

__all__ = [
    "AtmS",
    "BiMixCoSoftClip",
    "BlurPrior",
    "Contrast",
    "MindEye",
    "Nice",
    "NiceGA",
    "NiceSA",
    "Ubp",
]
