"""Running a study, from its plan to its tables."""

import logging
import signal
import time
from collections.abc import Sequence
from typing import Any

from data_modules.errors import first_line
from hypbrena import terminal
from hypbrena.runs.folder import Run
from hypbrena.studies import slurm
from hypbrena.studies.comparison import compare
from hypbrena.studies.earlier_runs import check_runs
from hypbrena.studies.folder import Study
from hypbrena.studies.job import Job
from hypbrena.studies.plan import Plan
from hypbrena.studies.report import write_joint_report
from hypbrena.studies.table_files import write_tables
from hypbrena.studies.tables import means
from hypbrena.studies.workers import run_all, stop_on_sigterm

log = logging.getLogger(__name__)

_MOST_LISTED = 20


def run_study(plan: Plan, workers: int | None, cluster: dict[str, Any] | None) -> bool:
    """Make or submit the runs that are missing, and tabulate. Tell whether none failed."""
    study, jobs = plan
    with Run(study.path).locked():
        check_runs(jobs)
        study.write()
        queued = slurm.queued(study.path)
        away = {job for job in jobs if job.name in queued and not job.finished}
        missing = [j for j in jobs if not (j.finished or j in away or j.base in away)]
        done = sum(job.finished for job in jobs)
        log.info(f"{study.title}: {done:,} of {len(jobs):,} runs are finished.")
        submits = cluster is not None and cluster["cluster"] == "slurm"
        failures = _failures(jobs)
        if missing and cluster:
            slurm.submit(missing, cluster)
        elif missing:
            _run_here(missing, workers)
        if not submits:
            for job in missing:
                if not (job.finished or job.failure):
                    job.fail("Its process ended before the run did.")
            failures = _failures(jobs)
        tabulate(study)
    if failures:
        log.info(f"{len(failures):,} of {len(jobs):,} runs failed:")
        log.info("\n".join(failures[:_MOST_LISTED]))
        log.info(
            f"Their logs are in {study.path / 'logs'}. The same command tries them again."
        )
    if away or (submits and missing):
        log.info(
            f"Slurm has {len(away) + len(missing) * submits:,} of the runs. Once they "
            "have ended, the same command collects the tables."
        )
    return not failures


def _failures(jobs: Sequence[Job]) -> list[str]:
    return [f"  {job.name}: {reason}" for job in jobs if (reason := job.failure)]


def _run_here(jobs: Sequence[Job], workers: int | None) -> None:
    began: dict[Job, float] = {}

    def started(job: Job) -> None:
        began[job] = time.monotonic()
        log.info(f"[{len(began)}/{len(jobs)}] {job.name}")

    def ended(job: Job) -> None:
        seconds = time.monotonic() - began[job]
        outcome = f"failed: {job.failure}" if job.failure else f"took {seconds:,.1f} s"
        log.info(f"  {job.name} {outcome}")

    log.info(f"Each run writes what it is doing to a log in {jobs[0].study / 'logs'}")
    handler: Any = stop_on_sigterm()
    try:
        run_all(jobs, workers, started, ended)
    except (SystemExit, KeyboardInterrupt):
        log.info("Stopped. The same command goes on from here.")
        raise
    finally:
        signal.signal(signal.SIGTERM, handler)


def tabulate(study: Study) -> None:
    """Write the tables and the report of the finished runs, and show the means."""
    comparisons = [found for part in study.parts if (found := compare(study, part))]
    if not comparisons:
        return
    write_tables(study, comparisons)
    for comparison in comparisons:
        title, headings, rows, notes = means(comparison, intervals=False)
        terminal.show_table(title, headings[1:], rows)
        for note in notes:
            log.info(note)
    log.info(
        f"Intervals, tests and subjects are in {study.path / 'tables.md'}, .tex and .csv"
    )
    try:
        write_joint_report([study.path], [], page := Run(study.path).report)
        log.info(f"The report is {page}")
    except Exception as error:
        log.warning(
            f"The report could not be drawn ({type(error).__name__}: {first_line(error)})."
        )
