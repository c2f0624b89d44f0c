"""Networks from brain responses to tokens."""

from hypbrena.encoders.base import Encoder
from hypbrena.encoders.hypbrain import HypBrain

__all__ = ["Encoder", "HypBrain"]
