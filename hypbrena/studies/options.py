"""One row's options, from the study's file and from the command line.

Later ones win: presets, the study's `options`, the command line's `--config`, the row's
own, and the command line's flags.
"""

import itertools
import json
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from data_modules.datasets import datamodule_for
from data_modules.errors import InputError
from hypbrena.cli.configs import arrange, find_config, presets
from hypbrena.cli.experiment import Experiment, leaves
from hypbrena.cli.stored import on_top_of
from hypbrena.studies.given import CommandLine, Options, flags, flatten
from hypbrena.studies.spec import Level, text

_IDENTITY = ("model.class_path", "model.encoder.class_path")


class Setting(NamedTuple):
    """What the runs of a row share.

    Attributes:
        arguments: `fit`'s.
        resolved: All of `fit`'s options, by dotted key, as parsed.
        subjects: How the subjects make runs, as the file says it.
        used: The names of the options that the row's model took.
    """

    arguments: list[str]
    resolved: dict[str, Any]
    subjects: Any
    used: set[str]

    def but(self, changes: Mapping[str, Any]) -> "Setting":
        """With other values for some options."""
        typed = flags({key: json.dumps(value) for key, value in changes.items()})
        return self._replace(
            arguments=[*self.arguments, *typed], resolved={**self.resolved, **changes}
        )


class Resolver:
    """Turns the levels of rows into settings. Each is parsed, and so checked, once."""

    def __init__(self, folder: Path, given: CommandLine) -> None:
        self.folder, self.given = folder, given
        self._parsed: dict[tuple[str, ...], dict[str, Any]] = {}
        self._offered: set[str] = set()
        self._used: set[str] = set()

    def unused(self) -> list[str]:
        """The options that no row so far has taken."""
        return sorted(self._offered - self._used - self.given.packaged)

    def resolve(self, arguments: Sequence[str]) -> dict[str, Any]:
        """All of `fit`'s options for these arguments."""
        if (key := tuple(arguments)) not in self._parsed:
            parsed = experiment(arguments)
            dumped = parsed.parser.dump(parsed.config, format="json", skip_unset=False)
            self._parsed[key] = dict(leaves(json.loads(dumped)))
        return self._parsed[key]

    def setting(
        self,
        shared: Sequence[Mapping[str, Any]],
        levels: Sequence[Level],
        own: Setting | None,
    ) -> Setting:
        """A row's setting. A model other than that of `own` keeps its classes."""
        layers = [*shared, *(level.options for level in levels)]
        subjects = next(
            (x["subjects"] for x in layers[::-1] if "subjects" in x), "together"
        )
        study, row = _merged(shared), _merged(level.options for level in levels)
        options = study | self.given.files | row | self.given.flags
        # A part's class is chosen before its options are set.
        options = dict(sorted(options.items(), key=lambda item: item[0].count(".")))
        self._offered |= options.keys()
        places = {k: v for k, v in options.items() if k in ("data.root", "base", "trust")}
        start = [*(f"--config={path}" for path in self._configs(layers)), *flags(places)]
        options = {key: value for key, value in options.items() if key not in places}
        if not self._suit(start, options):
            classes, known = self._classes(start, study | row)
            if own and any(known.get(key) != own.resolved.get(key) for key in _IDENTITY):
                options = {k: v for k, v in options.items() if not _chooses(known, k)}
            else:
                classes, known = self._classes(start, options)
            options = classes | {k: v for k, v in options.items() if _takes(known, k)}
        self._used |= (used := {*places, *options})
        arguments = [*start, *flags(options)]
        return Setting(arguments, self.resolve(arguments), subjects, used)

    def _suit(self, start: list[str], options: Options) -> bool:
        """Whether the model takes them all, and the command line changes no class of it."""
        try:
            known = self.resolve([*start, *flags(options)])
        except InputError:
            return False
        return not any(_chooses(known, key) for key in self.given.files | self.given.flags)

    def _classes(
        self, start: list[str], options: Options
    ) -> tuple[Options, dict[str, Any]]:
        """The options that choose the model's classes, and what those classes take."""
        chosen: Options = {}
        known = self.resolve(start)
        for key in sorted(options, key=len):
            if _chooses(known, key):
                chosen[key] = options[key]
                known = self.resolve([*start, *flags(chosen)])
        return chosen, known

    def _configs(self, layers: Iterable[Mapping[str, Any]]) -> list[Path]:
        """They add up, but a preset of another model starts afresh."""
        chains: list[list[Path]] = []
        for layer in layers:
            named = layer.get("config", [])
            for name in map(text, named if isinstance(named, list) else [named]):
                beside = self.folder / name
                chain = find_config(str(beside.absolute()) if beside.is_file() else name)
                if chain[0] in self._presets:
                    chains = [
                        c for c in chains if c[0] == chain[0] or c[0] not in self._presets
                    ]
                chains.append(chain)
        based = any(chain[0] in self._presets for chain in chains)
        return [*([] if based else self.given.bases), *(chain[-1] for chain in chains)]

    @cached_property
    def _presets(self) -> set[Path]:
        return set(presets().values())

    def marked(self, level: Level) -> Level:
        """The level, with what the command line's flags replace in it added to its name."""
        own, given = _merged([level.options]), self.given.flags
        changes = [
            f"{key.rpartition('.')[2]}={given[key]}"
            for key, value in own.items()
            if given.get(key, value) != value
        ]
        mark = f" [{', '.join(changes)}]" * bool(changes)
        return level._replace(name=level.name + mark, label=level.label + mark)


def _merged(layers: Iterable[Mapping[str, Any]]) -> Options:
    options: Options = {}
    for layer in layers:
        options |= flatten(
            {k: v for k, v in layer.items() if k not in ("config", "subjects")}
        )
    return options


def _chooses(known: Mapping[str, Any], key: str) -> bool:
    """Whether an option names the class of the model, or of one of its parts."""
    return key.startswith("model") and f"{key}.class_path" in known


def _takes(known: Mapping[str, Any], key: str) -> bool:
    """Whether an option is for this model. The parser judges all but the model's."""
    within = itertools.accumulate(key.split("."), "{}.{}".format)
    return not key.startswith("model.") or any(name in known for name in within)


def experiment(arguments: Sequence[str]) -> Experiment:
    """What `fit` makes of these arguments, but no trainer: a login node has no GPU."""
    argv, root, base, trust = arrange(arguments)
    assert root is not None
    return Experiment(on_top_of(base, argv, trust) if base else argv, datamodule_for(root))


def first_fold(parsed: Experiment, arguments: Sequence[str]) -> Experiment:
    """The experiment itself, unless it is cross-validated."""
    folded = parsed.data.folds and not parsed.data.fold
    return experiment([*arguments, "--data.fold=1"]) if folded else parsed


@contextmanager
def unspoken() -> Iterator[None]:
    """Hold back remarks on the data, which each run would repeat. Its log has them."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
