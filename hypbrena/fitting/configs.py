"""`fit`'s arguments, checked and ordered before anything slow is imported."""

import argparse
import re
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from data_modules.errors import InputError, check_bytes, reading

MOST_BYTES = 1_000_000
_SECTIONS = ("model", "data", "trainer")


class Arguments(NamedTuple):
    """What to give the parser, and what must be known before it is built.

    Attributes:
        argv: The arguments.
        root: The data's folder, which decides the DataModule.
        base: A run to add subjects to, whose options are the defaults.
        trust: Whether classes that it names may be imported.
    """

    argv: list[str]
    root: Path | None
    base: Path | None = None
    trust: bool = False


def presets() -> dict[str, Path]:
    """The packaged presets by name."""
    paths = (Path(str(file)) for file in files("hypbrena.experiments").iterdir())
    return dict(sorted((path.stem, path) for path in paths if path.suffix == ".yaml"))


def arrange(argv: Sequence[str]) -> Arguments:
    """Resolve presets' names, and put every `--config` first, so that flags win."""
    parser = argparse.ArgumentParser("hypbrena fit", add_help=False, allow_abbrev=False)
    parser.add_argument("-c", "--config", action="append", default=[])
    parser.add_argument("--data.root", dest="root")
    parser.add_argument("--base")
    parser.add_argument("--trust", action="store_true")
    known, flags = parser.parse_known_args(argv)
    configs: list[Path] = []
    for *bases, own in map(find_config, known.config):
        # A base that came again would undo what the files before it have set.
        configs += [*(path for path in bases if path not in configs), own]
    typed = {key: value for path in configs for key, value in check_yaml(path).items()}
    named = known.base or typed.get("base")
    base = None if named in (None, "null") else Path(named).expanduser()
    if base and not (base / "config.yaml").exists():
        raise InputError(f"{base} holds no run. Give --base the base run's folder.")
    theirs = check_yaml(base / "config.yaml").get("data.root") if base else None
    roots = [theirs, typed.get("data.root"), known.root]
    root = next((root for root in reversed(roots) if root is not None), None)
    ordered = [f"--config={path}" for path in configs] + flags
    # A class's help takes all that follows it for that class's options.
    if any(re.match(r"--[\w.]+\.help(=|$)", flag) for flag in flags):
        return Arguments(ordered, None)
    if not root:
        if {"-h", "--help", "--print_config"} & set(flags):
            return Arguments(ordered, None)
        raise InputError(
            "No data was named. Give --data.root the folder of a data set; `hypbrena "
            "simulate nsd DIR` writes a small one to try."
        )
    path = Path(root).expanduser().absolute()
    return Arguments([*ordered, f"--data.root={path}"], path, base, known.trust)


def find_config(name: str, or_file: bool = True) -> list[Path]:
    """A file or a preset, after the presets that it extends."""
    path = Path(name).expanduser()
    if not (or_file and path.is_file()):
        if name not in presets():
            raise InputError(
                f"{name} is not a preset{' or a file' * or_file}. The presets are "
                f"{', '.join(presets())}."
            )
        path = presets()[name]
    base = check_yaml(path).get("extends")
    return [*find_config(base, or_file=False), path] if base else [path]


def check_yaml(path: Path) -> dict[str, Any]:
    """Refuse what YAML would silently misread, and give each value as typed, or None."""
    typed: dict[str, str | None] = {}
    visited: set[int] = set()

    def refuse(node: yaml.Node, problem: str) -> InputError:
        return InputError(f"{path}, line {node.start_mark.line + 1}: {problem}")

    def walk(node: yaml.Node, key: str, options: set[str]) -> None:
        """`options` are those set so far, whether nested or with dots."""
        if isinstance(node, yaml.ScalarNode):
            typed[key] = None if node.tag.endswith(":null") else node.value
            if problem := _value_problem(node, key):
                raise refuse(node, problem)
        elif id(node) not in visited:
            visited.add(id(node))
            if isinstance(node, yaml.SequenceNode):
                for item in node.value:
                    walk(item, key, set())
                return
            names: set[str] = set()
            for name, value in node.value:
                full = f"{key}.{name.value}".removeprefix(".")
                option = full.replace(".init_args.", ".")
                if full in names or option in options:
                    raise refuse(name, f"{full} is set twice. Keep one, or merge them.")
                if problem := _key_problem(full):
                    raise refuse(name, problem)
                if full in _SECTIONS and not value.tag.endswith((":map", ":str", ":null")):
                    raise refuse(name, f"{full} must hold settings, as in `name: value`.")
                names.add(full)
                if not isinstance(value, yaml.MappingNode):
                    options.add(option)
                walk(value, full, options)

    walk(_compose(path), "", set())
    return typed


def _compose(path: Path) -> yaml.MappingNode:
    with reading(path, "YAML in UTF-8", "Check the path, and save it as UTF-8."):
        check_bytes(path, MOST_BYTES, "Give --config a YAML file of options.")
        text = path.read_text(encoding="utf-8-sig")
        if odd := re.search(r"^ *([\w.]+:)?[^\S \t\n][^\S\n]*\S", text, re.MULTILINE):
            line = text.count("\n", 0, odd.start()) + 1
            raise InputError(
                f"{path}, line {line} has no-break spaces, as text from a web page often "
                "does. Replace them with plain spaces."
            )
        try:
            document = yaml.compose(text, yaml.SafeLoader)
        except yaml.YAMLError as error:
            found = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
            raise InputError(
                f"{path} is not valid YAML: {found} Mend that line, indent with spaces, "
                "and start a title or a comment with #."
            ) from None
    if not isinstance(document, yaml.MappingNode):
        raise InputError(f"{path} has no settings. Expected lines such as `model: ...`.")
    return document


def _key_problem(key: str) -> str | None:
    # Further down are the arguments of users' own classes, which may have capitals.
    ours = re.match(r"(data\.|trainer\.)?[^.]*", key)
    if ours and ours[0] != ours[0].lower():
        return f"{ours[0]} has capitals. Write {ours[0].lower()}."
    return None


def _value_problem(node: yaml.ScalarNode, key: str) -> str | None:
    if node.style is not None:
        return None
    if not node.value:
        return f"{key} has no value. Give one, or write null."
    if node.tag.endswith(":int") and re.fullmatch(r"0+[1-7][0-7]+", node.value):
        octal = int(node.value, 8)
        return f"YAML reads {node.value} as octal, {octal}. Leave out the leading zero."
    if key in _SECTIONS and re.match(r"\w+ ?[:=][^\\/]", node.value):
        return f"'{node.value}' is not a setting. Write `name: value`, with the space."
    return None
