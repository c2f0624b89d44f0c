"""Which trials are for training, for validation and for testing."""

from enum import IntEnum


class Since(IntEnum):
    """The version that brought each rule. A stored run keeps its own version's rules."""

    SHARED_GROUPS = 2
    """A concept, run or block is kept whole over all subjects."""
    OWN_SPLITS = 3
    """Subjects who are not chosen cannot tear the chosen ones' runs."""
    PARTIAL_GROUPS = 4
    """Runs and blocks count even if some of a subject's tables lack them."""
    STATED_ONSETS = 4
    """Epochs without real events are checked for overlap by their table's onsets."""
    SORTED_TABLES = 5
    """A table's order is checked against its onsets, and the epochs' codes and metadata."""
    OWN_TABLES = 5
    """A file never takes another session's table, and a BIDS task's runs may share one."""
    CATCH_IMAGES = 5
    """An image that most runs show does not tie those runs together."""
    RUNS_FOR_FOLDS = 6
    """Nor does such an image count as a run, which a fold would then test alone."""
    SORTED_BY_ANYTHING = 6
    """A sorted table is also told after epochs were rejected, or if sorted by condition."""
    EVERY_ONSET = 6
    """Metadata replaces spaced, made-up events; an epoch with no onset may be dropped."""


VERSION = int(max(Since))
"""That of new runs."""
