"""The end of a run: evaluating it, and telling the outcome."""

import logging
from collections.abc import Mapping
from typing import Any

from data_modules import BrainDataModule
from hypbrena import terminal
from hypbrena.fitting.experiment import Experiment
from hypbrena.report.publish import publish
from hypbrena.runs import results
from hypbrena.runs.folder import Run
from hypbrena.runs.scores import record_test
from hypbrena.tasks import Evaluation

log = logging.getLogger(__name__)


def conclude(
    experiment: Experiment,
    run: Run,
    best: dict[str, Any],
    final: dict[str, Any],
    final_data: BrainDataModule,
    figures: bool,
) -> tuple[dict[str, Any], Evaluation]:
    """Evaluate, and write the results. `final` is `best`, or its refit.

    Returns:
        The content of `results.json`, and the test's evaluation, or else validation's.
    """
    config, data = experiment.config, experiment.data
    task = experiment.restored(best)
    validation = experiment.evaluate(task, data, "val")
    outcome: dict[str, Any] = {"simulated": data.simulated, "best_epoch": best["epoch"]}
    if config.test:
        task = task if final is best else experiment.restored(final)
        test = experiment.evaluate(task, final_data, "test")
        outcome |= record_test(run, test, data)
    found = data.describe()
    together = "joint" if len(task.shapes.subjects) > 1 else "single-subject"
    if config.base:
        together = (
            f"new subject, with the shared part {'frozen' if config.freeze else 'tuned'}"
        )
    outcome |= {
        "validation": validation.summary(),
        "protocol": {
            "training": "leave-subject-out" if task.shapes.held_out else together,
            "split": found["protocol"],
            "gallery": "the images shown",
            "selection": "last" if best["score"] is None else task.monitor,
            "closed_form": not task.automatic_optimization,
            "refit": config.refit,
            "normalisation": found["normalisation"],
        },
        "choices": best["choices"],
        "bounds_reached": task.bounds_reached(),
        "parameters": sum(p.numel() for p in task.parameters()),
        "data": found,
        "seeds": {"model": config.seed_everything, "split": data.split_seed},
        "device": task.trainer.strategy.root_device.type,
        "precision": task.trainer.precision,
        "versions": results.versions(),
        "fingerprint": experiment.fingerprint(),
    }
    for subject in final_data.prepared:
        final_data.export(subject, run.statistics)
    publish(run, outcome, task, final_data if config.test else data, figures)
    return outcome, task.evaluation


def show_scores(side: str, scores: Mapping[str, Any], simulated: bool) -> None:
    """Print an `Evaluation.summary`."""
    title, headings, rows = results.table(side, scores)
    terminal.show_table(title + ", on simulated data" * simulated, headings, rows)
    if "p_value" in scores:
        terminal.say(results.significance(scores))


def show(run: Run, outcome: Mapping[str, Any]) -> None:
    """Print a finished run's scores, and where its report is."""
    if "mean" in outcome:
        show_scores("Test", outcome, outcome["simulated"])
    else:
        show_scores("Validation", outcome["validation"], outcome["simulated"])
    if "folds" in outcome:
        terminal.say(f"Protocol: {outcome['protocol']['split']}")
    for name in outcome["bounds_reached"]:
        log.warning(f"The learned {name} sits on its bound; metrics.csv shows its course.")
    where = f"The report is {run.report}" if run.report.exists() else ""
    log.info(f"{results.selection(outcome)} {where}")
