"""`fit`'s options as flat text, and those of them that a study's command line gives."""

import itertools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from data_modules.errors import InputError
from hypbrena.fitting.configs import find_config, presets
from hypbrena.fitting.experiment import leaves
from hypbrena.studies.yaml_text import load, text

Options = dict[str, str]
"""Values as typed, by the name of their flag."""

_MOST_OPTIONS = 1000

_OURS = {
    "out": "The study names its runs' folders.",
    "seed_everything": "List the study's `seeds`, or give --seeds.",
}


def flatten(tree: Mapping[str, Any]) -> Options:
    """Nested or dotted options. A class is chosen by its part's own name."""
    found = list(itertools.islice(leaves(tree), _MOST_OPTIONS + 1))
    if len(found) > _MOST_OPTIONS:
        raise InputError(f"A setting has over {_MOST_OPTIONS} options. Take some out.")
    options = {
        key.replace(".init_args", "").removesuffix(".class_path"): text(value)
        for key, value in found
    }
    for key in options.keys() & _OURS.keys():
        raise InputError(f"A study cannot be given the option {key}. {_OURS[key]}")
    return options


def file_options(path: Path) -> Options:
    """A configuration file's own lines."""
    ignored = ("extends", "format", *_OURS)
    return flatten({k: v for k, v in load(path).items() if k not in ignored})


def flags(options: Options) -> list[str]:
    """As `fit` takes them."""
    return [f"--{k}" if k == "trust" else f"--{k}={v}" for k, v in options.items()]


class CommandLine:
    """The further options of `hypbrena study`, which go to every run.

    Attributes:
        names: Each `--config`, as typed.
        bases: The packaged presets that those extend, for a row that names none.
        files: The options in them, without those presets' own.
        flags: The other options.
        packaged: The names of those options that come from presets, and so are no typos.
    """

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        pairs = list(pairs)
        self.names = [value for key, value in pairs if key == "config"]
        self.flags = flatten({key: value for key, value in pairs if key != "config"})
        self.bases: list[Path] = []
        self.files: Options = {}
        self.packaged: set[str] = set()
        for chain in map(find_config, self.names):
            self.bases += chain[:-1][:1]
            for path in chain[1:] or chain:
                own = file_options(path)
                self.files |= own
                self.packaged |= set(own if path in presets().values() else ())
