"""A study from its plan to its tables."""

import logging
import signal
import time
from collections.abc import Sequence
from typing import Any

import hypbrena.report
from data_modules.errors import InputError, first_line
from hypbrena.cli import terminal
from hypbrena.runs.folder import Run
from hypbrena.studies import local, slurm
from hypbrena.studies.comparison import compare
from hypbrena.studies.folder import Study, is_study
from hypbrena.studies.formats import write_tables
from hypbrena.studies.job import Job
from hypbrena.studies.options import experiment, first_fold, unspoken
from hypbrena.studies.plan import Plan
from hypbrena.studies.tables import means

log = logging.getLogger(__name__)

_MOST_LISTED = 20


def check_folder(study: Study) -> None:
    """Refuse a folder that holds another study, or anything else."""
    if is_study(study.path):
        if (title := Study.read(study.path).title) != study.title:
            raise InputError(
                f"{study.path} holds the study '{title}'. Give --out a new folder."
            )
    elif study.path.is_file() or any(study.path.glob("[!.]*")):
        raise InputError(
            f"{study.path} holds files, and is not a study. Give --out a new folder."
        )


def check_started(jobs: Sequence[Job]) -> None:
    """Refuse runs that were made with other options or data, as `fit` would.

    Runs of a row differ only in subjects and seed, so each row and each set of subjects
    is checked once.
    """
    seen: set[str] = set()
    for job in jobs:
        traits = set(job.unseeded.rsplit("/", 1))
        if traits <= seen or not job.run.identity.exists():
            continue
        if not job.base or job.base.finished:
            seen |= traits
            parsed = experiment(job.arguments)
            job.run.check_settings(parsed.settings())
            job.run.check_fingerprint(first_fold(parsed, job.arguments).fingerprint())


def conduct(plan: Plan, workers: int | None, cluster: dict[str, Any] | None) -> bool:
    """Make or submit the runs that are missing, and tabulate. Tell whether none failed."""
    study, jobs = plan
    with Run(study.path).locked():
        with unspoken():
            check_started(jobs)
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
    handler: Any = local.stop_on_sigterm()
    try:
        local.run_all(jobs, workers, started, ended)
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
        log.info(f"The report is {hypbrena.report.write_study_report(study.path)}")
    except Exception as error:
        log.warning(
            f"The report could not be drawn ({type(error).__name__}: {first_line(error)})."
        )
