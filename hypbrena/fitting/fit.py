"""`hypbrena fit`, from options to a finished run folder, and `prepare`, its first part."""

import logging
from contextlib import ExitStack
from pathlib import Path

import torch.distributed as dist

from data_modules import BrainDataModule
from data_modules.cache import cache_root
from data_modules.errors import InputError
from hypbrena import terminal
from hypbrena.extras import require
from hypbrena.fitting.base_run import check_base
from hypbrena.fitting.cluster import rank
from hypbrena.fitting.conclusion import conclude, show
from hypbrena.fitting.configs import Arguments
from hypbrena.fitting.errors import stoppable
from hypbrena.fitting.experiment import Experiment
from hypbrena.fitting.training import train
from hypbrena.report.publish import publish_pooled
from hypbrena.runs.folder import Run
from hypbrena.runs.pooling import pool
from hypbrena.sizing import check_fits

log = logging.getLogger(__name__)


def parse(
    arguments: Arguments, datamodule: type[BrainDataModule] | None = None
) -> Experiment:
    """The experiment with its trainer, on whose device the backbone runs."""
    experiment = Experiment.of(arguments, datamodule)
    experiment.trainer, _ = experiment.new_trainer()
    experiment.data.trainer = experiment.trainer
    return experiment


def fit(arguments: Arguments, datamodule: type[BrainDataModule] | None = None) -> Run:
    """Train, resuming if the run's folder allows it, and test the best weights."""
    experiment = parse(arguments, datamodule)
    data, out = experiment.data, experiment.config.out
    run = Run(Path(out).expanduser()) if out else Run.new()
    if rank() and not experiment.config_init.model.distributable:
        return run
    if not experiment.leads:
        terminal.mute()
    if experiment.config.wandb:
        require("wandb", "--wandb", "wandb")
    _keep_split(data, run)
    with stoppable(run):
        if data.folds and data.fold is None:
            _cross_validate(experiment, _folds(experiment, arguments), run)
        elif not _is_finished(experiment, run, experiment.fingerprint()):
            terminal.show_data(data.describe(), data.simulated)
            _carry_out(experiment, run)
    if experiment.leads:
        show(run, run.read(run.results))
    return run


def prepare(arguments: Arguments) -> None:
    """Build the caches that `fit` would, and train nothing."""
    experiment = parse(arguments)
    for each in _folds(experiment, arguments):
        terminal.show_data(each.data.describe(), each.data.simulated)
        each.data.prepare_data()
    log.info(f"The caches are ready in {cache_root()}")


def _keep_split(data: BrainDataModule, run: Run) -> None:
    """Go on with a run's own split, unless it would then be recorded under other rules."""
    if run.identity.exists() and (
        run.results.exists() or run.split_version() == data.split_version
    ):
        data.kept_split |= run.drawn()


def _is_finished(experiment: Experiment, run: Run, fingerprint: dict[str, str]) -> bool:
    """Whether there is nothing to do. A folder that holds anything else is refused."""
    finished = run.results.exists()
    if finished or experiment.leads:
        run.check_settings(experiment.settings())
    if finished:
        run.check_fingerprint(fingerprint)
        log.info(f"{run.path} is finished, and is left as it is.")
    return finished


def _folds(experiment: Experiment, arguments: Arguments) -> list[Experiment]:
    """An experiment for each fold, or else this one alone."""
    data = experiment.data
    if not data.folds or data.fold:
        return [experiment]
    flags = (f"--data.fold={i + 1}" for i in range(data.fold_count))
    return [parse(arguments._replace(argv=[*arguments.argv, f]), type(data)) for f in flags]


def _cross_validate(experiment: Experiment, folds: list[Experiment], run: Run) -> None:
    if experiment.trainer.world_size > 1:
        raise InputError(
            "--data.folds trains its folds in turn, on one device. Leave out "
            "--trainer.devices, or give --data.fold to train a single fold on several."
        )
    if run.results.exists():
        _keep_split(folds[0].data, run.fold(1))
    fingerprint = folds[0].fingerprint()
    if _is_finished(experiment, run, fingerprint):
        return
    # A fold that cannot be trained is found before any is.
    found, *_ = [fold.data.describe() for fold in folds]
    terminal.show_data(found, experiment.data.simulated)
    parts = [run.fold(i + 1) for i in range(len(folds))]
    with run.started(experiment.text(), experiment.settings(), fingerprint):
        for part in parts:
            # A fold's data and model are let go of once it is done.
            fold = folds.pop(0)
            log.info(f"Fold {fold.data.fold} of {len(parts)}")
            if not _is_finished(fold, part, fold.fingerprint()):
                _carry_out(fold, part, figures=False)
        publish_pooled(run, pool(parts))


def _carry_out(experiment: Experiment, run: Run, figures: bool = True) -> None:
    config, data, tracker = experiment.config, experiment.data, None
    if config.base:
        check_base(Path(config.base), experiment.settings(), data)
    data.prepare_data()
    check_fits(experiment.new_task(), data, experiment.trainer, config.test)
    with ExitStack() as held:
        if experiment.leads:
            settings, fingerprint = experiment.settings(), experiment.fingerprint()
            held.enter_context(run.started(experiment.text(), settings, fingerprint))
            split = {"simulated": data.simulated, "images": data.selection.split}
            run.write(run.splits, split)
            if config.wandb:
                from hypbrena.tracking.tracker import tracked

                tracker = held.enter_context(tracked(run, settings, data.simulated))
        listener = tracker.log_epochs if tracker else None
        best = final = train(experiment, data, run, listener=listener)
        if config.refit:
            log.info("Fitting again on all training images, with what validation chose.")
            data = data.without_validation()
            final = train(experiment, data, run, follow=best)
        if dist.is_initialized():
            # The first rank goes on alone, and must not wait for the others.
            dist.destroy_process_group()
        if experiment.leads:
            for spare in run.checkpoints.rglob("previous.ckpt"):
                spare.unlink()
            outcome, evaluation = conclude(experiment, run, best, final, data, figures)
            if tracker:
                tracker.log_outcome(outcome, evaluation, data, config.wandb_images)
