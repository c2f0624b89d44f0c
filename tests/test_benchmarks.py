"""Every benchmark at a tiny size, in this process. No time is judged."""

import json
import runpy
import sys

import pytest

from benchmarks import commands, images, preparing, step, timing
from benchmarks.__main__ import BENCHMARKS, record, run
from benchmarks.data import Plain
from benchmarks.timing import Timing

DATA = Plain((3, 8), 40, 4, 6, tokens=(7, 8))
NARROW = ("--model.encoder.width=16", "--model.encoder.hidden=8")
HYPBRAIN = step.HYPBRAIN._replace(
    data=DATA._replace(response=(5,)), batch=4, steps_a_round=1, options=NARROW
)
TINY = {
    "hypbrain": HYPBRAIN,
    "brena": step.BRENA._replace(data=DATA, batch=4, steps_a_round=1),
    "streaming": HYPBRAIN,
    "fit": commands.Training(DATA, 1, 20),
    "subjects": commands.Training(DATA._replace(subjects=2), 1, 20),
    "study": 1,
    "together": DATA,
    **{name: 30 if "plain" in name else 100 for name in preparing.LAYOUTS},
    "features": ("test_vit", 8),
    "metrics": (12, 6),
    "retrieve": (5, 10),
    "report": 6,
    "help": None,
    "second-run": DATA,
}


@pytest.fixture
def here(monkeypatch):
    def execute(module, arguments):
        monkeypatch.setattr(sys, "argv", [module, *arguments])
        monkeypatch.delitem(sys.modules, "benchmarks.by_hand.brena", raising=False)
        try:
            runpy.run_module(module, run_name="__main__")
        except SystemExit as stop:
            if stop.code:
                raise

    monkeypatch.setattr(timing, "_execute", execute)
    monkeypatch.setattr(commands, "_AT_ONCE", 1)
    for module in (commands, images, preparing, step):
        monkeypatch.setattr(module, "timed", timing.clocked)
    # Figures have their own tests, and would take half of the time here.
    monkeypatch.setattr("hypbrena.report.figures.style.render", lambda *_: (b"", b""))
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda _, to, **__: to.touch())
    monkeypatch.setattr(preparing, "GRID", (8, 9, 7))
    monkeypatch.setattr(preparing, "VOXELS", 12)


@pytest.mark.parametrize("name", BENCHMARKS)
def test_a_benchmark_runs_both_sides(name, here):
    timings = run(BENCHMARKS[name][0], TINY[name])
    assert len({(each.name, each.baseline) for each in timings}) == len(timings) > 0
    if name == "second-run":
        assert "prepared again: 0 of" in str(timings[0])


def test_results_keep_other_benchmarks_and_devices(tmp_path):
    path = tmp_path / "results.json"
    record(path, [Timing("a", "CPU", 1, 2, "x", 3, "note"), Timing("b", "CPU", 3, 4, "x")])
    record(path, [Timing("a", "CPU", 5, 6, "x"), Timing("a", "GPU", 7, 8, "x")])
    assert json.loads(path.read_text()) == [
        {"name": n, "device": d, "ours_s": s, "baseline_s": s + 1, "baseline": "x"}
        for n, d, s in (("a", "CPU", 5), ("b", "CPU", 3), ("a", "GPU", 7))
    ]
