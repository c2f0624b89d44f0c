"""Published methods to compare with, as encoders, an objective and tasks."""

from hypbrena.baselines.atm import AtmS
from hypbrena.baselines.contrast import Contrast
from hypbrena.baselines.mindeye import BiMixCoSoftClip, MindEye
from hypbrena.baselines.nice import LowMomentum, Nice, NiceGA, NiceSA
from hypbrena.baselines.ubp import BlurPrior, Ubp

__all__ = [
    "AtmS",
    "BiMixCoSoftClip",
    "BlurPrior",
    "Contrast",
    "LowMomentum",
    "MindEye",
    "Nice",
    "NiceGA",
    "NiceSA",
    "Ubp",
]
