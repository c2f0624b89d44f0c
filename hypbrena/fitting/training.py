"""Training a configured task, with its checkpoints and its log."""

import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import rich

from data_modules import BrainDataModule
from data_modules.cache import digest
from data_modules.errors import InputError
from hypbrena.fitting.cluster import Agreement
from hypbrena.fitting.errors import trainer_errors
from hypbrena.fitting.experiment import Experiment
from hypbrena.runs.checkpoints import Keeper, read_checkpoint
from hypbrena.runs.folder import Run
from hypbrena.runs.history import History
from hypbrena.tasks.network import Network
from hypbrena.tasks.transfer import Inheritance

log = logging.getLogger(__name__)


def train(
    experiment: Experiment,
    data: BrainDataModule,
    run: Run,
    follow: Mapping[str, Any] | None = None,
    listener: Callable[[Sequence[Mapping[str, float]]], None] | None = None,
) -> dict[str, Any]:
    """Train to the end, resuming if possible, and give the best checkpoint's content.

    Args:
        experiment: The configuration.
        data: What to train on.
        run: Where to write.
        follow: For a refit, the checkpoint whose run to repeat without validation.
        listener: As for `History`.
    """
    config, task = experiment.config, experiment.new_task()
    if config.base:
        if not isinstance(task, Network):
            raise InputError(
                "This model shares nothing between subjects. Fit it without --base."
            )
        trained = read_checkpoint(Run(Path(config.base)).best())
        task.inheritance = Inheritance(trained, config.freeze)
    folder, metrics = run.checkpoints, run.metrics
    overrides = {"default_root_dir": config.trainer.default_root_dir or run.path}
    if follow:
        folder, metrics = run.refit, run.refit / "metrics.csv"
        task.choices = {name: list(each) for name, each in follow["choices"].items()}
        overrides |= {"max_epochs": follow["epoch"] + 1, "limit_val_batches": 0}
        overrides["callbacks"] = None
    # A model that is solved in one step has no epochs to show.
    talks = config.trainer.enable_progress_bar is not False and task.automatic_optimization
    bar = talks and rich.get_console().is_terminal
    history = History(metrics, data.simulated, talks and not bar, listener)
    keeper = Keeper(folder, config.save_every, config.seed_everything, data.simulated)
    agreement = Agreement(digest([experiment.settings(), experiment.fingerprint()]))
    trainer, manner = experiment.new_trainer(
        [agreement, history, keeper],
        enable_progress_bar=bar,
        enable_checkpointing=True,
        **overrides,
    )
    resume = keeper.restore(history)
    if resume and listener:
        listener(history.rows)
    if task.automatic_optimization:
        verb = "Resuming" if resume else "Training"
        place = f"{trainer.world_size} × {trainer.strategy.root_device.type}"
        log.info(f"{verb} on {place} in {trainer.precision}, {manner}.")
    with trainer_errors(), experiment.products(trainer):
        keeper.fit(trainer, task, data, resume)
    return keeper.best
