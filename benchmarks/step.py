"""One training step through `hypbrena fit`, beside the model as printed.

Both run at the paper's size on random inputs: 4 subjects, 18,000 voxels, 576 tokens of
1,024 features and batches of 32. Ours is the `hypbrain` preset with its defaults for
the device, timed inside the trainer, batches and both optimizers included. The baseline
is `tests/reference` in float32 with stock AdamW, in a bare loop on one ready batch.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from lightning import Callback, Trainer
from PIL import Image
from torch import Tensor

from data_modules import Batch, BrainDataModule
from data_modules.files import write_json
from hypbrena.cli import terminal
from hypbrena.cli.configs import arrange
from hypbrena.cli.fit import fit
from hypbrena.graph import WARM_UP_STEPS
from hypbrena.runs.checkpoints import read_checkpoint
from tests.reference import hypbrain as printed

SUBJECTS, VOXELS, TOKENS, FEATURES, HEADS = 4, 18_000, 576, 1024, 8
TRAINING_IMAGES, OTHER_IMAGES = 256, 8
ROUNDS = 5

GPU = torch.cuda.is_available()
STEPS_A_ROUND = 100 if GPU else 1
WARM_UP = 10 * WARM_UP_STEPS if GPU else 2
TARGET = 12 if GPU else 2.5


def now() -> float:
    """The time once the device has done all that it was given."""
    if GPU:
        torch.cuda.synchronize()
    return time.perf_counter()


class RandomFeatures(BrainDataModule):
    """Image tokens of Janus-Pro's shape, without its network."""

    @cached_property
    def features(self) -> Tensor:
        return torch.randn(len(self.image_names), TOKENS, FEATURES).half()


class Stopwatch(Callback):
    """Notes the time between rounds of steps."""

    marks: ClassVar[list[float]] = []

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        done = trainer.global_step - WARM_UP
        if done >= 0 and done % STEPS_A_ROUND == 0:
            self.marks.append(now())


def write_data(root: Path, steps: int) -> None:
    """Random responses in the plain layout, enough for `steps` in one epoch."""
    random = np.random.default_rng(0)
    (root / "images").mkdir(parents=True)
    for i in range(TRAINING_IMAGES + 2 * OTHER_IMAGES):
        pixels = random.integers(0, 256, (4, 4, 3), np.uint8)
        Image.fromarray(pixels).save(root / "images" / f"{i}.png")
    rows = [f"{i % TRAINING_IMAGES}.png,train" for i in range(steps * 32 // SUBJECTS)]
    for i in range(2 * OTHER_IMAGES):
        rows.append(f"{TRAINING_IMAGES + i}.png,{'val' if i % 2 else 'test'}")
    for subject in range(1, SUBJECTS + 1):
        (folder := root / f"sub-{subject:02d}").mkdir()
        (folder / "trials.csv").write_text("\n".join(["image,split", *rows]))
        np.save(folder / "responses.npy", random.random((len(rows), VOXELS), np.float32))


def time_fit(scratch: Path, options: list[str]) -> float:
    """The median seconds of a step through `fit`."""
    write_data(scratch / "data", WARM_UP + ROUNDS * STEPS_A_ROUND)
    arguments = [
        "--config=hypbrain",
        f"--data.root={scratch / 'data'}",
        f"--out={scratch / 'run'}",
        "--test=false",
        "--trainer.max_epochs=1",
        f"--trainer.callbacks={__name__}.Stopwatch",
        # As in a run of the paper's length.
        f"--model.compiled={str(GPU).lower()}",
    ]
    fit(arrange(arguments + options), RandomFeatures)
    return float(np.median(np.diff(Stopwatch.marks))) / STEPS_A_ROUND


def printed_step(weights: dict[str, Tensor]) -> Callable[[], None]:
    """One optimizer step of the equations as printed, from the same weights."""
    device = "cuda" if GPU else "cpu"
    parameters = {
        name: value.to(device, torch.float32, copy=True).requires_grad_()
        for name, value in weights.items()
    }
    optimizer = torch.optim.AdamW(parameters.values(), 2e-4)
    rows = torch.arange(32, device=device)
    responses = torch.randn(32, VOXELS, device=device)
    targets = torch.randn(32, TOKENS, FEATURES, device=device)
    batch = Batch(responses, rows * SUBJECTS // 32, rows, targets)

    def step() -> None:
        optimizer.zero_grad()
        terms = printed.loss_terms(parameters, batch, HEADS)
        (terms["contrastive"] + terms["entailment"]).backward()
        optimizer.step()

    return step


def time_printed(weights: dict[str, Tensor]) -> float:
    """The median seconds of a step as printed."""
    step, seconds = printed_step(weights), []
    for _ in range(1 + (4 * ROUNDS if GPU else ROUNDS)):
        start = now()
        step()
        seconds.append(now() - start)
    return statistics.median(seconds[1:])


def main() -> None:
    parser = argparse.ArgumentParser(epilog="Other options go to `hypbrena fit`.")
    parser.add_argument(
        "--json", type=Path, default=Path(__file__).with_name("results.json")
    )
    args, options = parser.parse_known_args()
    terminal.calm()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ["HYPBRENA_CACHE"] = str(scratch / "cache")
        ours = time_fit(scratch, options)
        baseline = time_printed(
            read_checkpoint(scratch / "run/checkpoints/best.ckpt")["state_dict"]
        )
    device = (
        torch.cuda.get_device_name() if GPU else f"CPU, {torch.get_num_threads()} threads"
    )
    result = {"name": "hypbrain step", "device": device, "ours_s": ours}
    write_json(
        args.json,
        [result | {"baseline_s": baseline, "baseline": "as printed, float32"}],
    )
    verdict = "met" if baseline / ours >= TARGET else "missed"
    print(
        f"\nHypBrain step on {device}: {1e3 * ours:,.2f} ms, as printed "
        f"{1e3 * baseline:,.2f} ms; {baseline / ours:.1f} times faster "
        f"(target {TARGET}: {verdict})."
    )


if __name__ == "__main__":
    main()
