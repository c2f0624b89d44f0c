"""`hypbrena validate`, `test` and `predict`: a finished run, scored again."""

import argparse
import json
import logging
from pathlib import Path

import torch

from data_modules.datasets import datamodule_for
from data_modules.errors import InputError, check_range
from hypbrena.fitting.conclusion import show_scores
from hypbrena.fitting.experiment import Experiment
from hypbrena.fitting.hardware import PRECISIONS
from hypbrena.fitting.stored import stored_options
from hypbrena.report.publish import publish, publish_pooled
from hypbrena.runs.checkpoints import read_checkpoint
from hypbrena.runs.folder import Run
from hypbrena.runs.pooling import pool
from hypbrena.runs.rankings import rankings, write_rankings
from hypbrena.runs.scores import record_test

log = logging.getLogger(__name__)


def evaluate(args: argparse.Namespace, changed: dict[str, str], only_moved: bool) -> None:
    """Run one of the three commands, with the run's options `changed`.

    If those say only where files have moved, a first test counts as the run's own.
    """
    run = Run(args.run)
    outcome = run.read(run.results) if run.results.exists() else {}
    if "folds" not in outcome or args.command != "test" or not only_moved:
        _score(run, args, changed, only_moved)
        return
    folds = [run.fold(i + 1) for i in range(outcome["folds"])]
    for number, fold in enumerate(folds, 1):
        log.info(f"Fold {number} of {len(folds)}")
        _score(fold, args, changed, only_moved, figures=False)
    pooled = pool(folds)
    log.info(f"Pooled over {len(folds)} folds")
    show_scores("Test", pooled, pooled["simulated"])
    if "mean" not in outcome:
        with run.locked():
            publish_pooled(run, pooled)
        log.info(f"Added the test scores to {run.results}")


def _score(
    run: Run,
    args: argparse.Namespace,
    changed: dict[str, str],
    only_moved: bool,
    figures: bool = True,
) -> None:
    """The same for a run that has a model of its own."""
    outcome = run.outcome()
    options = stored_options(run, args.trust)
    device, precision = outcome["device"], outcome["precision"]
    # Any other value there could name a class for the parser to import.
    usable = ("cpu", "cuda") if torch.cuda.is_available() else ("cpu",)
    same = changed.get("trainer.accelerator", device) == device
    if same and device in usable and precision in PRECISIONS:
        options["trainer"] = {"accelerator": device, "precision": precision}
    root = Path(changed.get("data.root") or str(options["data"].get("root"))).expanduser()
    flags = [f"--{key}={value}" for key, value in changed.items()]
    experiment = Experiment(
        [f"--config={json.dumps(options)}", *flags], datamodule_for(root)
    )
    experiment.data.kept_split = run.drawn()
    run.check_fingerprint(experiment.fingerprint())

    side = "val" if args.command == "validate" else "test"
    refit = side == "test" and outcome["protocol"]["refit"]
    data = experiment.data.without_validation() if refit else experiment.data
    task = experiment.restored(read_checkpoint(run.best(refit)))
    evaluation = experiment.evaluate(task, data, side)

    if args.command == "predict":
        check_range("--top", args.top, 1)
        path = args.out or run.path / "predictions.csv"
        if args.out and path.exists():
            raise InputError(f"{path} exists already. Give --out a new file's name.")
        found = rankings(evaluation, data, args.top)
        write_rankings(path, found, data.labels, data.simulated, "shown")
        log.info(
            f"Wrote the matches for {'simulated ' * data.simulated}responses to {path}"
        )
        return
    scores = evaluation.summary() | {"data": outcome["data"]}
    show_scores("Validation" if side == "val" else "Test", scores, data.simulated)
    if side == "val" or "mean" in outcome:
        return
    if not only_moved:
        log.info("These scores are not stored, as options differ from the run's own.")
    else:
        with run.locked():
            outcome |= record_test(run, evaluation, data)
            publish(run, outcome, task, data, figures)
        log.info(f"Added the test scores to {run.results}")
