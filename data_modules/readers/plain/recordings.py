"""EEG and MEG files, opened by MNE: continuous recordings and epochs."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from data_modules.errors import InputError, listed, reading
from data_modules.names import natural
from data_modules.readers.plain.file_names import stem
from data_modules.readers.plain.triggers import is_auxiliary, stepping
from data_modules.readers.tables import read_table

_BRAIN = ("eeg", "mag", "grad", "seeg", "ecog", "dbs", "csd", "hbo", "hbr")
_BIDS_BRAIN = re.compile(r"eeg|seeg|ecog|dbs|meg(?!ref).*|n/a|")
_PART = re.compile(r"_split-\d+|(?<=epo)-\d+(?=\.fif$)")
_PIECES, _SECONDS = 6, 5
"""A recording's channels are judged by so many pieces of this length."""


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


def as_cell(value: object) -> str:
    """A value as a table's cell, which is empty if the value stands for none."""
    text = str(value).strip()
    return "" if text.casefold() in ("n/a", "nan", "none", "<na>") else text


class Recording:
    """One file, or MNE's object in its place. Its samples stay on disk until `load`.

    Attributes:
        path: The file, or the folder for some vendors.
        header: MNE's `Raw` or `Epochs`.
        continuous: Which of the two it is.
        rate: Samples a second.
        event_rate: The rate that its events count in, which decimating leaves alone.
    """

    def __init__(self, path: Path, header: Any = None) -> None:
        import mne

        self.path, self._stored = path, header is None
        with self.reading():
            self.header = _open(path) if self._stored else header
        self.continuous = isinstance(self.header, mne.io.BaseRaw)
        self.rate = float(self.header.info["sfreq"])
        self.event_rate = float(np.ravel(getattr(self.header, "_raw_sfreq", self.rate))[0])

    @contextmanager
    def reading(self) -> Iterator[None]:
        """A block in which MNE is quiet, and its errors name this file."""
        import mne

        remedy = "Check that MNE opens it, and that the files it refers to are beside it."
        named = reading(self.path, "an EEG or MEG recording", remedy)
        with named if self._stored else nullcontext(), mne.use_log_level("error"):
            yield

    @cached_property
    def _sidecar(self) -> Path | None:
        """BIDS's table of channels."""
        tables = self.path.parent.glob("[!.]*channels.tsv") if self._stored else ()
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
            and not is_auxiliary(name)
        }
        # MNE calls a channel misc if it was given no type.
        for kinds in (_BRAIN, ("misc",)):
            if found := {name: kind for name, kind in plausible.items() if kind in kinds}:
                return found
        raise InputError(
            f"{self.path} has no EEG or MEG channel, but {listed(self.header.ch_names)}. "
            "Set the channels' types in MNE, and save it again."
        )

    def triggers(self) -> set[str]:
        """Those of `sensors` whose values are a trigger's, and may give the image away."""
        names = tuple(self.sensors)
        starts, length = self.stretches
        count = min(length, round(_SECONDS * self.rate))
        if self.continuous:
            begins = np.linspace(0, length - count, _PIECES, dtype=int)
            pieces = [self.stretch(names, 0, begin, count) for begin in begins]
        else:
            each = -(-round(_SECONDS * self.rate) // length)
            parts = np.array_split(np.arange(len(starts)), min(_PIECES, len(starts)))
            with self.reading():
                read = [self.header.get_data(list(names), part[:each]) for part in parts]
            pieces = list(map(np.hstack, read))
        return stepping(list(names), pieces)

    @property
    def stretches(self) -> tuple[np.ndarray, int]:
        """The number of each epoch's first sample, or the recording's, and their length."""
        header = self.header
        if self.continuous:
            return np.array([float(header.first_samp)]), header.n_times
        starts = header.events[:, 0] / self.event_rate + header.times[0]
        return starts * self.rate, len(header.times)

    def stretch(self, names: tuple[str, ...], i: int, begin: int, count: int) -> np.ndarray:
        """Some samples of one of the `stretches`, (channels, count)."""
        with self.reading():
            if self.continuous:
                return self.header.get_data(list(names), begin, begin + count)
            return self.header.get_data(list(names), [i])[0, :, begin : begin + count]

    def marks(self, triggers: bool) -> np.ndarray:
        """The samples, from 0, at which an annotation starts, or with `triggers` a code."""
        raw = self.header
        found = [np.round((raw.annotations.onset - raw.first_time) * self.rate)]
        if triggers and "stim" in raw.get_channel_types():
            with self.reading():
                codes = raw.get_data("stim")
            found.append(np.flatnonzero((np.diff(codes, prepend=0) > 0).any(0)))
        return np.concatenate(found)

    @cached_property
    def metadata(self) -> dict[str, list[str]]:
        """The cells of epochs' metadata as a table's would be read, by column."""
        rows: Any = getattr(self.header, "metadata", None)
        # MNE gives a list of rows if pandas is not installed.
        rows = rows.to_dict("records") if hasattr(rows, "to_dict") else rows or [{}]
        columns = {
            str(key).strip().casefold(): [as_cell(row[key]) for row in rows]
            for key in rows[0]
        }
        if "stim_file" in columns:
            columns.setdefault("image", columns["stim_file"])
        return columns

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

    @property
    def continuations(self) -> list[Path]:
        """The further files that MNE splits large epochs into, and does not list."""
        whole = _PART.sub("", self.path.name)
        beside = sorted(set(self.path.parent.glob("*.fif")) - {self.path})
        return [path for path in beside if _PART.sub("", path.name) == whole]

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

    @property
    def is_final(self) -> bool:
        """Whether it is a file of epochs that `load` would not change."""
        return self._stored and not self.continuous and not self.header.info["projs"]

    def load(self, names: list[str]) -> Any:
        """These channels in memory, with any projectors applied as MNE's epochs have."""
        data = self.header.copy()
        data.info["bads"] = [name for name in data.ch_names if name in self.bad]
        if not self.continuous or data.info["projs"]:
            data.load_data().apply_proj()
        return data.pick(names).load_data()
