"""The parser's complaints, cut down to the option, its fault and the next step."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from inspect import isabstract, signature

from jsonargparse import ArgumentError

from data_modules.errors import InputError, listed
from hypbrena.encoders import Encoder
from hypbrena.fitting.stored import OWN_CLASSES
from hypbrena.geometry import Space
from hypbrena.objectives import Objective
from hypbrena.tasks import Task
from hypbrena.tasks.network import Network

_BASES = {
    "model": Task,
    "model.encoder": Encoder,
    "model.space": Space,
    "model.objective": Objective,
}
_KEY = r'Parser key "([\w.]+)": ?'
_TRIED = r"Subtypes:|Errors:|Given value|Does not validate|.*class 'NoneType'"
"""The lines in which the parser lists the types that it has tried."""
_INTERNALS = (
    _KEY,
    r"Problem with given class_path \S+: ",
    r"Type \S+Callable\[.*?\] expects a function or a callable class: ",
    r"Expected a path but .*? not accessible or invalid ",
    r"\. Got value: Namespace\(.*",
)
_PLAINLY = {
    "a <class 'int'>": "a whole number",
    "a <class 'float'>": "a number",
    "a <class 'bool'>": "true or false",
    "a typing.Literal": "one of ",
}


def parser_error(error: ArgumentError, flags: Iterable[str] = ()) -> InputError:
    """The complaint, with whichever of the parser's `flags` may have been meant."""
    lines = (line.strip(" -") for line in str(error).splitlines())
    text = " ".join(dict.fromkeys(x for x in lines if x and not re.match(_TRIED, x)))
    key = ".".join(re.findall(_KEY, text))
    fault = re.sub("|".join(_INTERNALS), "", text).rstrip(".")
    for theirs, ours in _PLAINLY.items():
        fault = fault.replace(theirs, ours)
    fault = fault.replace(" Expected ", " or ") if key not in _BASES else fault
    if key in _BASES and re.search("dot import path|has no attribute|subclass", fault):
        fault = re.sub("Expected a dot import path string:", "There is no class", fault)
        step = f"Choose from {listed(_classes(key), 20)}, or name your own as module.Class."
    elif "No module named" in fault:
        step = "Put the folder that holds that module on PYTHONPATH."
    elif owners := re.findall(r"class_path[ =]'([\w.]+)'", text):
        part = max((name for name in _BASES if key.startswith(name)), default=key)
        owner = re.sub(r"^hypbrena\.\w+\.", "", owners[-1])
        step = f"`hypbrena fit --{part}.help {owner}` lists its options."
    elif meant := _meant(fault, flags):
        step = f"Did you mean {meant}?"
    else:
        step = "`hypbrena fit --data.root DIR --help` lists the options for that data."
    return InputError(f"{f'--{key}: ' * bool(key)}{fault}. {step}")


def _classes(key: str) -> list[str]:
    return sorted(
        path.rpartition(".")[2]
        for path, own in OWN_CLASSES.items()
        if isinstance(own, type) and issubclass(own, _BASES[key]) and not isabstract(own)
    )


def _meant(fault: str, flags: Iterable[str]) -> str | None:
    """The flag whose last word is most like that of an unknown one."""
    if not (typed := re.search(r"(?:arguments: --|[Oo]ption ')([\w.-]+)", fault)):
        return None
    models = (f"--model.{name}" for name in signature(Network).parameters)
    known = {flag.lstrip("-").rpartition(".")[2]: flag for flag in [*models, *flags]}
    word = re.sub("^(epochs|steps)$", r"max_\1", typed[1].rpartition(".")[2])
    return next((known[like] for like in get_close_matches(word, known, 1, 0.7)), None)
