"""Rows' names stay true: they show what has been replaced in the level that they name."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jsonargparse

from hypbrena.studies.command_line import file_options
from hypbrena.studies.mismatches import shown
from hypbrena.studies.row_settings import Resolver, Setting, own_options
from hypbrena.studies.spec import Level

Levels = Sequence[Level]


def marked(
    rows: Sequence[Levels], settings: Sequence[Setting], resolver: Resolver
) -> tuple[list[Levels], list[str]]:
    """The rows with their marks, such as `[width=64]`, and the options that these name."""

    def files(level: Level) -> list[Path]:
        """A model's full preset is not what a level is named after; its variants are."""
        chains = resolver.chains([level.options])
        return [path for chain in chains for path in chain if not resolver.is_model(path)]

    used = [{path for level in row for path in files(level)} for row in rows]
    common = set.intersection(*used) if rows[1:] else set()
    named: list[Levels] = []
    replaced: set[str] = set()
    for row, setting in zip(rows, settings, strict=True):
        levels = []
        for level in row:
            stated: dict[str, str] = {}
            for path in files(level):
                stated |= {} if path in common else file_options(path)
            changes = _changes(stated | own_options([level.options]), setting.resolved)
            replaced |= changes.keys()
            told = (f"{key.rpartition('.')[2]}={value}" for key, value in changes.items())
            mark = f" [{', '.join(told)}]" * bool(changes)
            levels.append(level._replace(name=level.name + mark, label=level.label + mark))
        named.append(levels)
    return named, sorted(replaced)


def unmarked(label: str) -> str:
    """A row's label without those marks, whose values may be lists."""
    return re.sub(r" \[\w+=(?:[^][]|\[[^][]*\])*\]", "", label)


def _changes(stated: Mapping[str, str], resolved: Mapping[str, Any]) -> dict[str, str]:
    """The values that the run has in place of the stated ones."""
    changes = {}
    for key, typed in stated.items():
        if chosen := resolved.get(f"{key}.class_path"):
            if (name := chosen.rpartition(".")[2]) != typed.rpartition(".")[2]:
                changes[key] = name
        elif key in resolved and not _means(typed, resolved[key]):
            changes[key] = shown(resolved[key])
    return changes


def _means(typed: str, value: object) -> bool:
    """Whether the text is that value, allowing for what `fit` adds to it."""
    if isinstance(value, str):
        return value in (typed, f"blur:{typed}", str(Path(typed).expanduser().absolute()))
    return bool(jsonargparse.get_loader("yaml")(typed) == value)
