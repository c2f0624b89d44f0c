"""The papers' own scores, and whether a study's runs may stand beside them."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from data_modules.errors import InputError, listed
from hypbrena.runs.folder import Run
from hypbrena.studies.mismatches import shown
from hypbrena.studies.statistics import Estimate

FILE = Path(str(files("hypbrena.experiments") / "studies" / "published.yaml"))


class Protocol(NamedTuple):
    """What a run must have in common with a paper's.

    Attributes:
        layouts: Words, one of which is in the name of each layout of its data set.
        subjects: The paper's subjects, by number.
        training: As `results.json` has it.
        counts: What each subject's data must be.
        facts: What the run's results and settings must be.
        inputs: The channels and targets that the first row may have; the paper's first.
    """

    layouts: tuple[str, ...]
    subjects: tuple[int, ...]
    training: str
    counts: dict[str, object]
    facts: dict[str, object]
    inputs: dict[str, tuple[object, ...]]


_TARGETS: dict[str, tuple[object, ...]] = {"data.layer": (-1,), "data.tokens": (None,)}
_NSD = Protocol(
    ("NSD", "MindEye"),
    (1, 2, 5, 7),
    "joint",
    {"training images": 8859, "test_images": 982, "test_trials": 2770},
    {"n_way": 300, "data.roi": "nsdgeneral"},
    _TARGETS | {"data.backbone": ("janus-pro",), "data.grid": (None,)},
)
_THINGS = Protocol(
    ("THINGS-EEG2",),
    tuple(range(1, 11)),
    "single-subject",
    {"training images": 16540, "test_images": 200, "test_trials": 16000},
    {"n_way": 200, "rate": 250, "times": {"first": 0, "last": 0.996}},
    _TARGETS
    | {
        "data.channels": ("visual", "o+p+po", None),
        "data.backbone": ("ip-adapter-plus",),
        "data.grid": (4, None),
    },
)
PROTOCOLS = {
    "nsd": _NSD,
    "nsd-labels": _NSD._replace(facts={"labels": 80, "data.roi": "nsdgeneral"}),
    "things-within": _THINGS,
    "things-leave-one-out": _THINGS._replace(training="leave-subject-out"),
}

_WHOLE = {"data.train_fraction": 1, "data.repeats": None, "data.test_repeats": None}


def _number(subject: str) -> int:
    return int("".join(filter(str.isdigit, subject)) or 0)


class Published(NamedTuple):
    """A paper's table.

    `rows` has, by row and metric, each subject's score and then the mean. `varies` is the
    option that they differ in, if it is one of the protocol's inputs.
    """

    source: str
    protocol: Protocol
    rows: dict[str, dict[str, list[float | None]]]
    varies: str | None

    def obstacle(self, outcomes: Mapping[Path, Any], replaced: Sequence[str]) -> str | None:
        """Why these runs are not comparable with the paper's, if they are not.

        `replaced` are the options in which some row is not what its study says.
        """
        for path, outcome in outcomes.items():
            if outcome["simulated"]:
                return "the data is simulated"
            if not any(word in outcome["data"]["layout"] for word in self.protocol.layouts):
                return "the data set is not the paper's"
            for name, found, expected in self._terms(Run(path), outcome):
                if found != expected:
                    return f"{name} is {found} here and {expected} in the paper"
        # Baselines may be trained in their own way, as they are in the papers.
        trained = {outcome["protocol"]["training"] for outcome in outcomes.values()}
        if self.protocol.training not in trained:
            return f"the paper's training is {self.protocol.training}"
        settings = Run(next(iter(outcomes))).settings()
        for key, allowed in self.protocol.inputs.items():
            if key != self.varies and (found := settings.get(key)) not in allowed:
                return f"{key} is {shown(found)} here and {shown(allowed[0])} in the paper"
            if key in replaced:
                return f"{key} has been replaced in some rows"
        return None

    def _terms(self, run: Run, outcome: Any) -> Iterator[tuple[str, object, object]]:
        protocol, data = self.protocol, outcome["data"]
        facts = run.settings() | data | outcome
        facts["labels"] = _labels(run)
        for name, expected in (protocol.facts | _WHOLE).items():
            yield name, facts.get(name), expected
        if len(data["subjects"]) > 1:
            numbers = sorted(map(_number, data["subjects"]))
            yield "the set of subjects", listed(numbers, 10), listed(protocol.subjects, 10)
        for own in data["subjects"].values():
            counts = own | {"training images": own["train_images"] + own["val_images"]}
            for name, expected in protocol.counts.items():
                yield f"the number of {name.replace('_', ' ')}", counts[name], expected

    def scores(
        self, metrics: Sequence[str], subjects: Sequence[str], mean: str
    ) -> dict[str, dict[str, dict[str, Estimate]]]:
        """For our subjects. The mean is given only if they are all of the paper's."""
        places = {number: i for i, number in enumerate(self.protocol.subjects)}
        columns = {s: places[_number(s)] for s in subjects if _number(s) in places}
        if len(columns) == len(subjects) == len(places):
            columns[mean] = len(places)

        def cells(printed: list[float | None]) -> dict[str, Estimate]:
            whole = [None] * (len(places) + 1 - len(printed)) + printed
            return {
                name: Estimate(value / 100)
                for name, i in columns.items()
                if (value := whole[i]) is not None
            }

        return {
            label: {metric: cells(row.get(metric, [])) for metric in metrics}
            for label, row in self.rows.items()
        }


def _labels(run: Run) -> int | None:
    """How many labels a run tells apart."""
    for path in run.path.glob("scores/*.npz"):
        with np.load(path) as stored:
            return len(stored["labels"]) if "labels" in stored else None
    return None


@cache
def _tables() -> dict[str, Any]:
    return yaml.safe_load(FILE.read_bytes())


def table(name: str) -> Published:
    """One of the tables in `published.yaml`."""
    if name not in _tables():
        raise InputError(
            f"No published table is named {name}. Choose from {listed(_tables(), 20)}."
        )
    stored = _tables()[name]
    protocol = PROTOCOLS[stored["protocol"]]
    return Published(stored["source"], protocol, stored["rows"], stored.get("varies"))
