"""YAML whose values stay the text that was typed, as they become flags of `fit`."""

import math
from pathlib import Path
from typing import Any

import yaml

from data_modules.errors import reading
from hypbrena.fitting.configs import check_yaml


def load(path: Path) -> dict[str, Any]:
    """A YAML file's mappings, lists and text."""
    check_yaml(path)
    with reading(path, "YAML", "Mend the file."):
        return yaml.load(path.read_text(encoding="utf-8-sig"), yaml.BaseLoader)


class _AsTyped(yaml.SafeDumper):
    """It does not quote text that reads as a number."""

    yaml_implicit_resolvers = {}  # noqa: RUF012


def text(value: object) -> str:
    """A value of the file, as it is typed after a flag."""
    if isinstance(value, str):
        return value
    style: dict[str, Any] = {"default_flow_style": True, "allow_unicode": True}
    return yaml.dump(value, Dumper=_AsTyped, width=math.inf, **style).strip()
