"""`hypbrena fit`, from options to a finished run folder, and `prepare`, its first part."""

import logging
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import rich
import torch.distributed as dist
import yaml

from data_modules import BrainDataModule
from data_modules.cache import cache_root
from data_modules.datasets import datamodule_for
from data_modules.errors import InputError
from hypbrena.cli import terminal
from hypbrena.cli.configs import Arguments
from hypbrena.cli.errors import stoppable, trainer_errors
from hypbrena.cli.experiment import Experiment
from hypbrena.cli.stored import check_base, on_top_of
from hypbrena.report.publish import publish
from hypbrena.runs import results
from hypbrena.runs.checkpoints import Keeper, read_checkpoint
from hypbrena.runs.folder import Run
from hypbrena.runs.history import History
from hypbrena.tasks.network import Network
from hypbrena.tasks.transfer import Inheritance

log = logging.getLogger(__name__)


def _parse(
    arguments: Arguments, datamodule: type[BrainDataModule] | None = None
) -> Experiment:
    argv, root, base, trust = arguments
    datamodule = datamodule or (datamodule_for(root) if root else BrainDataModule)
    experiment = Experiment(on_top_of(base, argv, trust) if base else argv, datamodule)
    # The backbone runs on the trainer's device.
    experiment.data.trainer, _ = experiment.new_trainer()
    return experiment


def fit(arguments: Arguments, datamodule: type[BrainDataModule] | None = None) -> None:
    """Train, resuming if the run's folder allows it, and test the best weights."""
    experiment = _parse(arguments, datamodule)
    data, out = experiment.data, experiment.config.out
    run = Run(Path(out).expanduser()) if out else Run.new()
    # Under DDP every rank runs this function, and only the first writes or speaks.
    leads = data.trainer is None or data.trainer.is_global_zero
    if not leads:
        terminal.mute()

    settings, fingerprint = experiment.settings(), experiment.fingerprint()
    if run.results.exists():
        run.check_settings(settings)
        run.check_fingerprint(fingerprint)
        log.info(f"{run.path} is finished, and is left as it is.")
        return _show(run, run.read(run.results))
    if leads:
        run.check_settings(settings)
    if base := experiment.config.base:
        check_base(Path(base), settings, data)
    terminal.show_data(data.describe(), data.simulated)
    data.prepare_data()

    heading = "# The data is simulated.\n" if data.simulated else ""
    config = heading + yaml.safe_dump(experiment.resolved(), sort_keys=False)
    held = run.started(config, settings, fingerprint) if leads else nullcontext()
    with stoppable(run.path), held:
        if leads:
            run.write(
                run.splits, {"simulated": data.simulated, "images": data.selection.split}
            )
        best = final = _train(experiment, data, run.checkpoints, run.metrics)
        final_data = data
        if experiment.config.refit:
            log.info(f"Training again on all training images, to epoch {best['epoch']}.")
            final_data = data.without_validation()
            final = _train(
                experiment, final_data, run.refit, run.refit / "metrics.csv", best
            )
        if dist.is_initialized():
            # The first rank goes on alone, and must not wait for the others.
            dist.destroy_process_group()
        if leads:
            outcome = _conclude(experiment, run, best, final, final_data)
            _show(run, outcome)
    return None


def prepare(arguments: Arguments) -> None:
    """Build the caches that `fit` would, and train nothing."""
    experiment = _parse(arguments)
    terminal.show_data(experiment.data.describe(), experiment.data.simulated)
    experiment.data.prepare_data()
    log.info(f"The caches are ready in {cache_root()}")


def _train(
    experiment: Experiment,
    data: BrainDataModule,
    folder: Path,
    metrics: Path,
    follow: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """The best checkpoint's content. With `follow`, repeat its run without validation."""
    config, task = experiment.config, experiment.new_task()
    if config.base:
        if not isinstance(task, Network):
            raise InputError(
                "Ridge shares nothing between subjects. Fit it without --base."
            )
        trained = read_checkpoint(Run(Path(config.base)).checkpoints / "best.ckpt")
        task.inheritance = Inheritance(trained, config.freeze)
    overrides: dict[str, Any] = {}
    if follow:
        task.choices = {name: list(each) for name, each in follow["choices"].items()}
        overrides = {"max_epochs": follow["epoch"] + 1, "limit_val_batches": 0}
        overrides["callbacks"] = None
    talks = config.trainer.enable_progress_bar is not False
    bar = talks and rich.get_console().is_terminal
    keeper = Keeper(folder, config.save_every, config.seed_everything, data.simulated)
    trainer, manner = experiment.new_trainer(
        [History(metrics, data.simulated, narrate=talks and not bar), keeper],
        enable_progress_bar=bar,
        enable_checkpointing=True,
        **overrides,
    )
    if task.automatic_optimization:
        verb = "Resuming" if keeper.last_path.exists() else "Training"
        place = f"{trainer.world_size} × {trainer.strategy.root_device.type}"
        log.info(f"{verb} on {place} in {trainer.precision}, {manner}.")
    with trainer_errors():
        keeper.fit(trainer, task, data)
    return keeper.best


def _conclude(
    experiment: Experiment,
    run: Run,
    best: dict[str, Any],
    final: dict[str, Any],
    final_data: BrainDataModule,
) -> dict[str, Any]:
    """Evaluate, and write the results. `final` is `best`, or its refit."""
    config, data = experiment.config, experiment.data
    validation, task = experiment.evaluate(best, data, "val")
    outcome: dict[str, Any] = {"simulated": data.simulated, "best_epoch": best["epoch"]}
    if config.test:
        test, task = experiment.evaluate(final, final_data, "test")
        results.write_scores(run, test, data)
        outcome |= test.summary()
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
            "gallery": "the images shown",
            "selection": "last" if best["score"] is None else task.monitor,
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
    results.write_statistics(run, final_data)
    publish(run, outcome, task, final_data if config.test else data)
    return outcome


def show_scores(side: str, scores: Mapping[str, Any], simulated: bool) -> None:
    """Print an `Evaluation.summary`."""
    title, headings, rows = results.table(side, scores)
    terminal.show_table(title + ", on simulated data" * simulated, headings, rows)


def _show(run: Run, outcome: Mapping[str, Any]) -> None:
    if "mean" in outcome:
        show_scores("Test", outcome, outcome["simulated"])
    else:
        show_scores("Validation", outcome["validation"], outcome["simulated"])
    for name in outcome["bounds_reached"]:
        log.warning(f"The learned {name} sits on its bound; metrics.csv shows its course.")
    log.info(f"{results.selection(outcome)} The report is {run.report}")
