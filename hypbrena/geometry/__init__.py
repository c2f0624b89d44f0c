"""The spaces that embeddings live in."""

from hypbrena.geometry.bounded import Bounded
from hypbrena.geometry.spaces import Flat, Lorentz, Space

__all__ = ["Bounded", "Flat", "Lorentz", "Space"]
