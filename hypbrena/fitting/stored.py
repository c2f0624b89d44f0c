"""A finished run's options, read without running anything that it names."""

from typing import Any

import jsonargparse

from data_modules.errors import InputError, listed, reading
from hypbrena import baselines, encoders, geometry, objectives, tasks
from hypbrena.fitting.configs import check_yaml
from hypbrena.runs.folder import Run, check_format

OWN_CLASSES = {
    f"{package.__name__}.{name}": getattr(package, name)
    for package in (baselines, encoders, geometry, objectives, tasks)
    for name in package.__all__
}


def _strings(tree: object) -> list[str]:
    if isinstance(tree, dict | list):
        values = tree.values() if isinstance(tree, dict) else tree
        return [text for value in values for text in _strings(value)]
    return [tree] if isinstance(tree, str) else []


def foreign_names(model: dict[str, Any]) -> list[str]:
    """All text in a model's options but the package's classes. The parser may import it."""
    return [text for text in _strings(model) if text not in OWN_CLASSES]


def stored_options(run: Run, trust: bool) -> dict[str, Any]:
    """The options of the run's model and data, and its number of epochs."""
    check_yaml(run.config)
    with reading(run.config, "a run's configuration", "Restore it from a copy."):
        config = jsonargparse.get_loader("yaml")(run.config.read_text(encoding="utf-8-sig"))
        check_format(run.config, config["format"])
        options = {"model": dict(config["model"]), "data": dict(config["data"])}
        # How a run from before these options was split.
        options["data"] = {"split_by": "image", "split_version": 1} | options["data"]
        options["trainer"] = {"max_epochs": config["trainer"]["max_epochs"]}
    if (foreign := foreign_names(options["model"])) and not trust:
        raise InputError(
            f"{run.config} names {listed(foreign)}, which is not part of hypbrena. "
            "Importing it would run its code. If you trust this run, add --trust."
        )
    return options
