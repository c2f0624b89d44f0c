"""One row's options, from the study's file and from the command line.

Later ones win: presets, the study's `options`, the command line's `--config`, the row's
own, and the command line's flags.
"""

import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from data_modules.errors import InputError
from hypbrena.fitting.configs import arrange, find_config, presets
from hypbrena.fitting.experiment import leaves
from hypbrena.studies.command_line import CommandLine, Options, file_options, flags, flatten
from hypbrena.studies.mismatches import shown
from hypbrena.studies.parsing import experiment
from hypbrena.studies.spec import Level
from hypbrena.studies.yaml_text import load, text

_IDENTITY = ("model.class_path", "model.encoder.class_path")

_MATCHED = ("data.sessions", "data.channels", "data.backbone")
"""What a row of another model takes from the table's first, in place of its preset's."""


class Setting(NamedTuple):
    """What the runs of a row share.

    Attributes:
        arguments: `fit`'s.
        resolved: All of `fit`'s options, by dotted key, as parsed.
        subjects: How the subjects make runs, as the file says it.
        used: The names of the options that the row's model took.
        model: The full preset that it starts from.
    """

    arguments: list[str]
    resolved: dict[str, Any]
    subjects: Any
    used: set[str]
    model: Path | None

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
            self._parsed[key] = dict(leaves(experiment(arguments).parsed()))
        return self._parsed[key]

    def setting(
        self,
        shared: Sequence[Mapping[str, Any]],
        levels: Sequence[Level],
        first: Setting | None,
        peer: Setting | None,
    ) -> Setting:
        """A row's setting.

        A model other than the `first` row's keeps its classes. It is matched in data and
        targets to `peer`, the first model's row at the same place in the grid.
        """
        layers = [*shared, *(level.options for level in levels)]
        subjects = next(
            (x["subjects"] for x in layers[::-1] if "subjects" in x), "together"
        )
        study, row = own_options(shared), own_options(level.options for level in levels)
        options = study | self.given.files | row | self.given.flags
        # A part's class is chosen before its options are set.
        options = dict(sorted(options.items(), key=lambda item: item[0].count(".")))
        self._offered |= options.keys()
        places = {k: v for k, v in options.items() if k in ("data.root", "base", "trust")}
        configs = self._configs(layers)
        start = [*(f"--config={path}" for path in configs), *flags(places)]
        files = _in_order(start)
        model = next(filter(self.is_model, files), None)
        options = {key: value for key, value in options.items() if key not in places}
        if peer and peer.model != model:
            options = self._matched(peer, files) | options
        if not self._suit(start, options):
            classes, known = self._classes(start, study | row)
            if first and any(known.get(k) != first.resolved.get(k) for k in _IDENTITY):
                options = {k: v for k, v in options.items() if not _chooses(known, k)}
            else:
                classes, known = self._classes(start, options)
            options = classes | {k: v for k, v in options.items() if _takes(known, k)}
        self._used |= (used := {*places, *options})
        arguments = [*start, *flags(options)]
        return Setting(arguments, self.resolve(arguments), subjects, used, model)

    def _matched(self, peer: Setting, files: Sequence[Path]) -> Options:
        """The values of `peer`, for what only a model's full preset has set, or nothing."""
        sources = {key: path for path in files for key in file_options(path)}
        return {
            # A model that blurs its images adds that itself.
            key: shown(peer.resolved[key]).removeprefix("blur:")
            for key in _MATCHED
            if key not in sources or self.is_model(sources[key])
        }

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

    def chains(self, layers: Iterable[Mapping[str, Any]]) -> list[list[Path]]:
        """Each `config` after those that it extends. Another model's starts afresh."""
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
        return chains

    def _configs(self, layers: Iterable[Mapping[str, Any]]) -> list[Path]:
        chains = self.chains(layers)
        based = any(chain[0] in self._presets for chain in chains)
        return [*([] if based else self.given.bases), *(chain[-1] for chain in chains)]

    def is_model(self, path: Path) -> bool:
        """Whether a file is a model's full preset, which extends no other."""
        return path in self._models

    @cached_property
    def _models(self) -> set[Path]:
        return {path for path in self._presets if "extends" not in load(path)}

    @cached_property
    def _presets(self) -> set[Path]:
        return set(presets().values())


def _in_order(arguments: Sequence[str]) -> list[Path]:
    """The files that `fit` reads for these arguments."""
    named = (word.partition("=") for word in arrange(arguments).argv)
    return [Path(path) for flag, _, path in named if flag == "--config"]


def own_options(layers: Iterable[Mapping[str, Any]]) -> Options:
    """What the study's file sets beside `config` and `subjects`."""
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
