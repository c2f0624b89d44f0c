"""A configuration, parsed by LightningCLI, and the objects that it describes."""

import argparse
import inspect
import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import yaml
from jsonargparse import ArgumentError
from lightning import Callback, Trainer, seed_everything
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI

from data_modules import BrainDataModule
from data_modules.cache import file_digest
from data_modules.errors import InputError, check_range
from hypbrena.cli.configs import presets
from hypbrena.cli.errors import check_trainer, parser_error, trainer_errors
from hypbrena.cli.hardware import choose_hardware
from hypbrena.runs.folder import FORMAT, Run, check_format
from hypbrena.tasks import Evaluation, Task

_INCIDENTAL = (
    "save_every",
    "data.root",
    "data.images",
    "data.annotations",
    "base",
    "trainer.enable_progress_bar",
    "trainer.default_root_dir",
)
"""Settings that cannot change a result, and so may change when a run is resumed."""


def leaves(tree: object, key: str = "") -> Iterator[tuple[str, Any]]:
    """Every value of nested dicts under its dotted key, as a flag would name it."""
    if not isinstance(tree, Mapping):
        yield key, tree
        return
    for name, value in tree.items():
        yield from leaves(
            value, key if name == "init_args" else f"{key}.{name}".lstrip(".")
        )


class Experiment(LightningCLI):
    """The parsed options of `fit`. It makes as many tasks and trainers as a run needs.

    Attributes:
        data: The DataModule.
    """

    def __init__(self, argv: Sequence[str], datamodule: type[BrainDataModule]) -> None:
        for name in ("lightning", "lightning.fabric", "lightning.pytorch"):
            logging.getLogger(name).setLevel(logging.WARNING)
        super().__init__(
            Task,
            datamodule,
            subclass_mode_model=True,
            args=list(argv),
            run=False,
            save_config_callback=None,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
            trainer_defaults={
                "devices": 1,
                "max_epochs": 200,
                "logger": False,
                "enable_model_summary": False,
                "num_sanity_val_steps": 0,
            },
            parser_kwargs={
                "prog": "hypbrena fit",
                "description": "Train a model, then test the weights that validation "
                "chose. --config takes a YAML file or a preset, any number of times: "
                f"{', '.join(presets())}. Flags win over files.",
                "exit_on_error": False,
                "allow_abbrev": False,
                "dump_header": None,
            },
        )

    def add_default_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        for option, kind, default, meaning in (
            ("out", str | None, None, "The run's folder; by default a new one in runs/."),
            ("test", bool, True, "Whether to test; false stops at validation."),
            ("refit", bool, False, "Train again on all training images before testing."),
            ("save_every", float, 60.0, "Seconds between checkpoints; 0 is each epoch."),
            ("base", str | None, None, "A finished run to add the chosen subjects to."),
            (
                "freeze",
                bool,
                True,
                "With --base, train the new subjects' own weights only.",
            ),
            ("graph", bool, True, "Replay the step as a CUDA graph on one GPU."),
            ("seed_everything", int, 0, "Seeds the weights and the order of batches."),
            ("format", int, FORMAT, "The version of a stored configuration."),
        ):
            parser.add_argument(f"--{option}", type=kind, default=default, help=meaning)
        # `arrange` has already put the preset that a file extends before it.
        parser.add_argument("--extends", help=argparse.SUPPRESS)

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        super().add_core_arguments_to_parser(parser)
        parser.set_defaults({"model": {"class_path": "hypbrena.tasks.Retrieval"}})

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        try:
            self.config = parser.parse_args(args)
        except ArgumentError as error:
            raise parser_error(error) from None
        check_format(Path("The configuration"), self.config.format)
        check_trainer(self.config.trainer.as_dict())
        check_range("--save_every", self.config.save_every, 0)
        check_range("--seed_everything", self.config.seed_everything, 0, 2**32 - 1)

    def instantiate_classes(self) -> None:
        self.config.data.labels = resolve_name(self.config.model.class_path).needs_labels
        try:
            self.config_init = self.parser.instantiate(self.config)
        except (TypeError, ValueError) as error:
            # The parser wraps what a constructor raises.
            raise InputError(str(error.__cause__ or error)) from None

    def after_instantiate_classes(self) -> None:
        self.data: BrainDataModule = self.config_init.data

    def new_task(self) -> Task:
        """An untrained task. Its weights will be the same each time."""
        self.instantiate_classes()
        seed_everything(self.config.seed_everything, verbose=False)
        return self.config_init.model

    def new_trainer(
        self, added: Sequence[Callback] = (), **overrides: Any
    ) -> tuple[Trainer, str]:
        """The configured trainer with callbacks `added`, and how it trains, in words."""
        task = self.config_init.model
        settings = {**self.config_init.trainer, **task.trainer_settings, **overrides}
        own = settings["callbacks"] or []
        settings["callbacks"] = [*(own if isinstance(own, list) else [own]), *added]
        with trainer_errors():
            hardware, manner = choose_hardware(
                settings, self.config.graph, not task.distributable
            )
            trainer = self.instantiate_trainer(**settings | hardware)
        if trainer.world_size != trainer.num_devices * trainer.num_nodes:
            raise InputError(
                f"The job has {trainer.world_size} processes, but the options ask for "
                f"{trainer.num_devices} devices on {trainer.num_nodes} nodes. Set "
                "--trainer.devices and --trainer.num_nodes to match the job."
            )
        return trainer, manner

    def evaluator(self) -> Trainer:
        """A trainer for evaluation alone: one device, all batches and no callbacks."""
        own = {**self.config_init.trainer, **self.config_init.model.trainer_settings}
        hardware, _ = choose_hardware(own, graph=False, alone=True)
        return Trainer(
            **hardware, logger=False, enable_checkpointing=False, enable_progress_bar=False
        )

    def evaluate(
        self, checkpoint: dict[str, Any], data: BrainDataModule, side: str
    ) -> tuple[Evaluation, Task]:
        """Score a checkpoint's weights on the split `side`."""
        task, trainer = self.new_task(), self.evaluator()
        with trainer.init_module():
            task.on_load_checkpoint(checkpoint)
        try:
            task.load_state_dict(checkpoint["state_dict"])
        except RuntimeError as error:
            raise InputError(
                "The checkpoint's weights do not fit the configured model "
                f"({' '.join(str(error).split())[:200]}). Restore the run's own files."
            ) from None
        run = trainer.validate if side == "val" else trainer.test
        with trainer_errors():
            run(task, datamodule=data, verbose=False)
        return task.evaluation, task

    def resolved(self) -> dict[str, Any]:
        """The whole configuration, as it holds from any working directory."""
        config = yaml.safe_load(self.parser.dump(self.config, skip_none=False))
        del config["out"]
        selection = self.data.selection
        config["data"]["subjects"] = [
            s for s in selection.tables if s not in selection.inherited
        ]
        config["data"]["held_out"] = list(selection.held_out) or None
        for key in ("images", "annotations"):
            if place := config["data"][key]:
                config["data"][key] = str(Path(place).expanduser().absolute())
        return config

    def settings(self) -> dict[str, Any]:
        """The part of the configuration that decides the result, by dotted key."""
        return {k: v for k, v in leaves(self.resolved()) if k not in _INCIDENTAL}

    def fingerprint(self) -> dict[str, str]:
        """Digests of the data, and of the source file of each of the user's classes."""
        digests = {"the data": self.data.fingerprint}
        if self.config.base:
            digests["the base run"] = file_digest(
                Run(Path(self.config.base)).checkpoints / "best.ckpt"
            )
        for key, path in leaves(self.resolved()["model"]):
            if key.endswith("class_path") and not path.startswith("hypbrena."):
                digests[path] = file_digest(Path(inspect.getfile(resolve_name(path))))
        return digests
