"""What `fit` makes of a run's arguments, found out with no trainer and no GPU."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from hypbrena.fitting.configs import arrange
from hypbrena.fitting.experiment import Experiment


def experiment(arguments: Sequence[str]) -> Experiment:
    """The parsed arguments. No data is read yet."""
    return Experiment.of(arrange(arguments))


def first_fold(parsed: Experiment, arguments: Sequence[str]) -> Experiment:
    """The experiment itself, unless it is cross-validated."""
    folded = parsed.data.folds and not parsed.data.fold
    return experiment([*arguments, "--data.fold=1"]) if folded else parsed


@contextmanager
def unspoken() -> Iterator[None]:
    """Hold back remarks on the data, which each run would repeat. Its log has them."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
