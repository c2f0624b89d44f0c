"""Notes on the data and the targets in which a row differs from its reference."""

import json
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from typing import Any, NamedTuple

_NO_MISMATCH = ("subjects", "held_out", "inherited", "batch_size", "voxels")
"""Options of the data that are part of a method, or that the table shows anyway."""


class Pair(NamedTuple):
    """A row's settings, its reference's, and the options that their names tell apart."""

    label: str
    own: Mapping[str, Any]
    reference: Mapping[str, Any]
    evident: Container[str] = ()


def shown(value: object) -> str:
    """An option's value, as it would be typed."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def mismatches(pairs: Iterable[Pair]) -> list[str]:
    """One note with every difference, or none."""
    rows = defaultdict(list)
    for label, own, reference, evident in pairs:
        for key in {**own, **reference}:
            section, _, name = key.partition(".")
            ours, theirs = own.get(key), reference.get(key)
            telling = section == "data" and name not in _NO_MISMATCH and key not in evident
            if telling and ours != theirs:
                rows[f"{key} is {shown(ours)}, not {shown(theirs)}"].append(label)
    # Rows' names have commas of their own.
    told = "; ".join(f"{what}, for {' / '.join(labels)}" for what, labels in rows.items())
    return [f"Data or targets differ from the reference row's: {told}."] * bool(rows)
