"""The parts that a plain install leaves out."""

from importlib.metadata import requires
from importlib.util import find_spec

from data_modules.errors import InputError


def require(module: str, purpose: str, extra: str) -> None:
    """Refuse to go on without `module`, and tell how to install its `extra`."""
    if find_spec(module) is None:
        # Named one by one, they install whether hypbrena came from a clone or a wheel.
        needs = (line.partition(";") for line in requires("hypbrena") or ())
        packages = " ".join(f'"{name}"' for name, _, when in needs if f'"{extra}"' in when)
        raise InputError(
            f"{purpose} needs the extra [{extra}], which is not installed. Run: "
            f"pip install {packages}"
        )
