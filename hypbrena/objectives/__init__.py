"""How brain tokens and image tokens are compared, in training and in evaluation."""

from hypbrena.objectives.base import Objective, Pairs
from hypbrena.objectives.centroids import Centroids
from hypbrena.objectives.global_local import GlobalLocal
from hypbrena.objectives.hyperplanes import Hyperplanes
from hypbrena.objectives.tokenwise import Tokenwise

__all__ = ["Centroids", "GlobalLocal", "Hyperplanes", "Objective", "Pairs", "Tokenwise"]
