"""Which of a backbone's layers `--data.layer` means."""

import re
from collections.abc import Sequence
from fractions import Fraction
from math import ceil

from data_modules.errors import InputError, check_range

Layers = int | str | Sequence[int | str]
"""A number, from 1 or from the end; a share of the depth such as 50%; or several."""

MOST = 64


def parse_layers(layer: Layers) -> list[int | Fraction]:
    """Each entry as a layer's number, or as a share of the depth."""
    entries = layer if isinstance(layer, list | tuple) else [layer]
    check_range("The number of entries in --data.layer", len(entries), 1, MOST)
    return [_parse(str(entry)) for entry in entries]


def _parse(entry: str) -> int | Fraction:
    if re.fullmatch(r"-?\d+", entry):
        check_range("--data.layer", int(entry), -1000, 1000)
        return int(entry)
    share = re.fullmatch(r"(\d+\.?\d*) ?%", entry)
    if not share or not 0 < Fraction(share[1]) <= 100:
        raise InputError(
            f"--data.layer has {entry}. Give a layer's number, a share of the depth above "
            "0% and up to 100%, or a list such as [6,9,12] or [50%,100%]."
        )
    return Fraction(share[1]) / 100


def layer_indices(layers: Sequence[int | Fraction], depth: int) -> list[int]:
    """The index, from 0, of each entry in a network of `depth` layers. Shares round up."""
    for layer in layers:
        if isinstance(layer, int) and not 1 <= abs(layer) <= depth:
            raise InputError(
                f"--data.layer is {layer}, but the backbone's layers are 1 to "
                f"{depth}. Choose one of those, or -1 for the last."
            )
    numbers = (n if isinstance(n, int) else ceil(n * depth) for n in layers)
    return [n - 1 if n > 0 else depth + n for n in numbers]
