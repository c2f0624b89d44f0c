"""A configuration, parsed by LightningCLI, and the objects that it describes."""

import argparse
import inspect
import json
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Self

import yaml
from jsonargparse import ArgumentError
from lightning import Callback, Trainer, seed_everything
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI

from data_modules import BrainDataModule
from data_modules.datasets import datamodule_for
from data_modules.digests import file_digest
from data_modules.errors import InputError, check_range
from data_modules.places import anchored, unplaced
from hypbrena.fitting.base_run import on_top_of
from hypbrena.fitting.complaints import parser_error
from hypbrena.fitting.configs import Arguments, presets
from hypbrena.fitting.defaults import with_own_defaults
from hypbrena.fitting.errors import check_trainer, trainer_errors
from hypbrena.fitting.hardware import choose_hardware, products_for
from hypbrena.fitting.part_help import show_part_help
from hypbrena.runs.folder import FORMAT, Run, check_format
from hypbrena.tasks import Evaluation, Task

_INCIDENTAL = (
    "save_every",
    "data.root",
    "data.images",
    "data.annotations",
    "base",
    "wandb",
    "wandb_images",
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
        trainer: The configured trainer, which `fit` makes to learn the devices.
    """

    def __init__(self, argv: Sequence[str], datamodule: type[BrainDataModule]) -> None:
        for name in ("lightning", "lightning.fabric", "lightning.pytorch"):
            logging.getLogger(name).setLevel(logging.WARNING)
        super().__init__(
            Task,
            datamodule,
            subclass_mode_model=True,
            args=["--model=hypbrena.tasks.Retrieval", *argv],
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

    @classmethod
    def of(
        cls, arguments: Arguments, datamodule: type[BrainDataModule] | None = None
    ) -> Self:
        """The experiment that `fit`'s arguments describe. No data is read yet."""
        argv, root, base, trust = arguments
        datamodule = datamodule or (datamodule_for(root) if root else BrainDataModule)
        return cls(on_top_of(base, argv, trust) if base else argv, datamodule)

    def add_default_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        for option, kind, default, meaning in (
            ("out", str | None, None, "The run's folder; by default a new one in runs/."),
            ("test", bool, True, "Whether to test; false stops at validation."),
            (
                "refit",
                bool | None,
                False,
                "Train again, on the validation images too, before testing. Null does so "
                "unless --data.train_fraction leaves images out.",
            ),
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
        for option, meaning in (
            ("wandb", "Log to Weights & Biases; offline if there is no login."),
            ("wandb_images", "Upload the stimuli too, if their terms allow that."),
        ):
            switch: dict[str, Any] = {"nargs": "?", "const": True, "default": False}
            parser.add_argument(f"--{option}", type=bool, help=meaning, **switch)
        # `arrange` has already put the preset that a file extends before it.
        parser.add_argument("--extends", help=argparse.SUPPRESS)

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        # typing's cache can put float first in these unions, and 1 batch becomes 1.0, all.
        for action in parser._actions:
            if getattr(action, "_typehint", None) == int | float | None:
                action._typehint = int | float | None  # type: ignore[attr-defined]

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        try:
            show_part_help(args)
            self.config = parser.parse_args(with_own_defaults(parser, args))
        except ArgumentError as error:
            raise parser_error(error, parser._option_string_actions) from None
        check_format(Path("The configuration"), self.config.format)
        if self.config.refit is None:
            self.config.refit = self.config.get("data.train_fraction") == 1
        check_trainer(self.config.trainer.as_dict())
        check_range("--save_every", self.config.save_every, 0)
        check_range("--seed_everything", self.config.seed_everything, 0, 2**32 - 1)

    def instantiate_classes(self) -> None:
        task, data = resolve_name(self.config.model.class_path), self.config.data
        data.labels, data.backbone = (
            task.needs_labels,
            task.backbone_for(str(data.backbone)),
        )
        try:
            self.config_init = self.parser.instantiate(self.config)
        except (TypeError, ValueError) as error:
            # The parser wraps what a constructor raises.
            raise InputError(str(error.__cause__ or error)) from None

    def after_instantiate_classes(self) -> None:
        self.data: BrainDataModule = self.config_init.data
        if self.config.base:
            self.data.kept_split = Run(Path(self.config.base)).drawn()

    @property
    def leads(self) -> bool:
        """Under DDP every rank runs the command, and only the first writes or speaks."""
        return self.trainer.is_global_zero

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
            **hardware,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            # Under Slurm, Lightning would load any hpc_ckpt file in the working directory.
            default_root_dir=os.devnull,
        )

    def products(self, trainer: Trainer) -> AbstractContextManager[None]:
        """The context in which `trainer` runs the model."""
        return products_for(self.resolved["model"], trainer.strategy.root_device)

    def restored(self, checkpoint: dict[str, Any]) -> Task:
        """A new task with a checkpoint's weights."""
        task = self.new_task()
        with self.evaluator().init_module():
            task.restore(checkpoint)
        return task

    def evaluate(self, task: Task, data: BrainDataModule, side: str) -> Evaluation:
        """Score a trained task on the split `side`."""
        trainer = self.evaluator()
        run = trainer.validate if side == "val" else trainer.test
        with trainer_errors(), self.products(trainer):
            run(task, datamodule=data, verbose=False)
        if trainer.received_sigterm:
            # From the last batch on, Lightning only notes it.
            raise SystemExit(143)
        return task.evaluation

    def parsed(self) -> dict[str, Any]:
        """Every option as a plain value, without looking at the data."""
        # Parsing has validated them.
        text = self.parser.dump(self.config, "json", skip_unset=False, skip_validation=True)
        return json.loads(text)

    @cached_property
    def resolved(self) -> dict[str, Any]:
        """The whole configuration, as it holds from any working directory."""
        config = self.parsed()
        del config["out"]
        selection = self.data.selection
        config["data"]["subjects"] = [
            s for s in selection.tables if s not in selection.inherited
        ]
        config["data"]["held_out"] = list(selection.held_out) or None
        for key in ("images", "annotations"):
            if place := config["data"][key]:
                config["data"][key] = str(Path(place).expanduser().absolute())
        config["data"]["backbone"] = anchored(config["data"]["backbone"])
        return config

    def text(self) -> str:
        """That configuration as `config.yaml` holds it."""
        heading = "# The data is simulated.\n" if self.data.simulated else ""
        return heading + yaml.safe_dump(self.resolved, sort_keys=False)

    def settings(self) -> dict[str, Any]:
        """The part of the configuration that decides the result, by dotted key."""
        settings = {k: v for k, v in leaves(self.resolved) if k not in _INCIDENTAL}
        return settings | {"data.backbone": unplaced(settings["data.backbone"])}

    def fingerprint(self) -> dict[str, str]:
        """Digests of the data, and of the source file of each of the user's classes."""
        digests = {"the data": self.data.fingerprint}
        digests |= {f"{s}'s split files": x for s, x in self.data.continuations.items()}
        if self.config.base:
            digests["the base run"] = file_digest(Run(Path(self.config.base)).best())
        for key, path in leaves(self.resolved["model"]):
            if key.endswith("class_path") and not path.startswith("hypbrena."):
                digests[path] = file_digest(Path(inspect.getfile(resolve_name(path))))
        return digests
