"""Choosing channels and times. Channels go by name, as files hold them in any order."""

import math
import re
from collections.abc import Sequence

from data_modules.errors import InputError, listed

FRONT_TO_BACK = tuple(
    """Fp1 Fp2 AF7 AF3 AFz AF4 AF8 F7 F5 F3 F1 F2 F4 F6 F8 FT9 FT7 FC5 FC3 FC1 FCz FC2 FC4
    FC6 FT8 FT10 T7 C5 C3 C1 Cz C2 C4 C6 T8 TP9 TP7 CP5 CP3 CP1 CPz CP2 CP4 CP6 TP8 TP10 P7
    P5 P3 P1 Pz P2 P4 P6 P8 PO7 PO3 POz PO4 PO8 O1 Oz O2""".split()  # noqa: SIM905
)
"""THINGS-EEG2's 63 channels, in the order that models get them."""

Window = str | tuple[float, float]

_VISUAL = ("o", "po", "p")
_FROM_RAW = (
    ", or name the raw recordings: `hypbrena prepare --config brena --data.root RAW "
    "--data.channels all` makes all 63 at 250 Hz"
)


def parse_window(window: Window) -> tuple[float, float]:
    """The start and the end in seconds."""
    try:
        written = window.strip("[]()").split(",") if isinstance(window, str) else window
        start, end = map(float, written)
        if not math.isfinite(end - start):
            raise ValueError
    except ValueError:
        raise InputError(
            f"--data.window is {window}. Give a start and an end in seconds, such as "
            "0.1,0.5."
        ) from None
    return start, end


def front_to_back(names: Sequence[str]) -> list[int]:
    """The indices that put `names` in that order, without the event channel `stim`."""
    place = {name.casefold(): i for i, name in enumerate(FRONT_TO_BACK)}
    eeg = (i for i, name in enumerate(names) if name.casefold() != "stim")
    return sorted(eeg, key=lambda i: place.get(names[i].casefold(), len(place)))


def _labels(name: str) -> set[str]:
    """All the words that select a channel."""
    group = re.sub(r"(z|\d+)$", "", name.casefold())
    return {name.casefold(), group, "all"} | ({"visual"} if group in _VISUAL else set())


def select_channels(
    wanted: str | Sequence[str],
    names: Sequence[str],
    kinds: Sequence[str] = (),
    remedy: str = _FROM_RAW,
) -> list[int]:
    """The indices into `names` that `wanted` means, from front to back.

    Each item is a channel's name, the letters that a group's names start with (`o`, `po`,
    `p`, `fc`, ...), `visual` for the first three of those groups, one of the channels'
    `kinds`, or `all`.
    """
    text = wanted if isinstance(wanted, str) else ",".join(wanted)
    labels = [_labels(name) for name in names]
    for own, kind in zip(labels, kinds, strict=False):
        own |= {kind, "meg"} if kind in ("mag", "grad") else {kind}
    known, items = set().union(*labels), list[str]()
    for piece in map(str.strip, re.findall(r"[^,\[\]'\"]+", text)):
        # A name may have a space in it, but spaces also separate names.
        items += [piece] if piece.casefold() in known else re.findall(r"[^+\s]+", piece)
    chosen: set[int] = set()
    for item in items or [text]:
        if item.casefold() not in known:
            raise InputError(
                f"--data.channels names '{item}', but the data's {len(names)} channels are "
                f"{listed(names, 64)}. Choose from those{remedy}."
            )
        chosen |= {i for i, own in enumerate(labels) if item.casefold() in own}
    return [i for i in front_to_back(names) if i in chosen]
