"""Which trials are for training, for validation and for testing."""

VERSION = 5
"""That of the rules by which splits are drawn. A stored run keeps its own."""
