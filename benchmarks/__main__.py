"""`make bench`: run the benchmarks, print them and write `benchmarks/results.json`."""

import argparse
import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import nifti, raw_eeg, retrieve, step, streaming
from benchmarks.timing import GPU, Timing
from data_modules.files import write_json
from hypbrena.cli import terminal

BENCHMARKS: dict[str, Callable[[Path], Timing]] = {
    "hypbrain": partial(step.measure, step.HYPBRAIN),
    "brena": partial(step.measure, step.BRENA),
    "raw-eeg": raw_eeg.measure,
    "nifti-2": partial(nifti.measure, 2),
    "nifti-6": partial(nifti.measure, 6),
    "cache-size": streaming.by_size,
    "retrieve": retrieve.measure,
} | ({"streaming": streaming.beside_the_device} if GPU else {})


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    names = parser.parse_args().only
    terminal.calm()
    terminal.mute()
    timings = []
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["HYPBRENA_CACHE"] = str(Path(scratch, "cache"))
            timings.append(BENCHMARKS[name](Path(scratch)))
        print(timings[-1], flush=True)
    write_json(Path(__file__).with_name("results.json"), [t._asdict() for t in timings])


if __name__ == "__main__":
    main()
