"""The file or folder at the end of a backbone's name, as in `blur:blip2:DIR`."""

import re
from pathlib import Path

_PLACED = re.compile(
    r"""((?:blur:|projected:)*+
        (?:timm:local-dir:
          |open_clip:[^/]+/(?=.*[./])  # No published tag has a dot or a slash.
          |(?!timm:|open_clip:)[\w-]+:
        ))(.+)""",
    re.VERBOSE,
)


def anchored(name: str) -> str:
    """The name as a run stores it, to be read from any working directory."""
    found = _PLACED.fullmatch(name)
    return f"{found[1]}{Path(found[2]).expanduser().absolute()}" if found else name


def unplaced(name: str) -> str:
    """The rest of the name. The files may move, as fingerprints have their content."""
    return found[1] if (found := _PLACED.fullmatch(name)) else name


def is_local(name: str) -> bool:
    """Whether a name that is `unplaced` has had a place."""
    return name.endswith((":", "/"))
