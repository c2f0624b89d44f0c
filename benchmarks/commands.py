"""Whole commands, each from the start of its process to its exit."""

import json
import os
import shutil
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.data import Plain
from benchmarks.timing import CPU, DEVICE, GPU, Timing, clocked, command, timed, verdict
from data_modules import BrainDataModule
from data_modules.cache import cache_root
from hypbrena.cli import _COMMANDS, main

_SCRIPT, _BASELINE = "benchmarks.by_hand.brena", "as printed, with a DataLoader"
_AT_ONCE = 2


class Training(NamedTuple):
    """BRENA within each subject."""

    data: Plain
    epochs: int
    batch: int = 1024
    target: float | None = None


_EEG = Plain((17, 250), 14_886, 1654, 200, tokens=(16, 768))
_FEW = Plain((17, 25), 2048, 200, 200, tokens=(16, 64))
FITS = [
    Training(_FEW, 5, 256),
    Training(_EEG, 50) if GPU else Training(_EEG._replace(train=2048, val=200), 2),
]
SUBJECTS = (
    Training(_EEG._replace(subjects=10), 50, target=5)
    if GPU
    else Training(_FEW._replace(subjects=4), 10)
)


def _warm(job: Training, root: Path) -> list[str]:
    """Write the data, our caches and the script's tensors, and give the options."""
    options = [*job.data.write(root), f"--data.batch_size={job.batch}"]
    backbone = f"file:{root / 'features.npz'}"
    for folder in job.data.folders(root):
        data = BrainDataModule(root, folder.name, backbone=backbone)
        tokens, weights, _ = data.targets
        rows = {side: data.rows(side)[0] for side in ("train", "val", "test")}
        ready = {k: (x.clone(), tokens[i], weights[i]) for k, (x, i) in rows.items()}
        torch.save(ready, root.parent / f"{folder.name}.pt")
    return [*options, f"--trainer.max_epochs={job.epochs}", "--model.stop_patience=null"]


def _write_study(path: Path, **content: Any) -> Path:
    path.write_text(json.dumps(content))
    return path


def training(job: Training, scratch: Path) -> Iterator[Timing]:
    """From warm caches to test scores: `fit` for one subject, and `study` for several."""
    options, subjects = timed(_warm, job, scratch / "data").result, job.data.subjects
    if subjects == 1:
        lines = {"fit brena": ["fit", "--config=brena"]}
    else:
        study = str(_write_study(scratch / "study.yaml", config="brena", subjects="each"))
        name = f"study brena, {subjects} subjects"
        lines = {name: ["study", study]}
        if GPU:
            lines[f"{name}, 4 workers"] = ["study", study, "--workers=4"]
    out, ours = scratch / "out", {}
    for name, line in lines.items():
        shutil.rmtree(out, ignore_errors=True)
        ours[name] = command("hypbrena", *line, *options, f"--out={out}")
    run = next(out.rglob("checkpoints")).parent
    theirs = command(_SCRIPT, run, job.epochs, job.batch, *sorted(scratch.glob("*.pt")))
    shape = "×".join(map(str, (job.data.train, *job.data.response)))
    for name, seconds in ours.items():
        name += f", {job.epochs} epochs of {shape}"
        yield Timing(name, DEVICE, seconds, theirs, _BASELINE, job.target)


def study(runs: int, scratch: Path) -> Iterator[Timing]:
    """Short runs with different seeds, beside a shell's loop over `hypbrena fit`."""
    options = Plain((500,), 100, 20, 20).write(scratch / "data")
    options += ["--trainer.max_epochs=2", "--data.grid=1"]
    timed(main, ["prepare", "--config=hypbrain-small", *options])
    file = _write_study(
        scratch / "study.yaml", config="hypbrain-small", seeds=[*range(runs)]
    )
    ours = command(
        "hypbrena", "study", file, *options, f"--out={scratch}/study", "--workers=1"
    )
    one = command(
        "hypbrena", "fit", "--config=hypbrain-small", *options, f"--out={scratch}/0"
    )
    yield Timing(f"study, {runs} short runs", DEVICE, ours, runs * one, f"{runs} × one fit")


def together(data: Plain, scratch: Path) -> Iterator[Timing]:
    """Two fits at once on the same cores, as on a laptop or a login node."""
    options = [*data.write(scratch / "data"), "--config=hypbrain-small"]
    options += ["--trainer.max_epochs=2", "--trainer.accelerator=cpu"]
    timed(main, ["prepare", *options])

    def fit(out: Path) -> None:
        command("hypbrena", "fit", *options, f"--out={out}")

    def both(folder: Path) -> None:
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(fit, (folder / "first", folder / "second")))

    ours = clocked(both, scratch / "ours").seconds
    with patch.dict(os.environ, GOMP_SPINCOUNT="300000"):
        theirs = clocked(both, scratch / "theirs").seconds
    yield Timing("two fits at once", CPU, ours, theirs, "with OpenMP's default spinning")


def helps(_: object, scratch: Path) -> Iterator[Timing]:
    """`--help` alone and for each command, beside that of a bare LightningCLI."""
    theirs = command("benchmarks.by_hand.cli", "--help")
    for words in ([], *([name] for name in _COMMANDS)):
        name, ours = " ".join(["hypbrena", *words]), command("hypbrena", *words, "--help")
        note = f"The limit of 1 s is {verdict(ours < 1)}."
        yield Timing(f"{name} --help", CPU, ours, theirs, "LightningCLI's", note=note)


def _files() -> dict[Path, int]:
    """What was prepared, and when."""
    return {path: path.stat().st_mtime_ns for path in cache_root().rglob("*.npy")}


def second_run(data: Plain, scratch: Path) -> Iterator[Timing]:
    """The time to the end of the first step, with warm caches and with none."""
    options = timed(data.write, scratch / "data").result
    options += ["--config=hypbrain-small", "--trainer.callbacks=benchmarks.stamp.Stamp"]
    options += ["--trainer.max_epochs=1", "--trainer.limit_train_batches=2", "--test=false"]
    seconds, files = [], []
    for run in (scratch / "first", scratch / "second"):
        start = time.time()
        command("hypbrena", "fit", *options, f"--out={run}")
        seconds.append(float(np.loadtxt(run / "stamp")) - start)
        files.append(_files())
    again = len(files[1].items() - files[0].items())
    name = f"first step of a second run, {data.trials:,} trials"
    note = f"Files prepared again: {again} of {len(files[0])} (limit 0)."
    yield Timing(name, DEVICE, seconds[1], seconds[0], "the first run", note=note)
