"""Telling the channels that do not record the brain, which many formats call EEG."""

import re

import numpy as np

from data_modules.channels import FRONT_TO_BACK

_AUXILIARY = re.compile(
    r".*(eog|ecg|ekg|emg|trig|trg|ttl|sync|stimtra|photo|diode|marker|event|annot|status"
    r"|audio|button|pulse).*"
    r"|(sti|stim|mk|mkr|din|lpt|exg|erg|ergo|gsr|resp|plet|temp|aux|misc)([\W_\d].*)?"
)
_ELECTRODES = {name.casefold() for name in FRONT_TO_BACK}


def is_auxiliary(name: str) -> bool:
    """Whether a channel's name says that it is no sensor of the brain."""
    return bool(_AUXILIARY.fullmatch(name.casefold()))


def stepping(names: list[str], pieces: list[np.ndarray]) -> set[str]:
    """The channels that hold steps or pulses in `pieces`, each (channels, times).

    Nearly all their change lies in a tenth of the samples; for noise it is 44 %. That must
    be so in most pieces, which an electrode's pop is not, and in no more than half of the
    channels, which a stimulator's artefact is not.
    """
    moving, sudden = np.zeros((2, len(names)), int)
    for piece in pieces:
        change = np.sort(np.diff(piece) ** 2)
        total = change.sum(1)
        moving += total > 0
        sudden += change[:, change.shape[1] * 9 // 10 :].sum(1) > 0.97 * total
    found = {name for name, its in zip(names, sudden > 0.6 * moving, strict=True) if its}
    if len(found) > len(names) / 2:
        return set()
    return {name for name in found if name.casefold() not in _ELECTRODES}
