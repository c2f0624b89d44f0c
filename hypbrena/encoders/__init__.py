"""Networks from brain responses to tokens."""

from hypbrena.encoders.base import Encoder
from hypbrena.encoders.brena import Brena
from hypbrena.encoders.hypbrain import HypBrain

__all__ = ["Brena", "Encoder", "HypBrain"]
