import threading

import numpy as np
import pytest
import torch

from data_modules import BrainDataModule, streaming, threads
from tests.helpers import (
    TINY_BRENA,
    TINY_LABELS,
    assert_identical,
    read_results,
    read_weights,
)

CPU = torch.device("cpu")
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.fixture
def stream_everything(monkeypatch):
    return lambda: monkeypatch.setattr("data_modules.brain.must_stream", lambda *_: True)


@pytest.mark.parametrize("loader", ["train_dataloader", "test_dataloader"])
def test_streamed_batches_are_the_gathered_ones(nsd, stream_everything, loader):
    def batches():
        return getattr(BrainDataModule(nsd, backbone="pixels", batch_size=4), loader)()

    gathered = batches()
    stream_everything()
    assert (gathered.stream_to, batches().stream_to) == (None, CPU)
    assert len(gathered) > threads.AHEAD
    assert_identical(list(batches()), list(gathered))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("base", [TINY_BRENA, TINY_LABELS], ids=["brena", "labels"])
def test_a_streamed_run_ends_the_same(fit, nsd, tmp_path, stream_everything, base, device):
    options = [f"--trainer.accelerator={device}", "--trainer.precision=64-true"]
    options += ["--trainer.max_epochs=2", "--trainer.limit_train_batches=12"]
    held = fit(nsd, tmp_path / "held", *options, base=base)
    stream_everything()
    streamed = fit(nsd, tmp_path / "streamed", *options, base=base)
    torch.testing.assert_close(read_weights(streamed), read_weights(held))
    assert read_results(streamed)["mean"] == pytest.approx(read_results(held)["mean"])


def test_it_reads_a_few_batches_ahead_and_no_more():
    asked, ahead = [], threading.Event()

    def fill(job, tensors):
        tensors[0].fill_(job)
        if job == threads.AHEAD:
            ahead.set()

    def buffers(job):
        asked.append(job)
        return [torch.empty(1)]

    batches = streaming.prefetched(range(100), buffers, fill, CPU)
    assert next(batches) == [0]
    assert ahead.wait(60)
    assert asked == list(range(threads.AHEAD + 1))
    assert [int(x) for (x,) in batches] == list(range(1, 100))


def test_a_file_larger_than_any_memory_can_be_mapped(tmp_path):
    shape = (2**20, 2**19)  # A terabyte, of which only one row is on the disk.
    np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float16, shape)[-1] = 2
    assert streaming.mapped(tmp_path / "x.npy")[-2:].mean(1).tolist() == [0, 2]
    (tmp_path / "x.npy").unlink()


@pytest.mark.parametrize(
    ("free", "size", "streams"),
    [(24, 50, True), (24, 16, True), (24, 12, False), (80, 50, False), (4, 0.5, False)],
)
def test_data_stays_off_a_gpu_that_it_would_crowd(monkeypatch, free, size, streams):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free * 1e9, 0))
    assert streaming.must_stream(size * 1e9, torch.device("cuda")) == streams
