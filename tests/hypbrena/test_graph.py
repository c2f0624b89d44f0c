"""Graph replay must end with the weights of Lightning's own loop.

On a GPU the recording is a real CUDA graph. On the CPU, `Tape` imitates what matters
about one: Python is not run again, and the same operations act on the same memory.
"""

import copy
import weakref
from functools import partial

import pytest
import torch
from lightning import Callback, Trainer
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.data import DataLoader

from data_modules import Batch
from data_modules.simulators.nsd import SimulatedNSD
from hypbrena.encoders import HypBrain
from hypbrena.graph import WARM_UP_STEPS, GraphStrategy
from hypbrena.runs.history import History
from tests.helpers import BRENA, HEADS, random_batch, read_results, tiny_task

DEVICES = ["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)]


class Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.overwritten = [], []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if operation is torch.ops.aten._local_scalar_dense.default:
            raise RuntimeError("operation not permitted when stream is capturing")
        for argument, value in zip(operation._schema.arguments, args, strict=False):
            if argument.alias_info and argument.alias_info.is_write:
                self.overwritten += [(x.data, x.clone()) for x in tree_leaves(value)]
        result = operation(*args, **kwargs)
        if not operation.is_view and operation.namespace == "aten":
            self.calls.append((operation, args, kwargs, result))
        return result


class TapeRecorder:
    def rehearse(self, function):
        return function(), False

    def record(self, function):
        self.tape = Tape()
        try:
            with self.tape:
                return function()
        finally:
            # A capture runs nothing.
            for tensor, before in reversed(self.tape.overwritten):
                tensor.copy_(before)

    @torch.no_grad()
    def replay(self):
        for operation, args, kwargs, result in self.tape.calls:
            fresh = tree_leaves(operation(*args, **kwargs))
            for old, new in zip(tree_leaves(result), fresh, strict=True):
                if isinstance(old, torch.Tensor):
                    old.data.copy_(new)


class HalveRate(Callback):
    def on_train_epoch_end(self, trainer, task):
        task.optimizer.rate /= 2


def train(task, device, graph, batches, **options):
    strategy = GraphStrategy(torch.device(device)) if graph else "auto"
    if graph and device == "cpu":
        strategy.recorder_class = TapeRecorder
    trainer = Trainer(
        accelerator=torch.device(device).type,
        devices=1,
        strategy=strategy,
        max_epochs=3,
        limit_val_batches=0,
        callbacks=[HalveRate()],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        **options,
    )
    trainer.fit(task, _Loader(batches))
    assert trainer.global_step == 3 * len(batches)
    return trainer


class _Loader:
    """Lightning would take a list for several loaders."""

    def __init__(self, batches):
        self.batches = batches

    def __len__(self):
        return len(self.batches)

    def __iter__(self):
        return iter(self.batches)


def compare(task, device, batches, **options):
    """Train with and without replay, and count the steps for which Python ran."""
    twin, calls = copy.deepcopy(task), []
    start = [p.detach().clone() for p in task.parameters()]
    task.encoder.register_forward_hook(lambda *_: calls.append(None))
    replayed = train(task, device, True, batches, **options)
    stock = train(twin, device, False, batches, **options)
    # A GPU sums in no fixed order, and Adam magnifies that where a gradient is near 0.
    tolerance = {"rtol": 0, "atol": 0 if device == "cpu" else 2e-3}
    torch.testing.assert_close(task.state_dict(), twin.state_dict(), **tolerance)
    torch.testing.assert_close(
        replayed.callback_metrics,
        stock.callback_metrics,
        rtol=10 * tolerance["atol"],
        atol=0,
    )
    assert all(
        not torch.equal(p.cpu(), q) for p, q in zip(task.parameters(), start, strict=True)
    )
    return len(calls)


BATCHES = [random_batch(seed=seed) for seed in range(6)]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "options", [{}, {"precision": "bf16-mixed"}, {"gradient_clip_val": 0.1}], ids=str
)
@pytest.mark.parametrize("parts", [{}, BRENA], ids=["hypbrain", "brena"])
def test_replay_equals_the_stock_loop(device, options, parts):
    assert (
        compare(tiny_task(lr=2e-3, **parts), device, BATCHES, **options)
        == WARM_UP_STEPS + 1
    )


@pytest.mark.parametrize("device", DEVICES)
def test_so_it_does_with_attention_on_the_span(device, monkeypatch):
    monkeypatch.setattr("hypbrena.encoders.hypbrain.SPAN_FROM_TOKENS", 1)
    python_steps = compare(tiny_task(lr=2e-3), device, BATCHES, precision="bf16-mixed")
    assert python_steps == WARM_UP_STEPS + 1


@pytest.mark.parametrize("device", DEVICES)
def test_a_short_batch_runs_eagerly_between_replays(device):
    batches = [*BATCHES, Batch(*(part[:5] for part in BATCHES[0]))]
    assert compare(tiny_task(lr=2e-3), device, batches) == WARM_UP_STEPS + 1 + 3


class Peeking(HypBrain):
    def forward(self, responses, subject):
        return super().forward(responses / responses.abs().max().item(), subject)


@pytest.mark.parametrize("device", DEVICES)
def test_a_step_that_cannot_be_recorded_runs_eagerly_and_says_so_once(device, messages):
    task = tiny_task(encoder=partial(Peeking, width=12, heads=HEADS, hidden=16), lr=2e-3)
    assert compare(task, device, BATCHES) == 3 * len(BATCHES)
    assert sum("cannot be replayed" in text for text in messages) == 1


@pytest.mark.gpu
def test_the_fast_path_scores_within_a_point_of_eager_float32(fit, tmp_path, capsys):
    SimulatedNSD(sessions=8).write(tmp_path / "nsd")
    base = ["--config=hypbrain-small", "--data.backbone=pixels", "--trainer.max_epochs=6"]
    fast = fit(tmp_path / "nsd", tmp_path / "fast", "--model.compiled=true", base=base)
    said = capsys.readouterr().out
    assert "bf16-mixed, with the step replayed" in said
    assert "cannot be" not in said
    slow = ["--graph=false", "--model.compiled=false", "--trainer.precision=32-true"]
    eager = fit(tmp_path / "nsd", tmp_path / "eager", *slow, base=base)
    assert read_results(fast)["mean"] == pytest.approx(
        read_results(eager)["mean"], abs=0.01
    )


def test_a_trainer_that_lives_on_keeps_no_graph(monkeypatch):
    alive = weakref.WeakSet()
    monkeypatch.setattr(TapeRecorder, "__init__", lambda self: alive.add(self))
    counts, task = [], tiny_task()
    task.encoder.register_forward_hook(lambda *_: counts.append(len(alive)))
    trainer = train(task, "cpu", True, BATCHES)
    assert (set(counts), len(alive), trainer.state.finished) == ({1}, 0, True)


def test_what_a_replayed_step_logs_reaches_each_row_of_the_history(tmp_path):
    task, history = tiny_task(), History(tmp_path / "metrics.csv", False, False)
    step, strategy = task.training_step, GraphStrategy(torch.device("cpu"))
    strategy.recorder_class = TapeRecorder

    def training_step(batch):
        task.log("mine", (loss := step(batch)).detach())
        return loss

    task.training_step = training_step
    quiet = {"logger": False, "enable_progress_bar": False, "limit_val_batches": 0}
    trainer = Trainer(
        accelerator="cpu", strategy=strategy, max_epochs=3, callbacks=[history], **quiet
    )
    trainer.fit(task, DataLoader([random_batch(seed=i) for i in range(5)], None))
    assert len({row["mine"] for row in history.rows}) == 3
