"""`hypbrena validate`, `test` and `predict`: a finished run, scored again."""

import argparse
import json
import logging
from pathlib import Path
from typing import Any

import jsonargparse
import torch

from data_modules.datasets import datamodule_for
from data_modules.errors import InputError, check_range, listed, reading
from hypbrena import encoders, geometry, objectives, tasks
from hypbrena.cli import OVERRIDES
from hypbrena.cli.configs import check_yaml
from hypbrena.cli.experiment import Experiment
from hypbrena.cli.fit import publish, show_scores
from hypbrena.runs import results
from hypbrena.runs.checkpoints import read_checkpoint
from hypbrena.runs.folder import Run, check_format

log = logging.getLogger(__name__)

_OWN_CLASSES = {
    f"{package.__name__}.{name}"
    for package in (encoders, geometry, objectives, tasks)
    for name in package.__all__
}


def _strings(tree: object) -> list[str]:
    if isinstance(tree, dict | list):
        values = tree.values() if isinstance(tree, dict) else tree
        return [text for value in values for text in _strings(value)]
    return [tree] if isinstance(tree, str) else []


def _stored_options(run: Run, trust: bool) -> dict[str, Any]:
    """The stored options that evaluation needs. The trainer's are left out."""
    check_yaml(run.config)
    with reading(run.config, "a run's configuration", "Restore it from a copy."):
        config = jsonargparse.get_loader("yaml")(run.config.read_text(encoding="utf-8-sig"))
        check_format(run.config, config["format"])
        options = {
            "model": dict(config["model"]),
            "data": dict(config["data"]),
        }
    # The parser can take any text in a model's options for something to import.
    foreign = [text for text in _strings(options["model"]) if text not in _OWN_CLASSES]
    if foreign and not trust:
        raise InputError(
            f"{run.config} names {listed(foreign)}, which is not part of hypbrena. "
            "Importing it would run its code. If you trust this run, add --trust."
        )
    return options


def evaluate(args: argparse.Namespace) -> None:
    """Run one of the three commands."""
    run = Run(args.run)
    outcome = run.read(run.results)
    options = _stored_options(run, args.trust)
    if outcome["device"] == "cpu" or torch.cuda.is_available():
        options["trainer"] = {
            "accelerator": outcome["device"],
            "precision": outcome["precision"],
        }
    changed = {key: value for key in OVERRIDES if (value := getattr(args, key))}
    root = Path(changed.get("data.root") or str(options["data"].get("root"))).expanduser()
    flags = [f"--{key}={value}" for key, value in changed.items()]
    experiment = Experiment(
        [f"--config={json.dumps(options)}", *flags], datamodule_for(root)
    )
    run.check_fingerprint(experiment.fingerprint())

    data, folder = experiment.data, run.checkpoints
    if args.command != "validate" and outcome["protocol"]["refit"]:
        data, folder = data.without_validation(), run.refit
    side = "val" if args.command == "validate" else "test"
    evaluation, _ = experiment.evaluate(read_checkpoint(folder / "best.ckpt"), data, side)

    if args.command == "predict":
        check_range("--top", args.top, 1)
        path = args.out or run.path / "predictions.csv"
        if args.out and path.exists():
            raise InputError(f"{path} exists already. Give --out a new file's name.")
        results.write_rankings(path, evaluation, data, args.top)
        log.info(
            f"Wrote the matches for {'simulated ' * data.simulated}responses to {path}"
        )
        return
    scores = results.summary(evaluation)
    show_scores("Validation" if side == "val" else "Test", scores, data.simulated)
    if (
        side == "test"
        and "mean" not in outcome
        and set(changed) <= {"data.root", "data.images"}
    ):
        with run.locked():
            results.write_scores(run, evaluation, data)
            publish(run, outcome | scores)
        log.info(f"Added the test scores to {run.results}")
