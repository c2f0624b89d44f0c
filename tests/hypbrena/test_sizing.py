# ruff: noqa: NPY002
import random
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from lightning import Trainer
from torch import nn
from torch.profiler import ProfilerActivity, profile

from data_modules import BrainDataModule, InputError, Shapes
from hypbrena import sizing
from hypbrena.capacity import host_memory
from hypbrena.encoders import Encoder, HypBrain
from hypbrena.objectives import Tokenwise
from hypbrena.optim import DualOptimizer
from hypbrena.sizing import check_fits, estimate
from hypbrena.tasks import Retrieval, Ridge
from tests.helpers import BRENA, SHAPES, random_batch, write_plain

MEDIUM = Shapes(("a", "b"), (10, 50), tokens=40, features=48)
NARROW = {"encoder": partial(HypBrain, width=64, heads=4, hidden=128)}


class Own(Encoder):
    """It draws from every generator, and reads values where it is told to."""

    def __init__(self, shapes, space, reads="", width=4):
        super().__init__()
        self.width, self.reads = width, reads
        self.scale = random.random() + np.random.rand() + torch.rand(1, device="cpu").item()
        self.map = nn.Linear(shapes.response[0], width)
        if reads == "building":
            self.scale = self.map.weight.max().item()

    def forward(self, responses, subject):
        if self.reads == "stepping" and responses.max() > 9:
            responses = responses / 9
        return self.map(responses)[:, None]


def measured_peak(task, rows, mixed):
    """The allocator's own account of two real steps."""
    batch = random_batch(rows, shapes=MEDIUM)
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as recording:
        task.build(MEDIUM)
        optimizer = DualOptimizer(task, 1e-3, 0)
        for _ in range(2):
            own = batch._replace(targets=batch.targets.half())
            with torch.autocast("cpu", enabled=mixed):
                loss = sum(task.loss_terms(own).values())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    return peak_of(recording)


def peak_of(recording):
    events = recording.profiler.kineto_results.events()
    changes = sorted((e.start_ns(), e.nbytes()) for e in events if e.name() == "[memory]")
    return np.cumsum([change for _, change in changes]).max()


@pytest.mark.parametrize(
    ("options", "precision"),
    [(NARROW, "32-true"), (NARROW, "bf16-mixed"), (BRENA, "32-true")],
)
def test_the_estimate_is_near_the_measured_peak(options, precision):
    found = estimate(Retrieval(**options), MEDIUM, 32, precision)
    peak = measured_peak(Retrieval(**options), 32, precision != "32-true")
    assert found.activations > 0
    assert found.step == pytest.approx(peak, rel=0.1)


@pytest.mark.parametrize("subjects", [1, 3])
def test_scoring_is_refused_only_if_it_takes_more_than_there_is(
    tmp_path, monkeypatch, subjects
):
    names = [(f"sub-{i}", 6) for i in range(subjects)]
    root = write_plain(tmp_path / "data", names, images=200, split=False)
    data = BrainDataModule(root, backbone="pixels", grid=4, batch_size=2, test_fraction=0.7)
    encoder = partial(HypBrain, width=256, heads=4, hidden=4)
    task = Retrieval(encoder=encoder, objective=Tokenwise)
    trainer = Trainer(accelerator="cpu", logger=False, enable_checkpointing=False)
    found = estimate(task, data.shapes, 2)
    needed = found.evaluation([140] * subjects)
    monkeypatch.setattr(sizing, "host_memory", lambda: needed - 1)
    check_fits(task, data, trainer, test=False)
    with pytest.raises(InputError, match=f"Scoring the {140 * subjects} responses"):
        check_fits(task, data, trainer)
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as recording:
        trainer.test(task, datamodule=data, verbose=False)
    assert 0.5 < needed / peak_of(recording) <= 1


def test_the_disk_estimate_is_near_the_checkpoints_size(fit, plain, tmp_path):
    options = "--model.encoder.width=256", "--trainer.max_epochs=1", "--test=false"
    folder = fit(plain, tmp_path / "run", *options) / "checkpoints"
    shapes = Shapes(**torch.load(folder / "best.ckpt", weights_only=True)["shapes"])
    task = Retrieval(encoder=partial(HypBrain, width=256, heads=4, hidden=16))
    written = sum(path.stat().st_size for path in folder.glob("*.ckpt"))
    assert estimate(task, shapes, 2).disk == pytest.approx(written, rel=0.03)


def test_ridge_has_weights_alone():
    found = estimate(Ridge(), SHAPES, 8)
    assert found.step == found.weights == 4 * 2 * (20 + 2) * 35


def test_the_task_and_the_generators_are_left_alone():
    def draws(between):
        random.seed(0), np.random.seed(0), torch.manual_seed(0)
        between()
        return random.random(), np.random.rand(), torch.rand(1)

    task = Retrieval(encoder=Own)
    assert draws(lambda: estimate(task, SHAPES, 8)) == draws(lambda: None)
    assert not hasattr(task, "shapes")
    assert not list(task.parameters())


@pytest.fixture
def fitting(plain):
    trainer = Trainer(accelerator="cpu", logger=False, enable_checkpointing=False)
    return BrainDataModule(plain, backbone="pixels", grid=1), trainer


def test_an_encoder_that_needs_values_is_let_through(fitting):
    building, stepping = (
        Retrieval(encoder=partial(Own, reads=reads)) for reads in ("building", "stepping")
    )
    assert estimate(building, SHAPES, 8) is None
    found = estimate(stepping, SHAPES, 8)
    assert found.weights > found.activations == 0
    for task in (building, stepping):
        check_fits(task, *fitting)


def test_an_absurd_width_is_refused_with_the_estimate(fitting):
    task = Retrieval(encoder=partial(Own, width=10**12))
    with pytest.raises(InputError, match=r"about [\d,.]+ GB.*parameters.*Lower"):
        check_fits(task, *fitting)


def test_fit_refuses_before_it_makes_the_runs_folder(
    fit, refusal, plain, tmp_path, monkeypatch
):
    monkeypatch.setattr(sizing, "host_memory", lambda: 1000)
    assert "Training needs about" in refusal(fit, plain, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_the_host_and_the_gpu_each_have_their_own_part_to_hold(fitting, monkeypatch):
    data, trainer = fitting
    task = Retrieval(**NARROW, compiled=False)
    found = estimate(task, data.shapes, data.batch_size)
    strategy = SimpleNamespace(root_device=torch.device("cuda"))
    on_gpu = SimpleNamespace(
        strategy=strategy, world_size=1, num_devices=1, precision="32-true"
    )

    def check(trainer, host, gpu=0):
        card = SimpleNamespace(total_memory=gpu)
        monkeypatch.setattr(sizing, "host_memory", lambda: host)
        monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: card)
        check_fits(task, data, trainer)

    check(trainer, found.total)
    check(on_gpu, found.best, found.step)
    with pytest.raises(InputError, match="this machine or job has"):
        check(trainer, found.total - 1)
    with pytest.raises(InputError, match="the GPU has"):
        check(on_gpu, found.best, found.step - 1)


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/job/step", {"job/memory.max": 1000, "job/step/memory.max": "max"}),
        ("0::/elsewhere", {"memory.max": 1000}),
        ("4:memory:/job\n3:cpu:/", {"memory/job/memory.limit_in_bytes": 1000}),
    ],
)
def test_a_control_group_limits_the_memory(tmp_path, groups, files):
    assert host_memory(tmp_path) > 10**8
    files = {f"sys/fs/cgroup/{name}": limit for name, limit in files.items()}
    for name, content in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert host_memory(tmp_path) == 1000
