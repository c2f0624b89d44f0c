"""The last step of a run."""

from collections.abc import Mapping
from typing import Any

from data_modules import BrainDataModule
from hypbrena.report.page import write_report
from hypbrena.runs.folder import Run
from hypbrena.tasks import Task


def publish(
    run: Run, outcome: Mapping[str, Any], task: Task, data: BrainDataModule
) -> None:
    """Write the report and then, whatever becomes of it, the results.

    `task` has just been evaluated on `data`: on the test split if `outcome` has test
    scores, and otherwise on validation.
    """
    try:
        write_report(run, outcome)
    finally:
        run.write(run.results, outcome)
