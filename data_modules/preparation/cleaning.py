"""Filtering and re-referencing by MNE, and the limits that reject an epoch."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from data_modules.errors import InputError, check_range, listed

UNITS = {"eeg": 1e-6, "seeg": 1e-6, "ecog": 1e-6, "dbs": 1e-6, "mag": 1e-15, "grad": 1e-13}
"""Thresholds are given in µV, fT and fT/cm. MNE holds V, T and T/m."""


@dataclass(frozen=True)
class Cleaning:
    """What is done to a recording before it is cut. `DataOptions` explains each."""

    highpass: float | None = None
    lowpass: float | None = None
    notch: float | list[float] | None = None
    reference: str | list[str] | None = None
    reject: float | dict[str, float] | None = None

    def __post_init__(self) -> None:
        for name in ("highpass", "lowpass", "notch"):
            for value in np.ravel([] if (own := getattr(self, name)) is None else own):
                check_range(f"--data.{name} (in Hz)", value, 0.001, 100_000)
        if self.highpass and self.lowpass and self.highpass >= self.lowpass:
            raise InputError(
                f"--data.highpass is {self.highpass:g} Hz, which leaves nothing below "
                f"--data.lowpass {self.lowpass:g}. Swap them, or lower the first."
            )
        for kind, limit in self._limits.items():
            check_range("--data.reject (in µV, fT or fT/cm)", limit, 0.1)
            if kind not in UNITS:
                raise InputError(f"--data.reject names '{kind}'. Use {listed(UNITS)}.")

    @property
    def _limits(self) -> dict[str, float]:
        if isinstance(self.reject, dict):
            return self.reject
        return {} if self.reject is None else {"eeg": self.reject}

    @property
    def references(self) -> list[str]:
        """The channels whose mean is subtracted; none for the average of all."""
        given = self.reference or []
        pieces = given.split(",") if isinstance(given, str) else given
        names = list(filter(None, map(str.strip, pieces)))
        return [] if [name.casefold() for name in names] == ["average"] else names

    def check(self, kinds: set[str], source: object) -> None:
        """Refuse settings for kinds of sensors other than `kinds`."""
        needed = {
            "reject": set(self._limits),
            "reference": {"eeg"} if self.reference else (),
        }
        for name, wanted in needed.items():
            if absent := sorted({*wanted} - kinds):
                raise InputError(
                    f"--data.{name} concerns {listed(absent)} channels, but those used of "
                    f"{source} are {listed(sorted(kinds))}. Leave it out; for MEG, "
                    "--data.reject takes a limit for each type, as in '{mag: 4000}'."
                )

    def apply(self, data: Any, references: list[str], source: object) -> None:
        """Filter and re-reference MNE's loaded `Raw` or `Epochs`, in place."""
        rate, notches = data.info["sfreq"], np.ravel(self.notch or [])
        if (top := max(self.highpass or 0, self.lowpass or 0, *notches)) >= rate / 2:
            raise InputError(
                f"A filter at {top:g} Hz cannot apply to {source}, which has {rate:g} "
                f"samples a second. Keep the filters below {rate / 2:g} Hz."
            )
        if len(notches) and not hasattr(data, "notch_filter"):
            raise InputError(
                f"{source} has epochs, too short for --data.notch. Leave it out."
            )
        if self.reference and not references:
            # A flat channel must neither enter the average nor take on its negative.
            values = data.get_data()
            flat = ~np.ptp(values, axis=-1).reshape(-1, len(data.ch_names)).any(0)
            data.info["bads"] = sorted({*data.info["bads"], *np.array(data.ch_names)[flat]})
            del values
        if self.highpass or self.lowpass:
            data.filter(self.highpass, self.lowpass, picks="all")
        if len(notches):
            data.notch_filter(notches, picks="all")
        if self.reference:
            data.set_eeg_reference(references or "average", ch_type="eeg")

    def limits(self, kinds: list[str]) -> np.ndarray:
        """Each channel's largest range from peak to peak, in MNE's units."""
        return np.array([self._limits.get(k, np.inf) * UNITS.get(k, 1) for k in kinds])
