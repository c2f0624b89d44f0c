"""The commands that read images: `prepare` with a backbone, `retrieve` and `report`."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import timm
import torch
from safetensors.torch import save_file

from benchmarks.by_hand import images as by_hand
from benchmarks.data import Plain, write_images
from benchmarks.timing import CPU, DEVICE, Timed, Timing, compared, timed
from hypbrena.cli import main

RESPONSES = 200


def _save_network(architecture: str, folder: Path) -> None:
    model = timm.create_model(architecture, num_classes=0)
    folder.mkdir()
    save_file(model.state_dict(), folder / "model.safetensors")
    about = {"architecture": architecture, "pretrained_cfg": model.pretrained_cfg}
    (folder / "config.json").write_text(json.dumps(about | {"num_classes": 0}))


def features(job: tuple[str, int], scratch: Path) -> Iterator[Timing]:
    """All tokens of a network with random weights, for JPEGs of NSD's size."""
    (architecture, count), name = job, f"local-dir:{scratch / 'network'}"
    timed(_save_network, architecture, scratch / "network")
    options = Plain((4,), count - 4, 2, 2, side=425).write(scratch / "data")
    ours = timed(main, ["prepare", *options, f"--data.backbone=timm:{name}"])
    theirs = timed(by_hand.extract, name, scratch / "data/images", scratch / "tokens.npy")
    name = f"features of {architecture}, {count:,} images"
    yield compared(name, DEVICE, ours, theirs, "timm with a DataLoader")


def retrieve(counts: tuple[int, int], scratch: Path) -> Iterator[Timing]:
    """BRENA on `pixels`, with no features cached. Its cost should be linear."""
    run, new = scratch / "run", scratch / "new.npy"
    options = Plain((8, 10), 32).write(scratch / "data")
    options += ["--config=brena-small", "--trainer.max_epochs=1", f"--out={run}"]
    timed(main, ["fit", *options])
    # The baseline adds the local score, whatever validation has made of it.
    best = run / "checkpoints/best.ckpt"
    torch.save(torch.load(best) | {"choices": {"alpha": [1.0]}}, best)
    np.save(new, np.random.default_rng(0).random((RESPONSES, 8, 10), np.float32))
    ours: list[Timed] = []
    for count in counts:
        # Each gallery has its own size of picture, so that they share no features.
        write_images(gallery := scratch / str(count), count, 64 + len(ours))
        line = ["retrieve", str(run), f"--responses={new}", f"--gallery={gallery}"]
        ours.append(timed(main, line))
        theirs = timed(by_hand.retrieve, run, new, gallery, scratch / "found.txt")
        name = f"retrieve, {count:,} images"
        yield compared(name, DEVICE, ours[-1], theirs, "as printed, with a DataLoader")
    factor = counts[1] // counts[0]
    linear = ours[0]._replace(seconds=factor * ours[0].seconds)
    yield compared(name, DEVICE, ours[1], linear, f"{factor} × {counts[0]:,} images", 1)


def report(images: int, scratch: Path) -> Iterator[Timing]:
    """Drawing a HypBrain run's report again."""
    run, options = scratch / "run", Plain((100,), 64, test=images).write(scratch / "data")
    options += ["--config=hypbrain-small", "--data.grid=1", "--trainer.max_epochs=2"]
    timed(main, ["fit", *options, f"--out={run}"])
    ours = timed(main, ["report", str(run)])
    theirs = timed(by_hand.report, run, scratch / "data/images", scratch)
    name = f"report, {images:,} test images"
    yield compared(name, CPU, ours, theirs, "matplotlib and scikit-learn's t-SNE")
