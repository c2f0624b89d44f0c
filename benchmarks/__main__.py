"""`make bench`: run the benchmarks, print them and update `benchmarks/results.json`."""

import argparse
import json
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks import commands, images, metrics, preparing, step
from benchmarks.data import Plain
from benchmarks.timing import GPU, Timing
from data_modules.files import write_json
from hypbrena.fitting import tune_torch

Measure = Callable[[Any, Path], Iterator[Timing]]

_NETWORK = "vit_large_patch14_clip_224" if GPU else "vit_small_patch16_224"
_NSD = Plain((preparing.VOXELS,), 9000, 100, 900, repeats=3, side=425)

BENCHMARKS: dict[str, tuple[Measure, Sequence[Any]]] = {
    "hypbrain": (step.measure, [step.HYPBRAIN]),
    "brena": (step.measure, step.BRENAS),
    "streaming": (step.streaming, [step.STREAMED]),
    "fit": (commands.training, commands.FITS),
    "subjects": (commands.training, [commands.SUBJECTS]),
    "together": (commands.together, [Plain((500,), 500, 100, 100, subjects=4)]),
    "study": (commands.study, [2, 12]),
    **{
        layout: (partial(preparing.measure, layout), sizes)
        for layout, (_, sizes) in preparing.LAYOUTS.items()
    },
    "features": (images.features, [(_NETWORK, n * (32 if GPU else 1)) for n in (16, 160)]),
    "metrics": (metrics.measure, [(200, 50), (982, 300)]),
    "retrieve": (images.retrieve, [(2000, 20_000)]),
    "report": (images.report, [50, 982]),
    "help": (commands.helps, [None]),
    "second-run": (commands.second_run, [_NSD]),
}
"""Each benchmark, and the sizes at which it runs."""

_KEYS = ("name", "device", "ours_s", "baseline_s", "baseline")


def run(measure: Measure, size: Any) -> list[Timing]:
    """One size of one benchmark, with an empty folder and an empty cache."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        patch.dict(os.environ, HYPBRENA_CACHE=f"{scratch}/cache", HF_HUB_OFFLINE="1"),
    ):
        return list(measure(size, Path(scratch)))


def record(path: Path, timings: Sequence[Timing]) -> None:
    """Put the timings in a file, which keeps those of other benchmarks and devices."""
    old = json.loads(path.read_bytes()) if path.exists() else []
    new = [{key: getattr(timing, key) for key in _KEYS} for timing in timings]
    entries = {(e["name"], e["device"], e["baseline"]): e for e in old + new}
    write_json(path, list(entries.values()))


def main() -> None:
    """Run all benchmarks, or those named."""
    parser = argparse.ArgumentParser("python -m benchmarks")
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument(
        "--out", type=Path, default=Path(__file__).with_name("results.json")
    )
    args = parser.parse_args()
    os.environ["PYTHONWARNINGS"] = "ignore"
    tune_torch()  # For the baselines too, as both sides are forked from one process.
    for measure, sizes in map(BENCHMARKS.__getitem__, args.only):
        for size in sizes:
            print(*(timings := run(measure, size)), sep="\n", flush=True)
            record(args.out, timings)


if __name__ == "__main__":
    main()
