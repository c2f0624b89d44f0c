"""How brain tokens and image tokens are compared, in training and in evaluation."""

from hypbrena.objectives.base import Objective
from hypbrena.objectives.centroids import Centroids

__all__ = ["Centroids", "Objective"]
