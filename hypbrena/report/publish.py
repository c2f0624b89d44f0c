"""The last step of a run."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from data_modules import BrainDataModule
from hypbrena.report.faults import surviving
from hypbrena.report.gather import gather
from hypbrena.report.record import Record
from hypbrena.report.run_report import write_run_report
from hypbrena.runs.folder import Run
from hypbrena.tasks import Task


def publish(
    run: Run,
    outcome: Mapping[str, Any],
    task: Task,
    data: BrainDataModule,
    figures: bool = True,
) -> None:
    """Write the report and then, whatever becomes of it, the results.

    `task` has just been evaluated on `data`: on the test split if `outcome` has test
    scores, and otherwise on validation. Without `figures`, or with `HYPBRENA_FIGURES=0`
    in the environment, the report has tables alone; `hypbrena report` can draw it later.
    """
    with _publishing(run, outcome, figures), surviving("The report lacks some figures"):
        gather(run.path, outcome, task, data)


def publish_pooled(run: Run, outcome: Mapping[str, Any]) -> None:
    """The same for a cross-validated run, whose folds are finished."""
    with _publishing(run, outcome, figures=True):
        pass


@contextmanager
def _publishing(run: Run, outcome: Mapping[str, Any], figures: bool) -> Iterator[None]:
    figures = figures and os.environ.get("HYPBRENA_FIGURES") != "0"
    try:
        yield
        with surviving("The run is whole, but its report could not be written"):
            write_run_report(Record(run, outcome), run.report, figures=figures)
    finally:
        run.write(run.results, outcome)
