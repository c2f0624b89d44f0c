"""Small models, batches and data sets that several tests use."""

import json
from functools import partial

import numpy as np
import torch
from PIL import Image

from data_modules import Batch, Shapes
from hypbrena.encoders import Brena, HypBrain
from hypbrena.geometry import Flat, Lorentz
from hypbrena.objectives import GlobalLocal
from hypbrena.studies.comparison import MEAN, Comparison, Line
from hypbrena.studies.statistics import Estimate
from hypbrena.tasks import Retrieval

SHAPES = Shapes(("sub-01", "sub-02"), (20,), tokens=5, features=7)
HEADS = 2
BRENA = {"encoder": Brena, "space": Flat, "objective": partial(GlobalLocal, top_k=3)}

TINY = [
    "--config=hypbrain-small",
    "--data.backbone=pixels",
    "--data.grid=2",
    "--model.encoder.width=16",
    "--model.encoder.hidden=16",
    "--model.lr=3e-3",
    "--trainer.max_epochs=3",
    "--trainer.accelerator=cpu",
]
"""Options for a run that takes a second."""

TINY_LABELS = ["--config=hypbrain-labels-small", *TINY[1:]]

TINY_BRENA = [
    "--config=brena-small",
    "--data.backbone=pixels",
    "--data.grid=1",
    "--model.encoder.hidden=16",
    "--model.lr=1e-3",
    "--trainer.max_epochs=3",
    "--trainer.accelerator=cpu",
]


def tiny_task(space=Lorentz, shapes=SHAPES, **options):
    torch.manual_seed(0)
    encoder = partial(HypBrain, width=12, heads=HEADS, hidden=16)
    task = Retrieval(**{"encoder": encoder, "space": space} | options)
    task.build(shapes)
    return task


def random_batch(size=8, seed=0, shapes=SHAPES, dtype=torch.float32):
    """Subjects in any order, and the first image twice."""
    random = torch.Generator().manual_seed(seed)
    image = torch.arange(size)
    image[-1] = 0
    targets = torch.randn(size, shapes.tokens, shapes.features, generator=random)
    return Batch(
        torch.randn(size, *shapes.response, generator=random).to(dtype),
        torch.randint(len(shapes.subjects), (size,), generator=random),
        image,
        targets[image].to(dtype),
        torch.randn(size, shapes.tokens, generator=random).softmax(1)[image].to(dtype),
        torch.rand(size, len(shapes.labels), generator=random)[image] < 0.3,
    )


def points(*shape, radius, c=1.0, seed=0):
    """Space parts in float64, in random directions at `radius`."""
    random = torch.Generator().manual_seed(seed)
    x = torch.randn(*shape, generator=random, dtype=torch.float64)
    return x / x.norm(dim=-1, keepdim=True) * np.sinh(radius) / c**0.5


def write_plain(root, subjects=(("sub-01", 6),), images=40, split=True):
    """A plain data set of noise: each image twice, and the last ten for testing."""
    random = np.random.default_rng(0)
    (root / "images").mkdir(parents=True)
    for i in range(images):
        pixels = random.integers(0, 256, (8, 8, 3), np.uint8)
        Image.fromarray(pixels).save(root / "images" / f"{i:02d}.png")
    labels = (f"{i:02d}.png,{'odd' if i % 2 else 'even'}|any" for i in range(images))
    (root / "labels.csv").write_text("\n".join(["image,labels", *labels]))
    rows = [
        f"{i:02d}.png" + split * (",test" if i >= images - 10 else ",train")
        for i in [*range(images)] * 2
    ]
    for name, *shape in subjects:
        (root / name).mkdir()
        np.save(root / name / "responses.npy", random.normal(size=(len(rows), *shape)))
        header = "image,split" if split else "image"
        (root / name / "trials.csv").write_text("\n".join([header, *rows]) + "\n")
    return root


def small_job(preset, root):
    """Write two subjects' data that suits a preset, and give options for one epoch."""
    shapes = [(3, 100)] * 2 if preset.startswith(("nice", "atm")) else [(6,), (4,)]
    write_plain(root, [("sub-01", *shapes[0]), ("sub-02", *shapes[1])])
    narrow = ["--model.encoder.width=16", "--model.encoder.hidden=16"]
    options = [f"--config={preset}", "--data.backbone=pixels", "--data.grid=1"]
    return [*options, "--trainer.max_epochs=1", *narrow * (preset == "mindeye")]


def read_results(run):
    return json.loads((run / "results.json").read_text())


def read_weights(run, name="best"):
    path = run / "checkpoints" / f"{name}.ckpt"
    return torch.load(path, weights_only=True)["state_dict"]


def assert_identical(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def comparison(rows, subjects=("sub-01", "sub-02")):
    """A study's table, from rows of a label, a score, levels and a kind."""

    def line(label, value, levels=None, kind="measured"):
        bounds = (None, value - 0.01, value + 0.02) if kind == "measured" else ()
        own = (
            {} if value < 0 else dict.fromkeys([*subjects, MEAN], Estimate(value, *bounds))
        )
        return Line(label, kind, {"map": own}, levels or {})

    lines = [line(*row) for row in rows]
    return Comparison("Title", "test", True, ["map"], [*subjects], [], lines, [])
