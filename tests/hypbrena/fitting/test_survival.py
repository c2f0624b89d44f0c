"""Runs that are killed, run out of disk, or find their checkpoint damaged."""

import multiprocessing
import os
import random
import resource
import signal
import sys
from collections import Counter
from types import SimpleNamespace

import pytest
import torch
from lightning import Callback

from hypbrena.cli import main
from hypbrena.tasks.network import Network
from tests.helpers import TINY, assert_identical, read_results, read_weights

OPTIONS = [
    "--trainer.max_epochs=5",
    "--model.plateau_patience=0",
    "--model.stop_patience=3",
    "--model.encoder.dropout=0.2",
    "--data.batch_size=16",
    "--save_every=0",
]


def assert_same_run(first, second):
    assert read_results(first) == read_results(second)
    assert (first / "metrics.csv").read_text() == (second / "metrics.csv").read_text()
    for name in ("best", "last"):
        assert_identical(read_weights(first, name), read_weights(second, name))
    assert sorted(os.listdir(first / "checkpoints")) == ["best.ckpt", "last.ckpt"]  # noqa: PTH208


def fit_until(root, folder, fatal, counts):
    """Fit, with SIGKILL at the moment `fatal`: a kind, and a number within that kind."""
    os.environ["HYPBRENA_CACHE"] = str(folder / "cache")
    passed, save, step = Counter(), torch.save, Network.training_step

    def moment(kind):
        if (kind, passed[kind]) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        passed[kind] += 1

    def on_file(event, arguments):
        if event in ("open", "os.rename") and ".partial." in str(arguments[0]):
            moment("cache" if str(folder / "cache") in str(arguments[0]) else "run")

    def save_in_pieces(content, file):
        def write(piece):
            file.flush()
            moment("checkpoint")
            return file.write(piece)

        save(content, SimpleNamespace(write=write, flush=file.flush))

    sys.addaudithook(on_file)
    torch.save = save_in_pieces
    Network.training_step = lambda task, batch: moment("step") or step(task, batch)
    main(["fit", *TINY, *OPTIONS, f"--data.root={root}", f"--out={folder / 'run'}"])
    counts.put(passed)


def test_a_run_killed_at_any_moment_ends_like_an_unbroken_one(
    fit, plain, tmp_path, monkeypatch
):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["hypbrena.fitting.fit", "torch._dynamo"])
    counts = context.SimpleQueue()

    def status(folder, fatal=None):
        process = context.Process(target=fit_until, args=(plain, folder, fatal, counts))
        process.start()
        process.join()
        return process.exitcode

    assert status(tmp_path / "whole") == 0
    draw, passed = random.Random(0), counts.get()
    moments = [(kind, i) for kind, n in passed.items() for i in draw.sample(range(n), 5)]
    assert len(moments) == 20
    for kind, number in moments:
        folder = tmp_path / f"{kind}-{number}"
        assert status(folder, (kind, number)) == -signal.SIGKILL
        monkeypatch.setenv("HYPBRENA_CACHE", str(folder / "cache"))
        assert_same_run(fit(plain, folder / "run", *OPTIONS), tmp_path / "whole/run")


class Mishap(Callback):
    """Calls `action` at the start of the epoch `epoch`, once."""

    epoch = action = None

    def on_train_epoch_start(self, trainer, task):
        if trainer.current_epoch == Mishap.epoch:
            Mishap.epoch = None
            Mishap.action()


def crash():
    raise MemoryError


@pytest.fixture
def attempt(fit, plain, tmp_path):
    def run(name="run", epoch=None, action=crash):
        Mishap.epoch, Mishap.action = epoch, action
        options = [*OPTIONS, f"--trainer.callbacks={__name__}.Mishap"]
        return fit(plain, tmp_path / name, *options)

    return run


@pytest.fixture
def limit_files():
    """Make writes fail past a size, as they do when the disk fills up."""
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    yield lambda size=soft: resource.setrlimit(resource.RLIMIT_FSIZE, (size, hard))
    resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))


@pytest.mark.parametrize("size", [20_000, 100_000])
def test_a_full_disk_loses_no_checkpoint(attempt, limit_files, refusal, tmp_path, size):
    message = refusal(attempt, epoch=2, action=lambda: limit_files(size))
    limit_files()
    assert ".ckpt could not be written" in message
    assert "Free some space" in message
    folder = tmp_path / "run/checkpoints"
    epochs = {path.name: torch.load(path)["epoch"] for path in folder.iterdir()}
    assert epochs.pop("best.ckpt") <= 2
    assert epochs == {"last.ckpt": 1, "previous.ckpt": 0}
    assert_same_run(attempt(), attempt("whole"))


def test_a_full_disk_leaves_no_cache_entry(attempt, limit_files, refusal, cache):
    limit_files(2_000)
    message = refusal(attempt)
    limit_files()
    assert str(cache) in message
    assert "Free some space" in message
    assert not list(cache.rglob(".partial*"))
    assert_same_run(attempt(), attempt("whole"))


def flip_a_weight(path):
    content = bytearray(path.read_bytes())
    weights = max(torch.load(path)["state_dict"].values(), key=torch.numel)
    content[content.index(weights.numpy().tobytes())] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("damage", [flip_a_weight, lambda path: os.truncate(path, 999)])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(
    attempt, tmp_path, capsys, refusal, damage
):
    last, previous = (tmp_path / f"run/checkpoints/{n}.ckpt" for n in ("last", "previous"))
    with pytest.raises(MemoryError):
        attempt(epoch=2)
    damage(last)
    with pytest.raises(MemoryError):
        attempt(epoch=2)
    assert f"{last} is damaged. Going on from previous.ckpt" in capsys.readouterr().out
    assert [torch.load(path)["epoch"] for path in (previous, last)] == [0, 1]

    sound = previous.read_bytes()
    damage(last)
    damage(previous)
    before = {path: path.read_bytes() for path in last.parent.iterdir()}
    assert f"{last} cannot be read" in refusal(attempt)
    assert {path: path.read_bytes() for path in last.parent.iterdir()} == before
    previous.write_bytes(sound)
    assert_same_run(attempt(), attempt("whole"))


def test_a_damaged_best_checkpoint_is_written_again_before_the_test(attempt):
    run = attempt()
    (run / "results.json").unlink()
    flip_a_weight(run / "checkpoints/best.ckpt")
    assert_same_run(attempt(), attempt("whole"))


def test_the_trial_before_compiling_leaves_no_trace(fit, plain, tmp_path, monkeypatch):
    monkeypatch.setattr(torch, "compile", lambda function, dynamic: function)
    both = ("true", "false")
    runs = [fit(plain, tmp_path / x, *OPTIONS, f"--model.compiled={x}") for x in both]
    assert_same_run(*runs)
