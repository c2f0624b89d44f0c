"""The parts that a plain install leaves out."""

from importlib.util import find_spec

from data_modules.errors import InputError


def require(module: str, purpose: str, extra: str) -> None:
    """Refuse to go on without `module`, and tell how to install it."""
    if find_spec(module) is None:
        raise InputError(
            f"{purpose} needs the package {module}, which is not installed. In the clone "
            f'of hypbrena, run: pip install ".[{extra}]"'
        )
