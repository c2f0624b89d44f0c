"""Each part of a model has its own defaults.

The parser fills in those of the default part first. Another encoder with an option named
`hidden` would so get HypBrain's 1,024, though nobody had asked for that.
"""

import inspect
import json
import re
from collections.abc import Container, Sequence
from pkgutil import resolve_name

from jsonargparse import ArgumentParser, Namespace

_NULL = r"^--model\.(\w+)\.(\w+)=null$", r'--config={"model": {"\1": {"\2": null}}}'
"""As a flag for a part's option, the parser would read null as the text None."""


def with_own_defaults(parser: ArgumentParser, argv: Sequence[str]) -> list[str]:
    """`argv`, and then the plain defaults of its parts that it leaves unstated."""
    argv = [re.sub(*_NULL, flag) for flag in argv]
    quiet = [flag for flag in argv if not flag.startswith("--print_config")]
    model = parser.parse_args(["--data.root=.", *quiet], defaults=False).model
    unstated = {
        name: own
        for name, part in vars(model.get("init_args") or Namespace()).items()
        if isinstance(part, Namespace) and "class_path" in part
        if (own := _defaults(resolve_name(part.class_path), part.get("init_args") or ()))
    }
    last = [f"--config={json.dumps({'model': unstated})}"] if unstated else []
    return [*argv, *last]


def _defaults(part: type, stated: Container[str]) -> dict[str, object]:
    """The defaults that are numbers or None, with those of bases that it passes on to."""
    found: dict[str, object] = {}
    for owner in getattr(part, "__mro__", [part]):
        parameters = inspect.signature(owner).parameters.values()
        found = {p.name: p.default for p in parameters} | found
        if all(p.kind != p.VAR_KEYWORD for p in parameters):
            break
    plain = int | float | None
    return {k: v for k, v in found.items() if k not in stated and isinstance(v, plain)}
