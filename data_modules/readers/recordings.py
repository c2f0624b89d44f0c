"""EEG and MEG files, opened by MNE: continuous recordings and epochs."""

import re
from functools import cached_property
from pathlib import Path
from typing import Any

from data_modules.channels import natural
from data_modules.errors import InputError, listed, reading
from data_modules.readers.parts import stem
from data_modules.readers.tables import read_table

_BRAIN = ("eeg", "mag", "grad", "seeg", "ecog", "dbs", "csd", "hbo", "hbr")
_BIDS_BRAIN = re.compile(r"eeg|seeg|ecog|dbs|meg(?!ref).*|n/a|")
_AUXILIARY = re.compile(
    r".*(eog|ecg|ekg|emg|trig|photo|diode|marker|event|annot|status).*"
    r"|(sti|stim|mk|mkr|exg|erg|gsr|resp|plet|temp|aux|misc)([\W_\d].*)?"
)
"""Several formats call every channel EEG, even one whose codes give the image away."""


def _open(path: Path) -> Any:
    import mne

    name = path.name.casefold()
    if name.endswith(".raw"):
        return mne.io.read_raw_egi(path)
    if name.endswith((".fif", ".fif.gz")) and mne.what(path) == "epochs":
        return mne.read_epochs(path, preload=False)
    try:
        return mne.io.read_raw(path)
    except TypeError:
        if not name.endswith(".set"):
            raise
        return mne.read_epochs_eeglab(path)


class Recording:
    """One file. Its samples stay on disk until `load`.

    Attributes:
        path: The file, or the folder for some vendors.
        header: MNE's `Raw` or `Epochs`.
        continuous: Which of the two it is.
        rate: Samples a second.
    """

    def __init__(self, path: Path) -> None:
        import mne

        self.path = path
        with self.reading(), mne.use_log_level("error"):
            self.header = _open(path)
        self.continuous = isinstance(self.header, mne.io.BaseRaw)
        self.rate = float(self.header.info["sfreq"])

    def reading(self) -> Any:
        """A block in which MNE's errors name this file."""
        remedy = "Check that MNE opens it, and that the files it refers to are beside it."
        return reading(self.path, "an EEG or MEG recording", remedy)

    @cached_property
    def _sidecar(self) -> Path | None:
        """BIDS's table of channels."""
        tables = self.path.parent.glob("[!.]*channels.tsv")
        own = stem(self.path.name)
        return next(
            (t for t in tables if stem(t.name.replace("channels", "")) == own), None
        )

    @cached_property
    def _stated(self) -> dict[str, dict[str, str]]:
        """The type and the status that it gives each channel."""
        if not self._sidecar:
            return {"type": {}, "status": {}}
        wanted = ("type", "status")
        _, columns = read_table(self._sidecar, "name", wanted, wanted)
        return {
            key: dict(
                zip(columns["name"], map(str.casefold, columns.get(key, [])), strict=False)
            )
            for key in wanted
        }

    @cached_property
    def sensors(self) -> dict[str, str]:
        """The type of each channel that records the brain, in order of name."""
        types = zip(self.header.ch_names, self.header.get_channel_types(), strict=True)
        plausible = {
            name: kind
            for name, kind in sorted(types, key=lambda pair: natural(pair[0]))
            if _BIDS_BRAIN.fullmatch(self._stated["type"].get(name, ""))
            and not _AUXILIARY.fullmatch(name.casefold())
        }
        # MNE calls a channel misc if it was given no type.
        for kinds in (_BRAIN, ("misc",)):
            if found := {name: kind for name, kind in plausible.items() if kind in kinds}:
                return found
        raise InputError(
            f"{self.path} has no EEG or MEG channel, but {listed(self.header.ch_names)}. "
            "Set the channels' types in MNE, and save it again."
        )

    @property
    def bad(self) -> set[str]:
        """The channels that are marked as bad."""
        stated = {name for name, its in self._stated["status"].items() if its == "bad"}
        return stated | set(self.header.info["bads"])

    @property
    def files(self) -> list[Path]:
        """All the files that decide its content."""
        if self.path.is_dir():
            own = sorted(filter(Path.is_file, self.path.rglob("[!.]*")))
        else:
            bodies = map(Path, filter(None, getattr(self.header, "filenames", ())))
            own = [self.path, *(p for p in bodies if not p.samefile(self.path))]
            beside = map(self.path.with_suffix, (".vmrk", ".fdt"))
            own += [p for p in beside if p.exists() and p.name not in {o.name for o in own}]
        return [*own, self._sidecar] if self._sidecar else own

    def named(self, wanted: list[str]) -> list[str]:
        """The file's own spellings of the channels `wanted`."""
        names = self.header.ch_names
        spelling = {name.casefold(): name for name in names}
        if absent := [name for name in wanted if name.casefold() not in spelling]:
            raise InputError(
                f"{self.path} lacks the channels {listed(absent)}. It has "
                f"{listed(names, 64)}. Give all of a subject's recordings the same names "
                "for their channels; before training, --data.channels can leave some out."
            )
        return [name if name in names else spelling[name.casefold()] for name in wanted]

    def load(self, names: list[str]) -> Any:
        """These channels in memory, with any projectors applied as MNE's epochs have."""
        data = self.header.copy()
        data.info["bads"] = [name for name in data.ch_names if name in self.bad]
        if not self.continuous or data.info["projs"]:
            data.load_data().apply_proj()
        return data.pick(names).load_data()
