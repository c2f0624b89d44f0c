"""Two CPU processes, started as a user starts them."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from lightning import Callback

from tests.helpers import (
    TINY,
    TINY_BRENA,
    TINY_LABELS,
    read_results,
    read_weights,
    write_plain,
)

ROOT = Path(__file__).parents[3]
OPTIONS = [
    "--trainer.precision=64-true",
    "--trainer.max_epochs=2",
    "--data.batch_size=20",
    "--data.test_fraction=0.25",
]


class EqualRanks(Callback):
    def on_train_end(self, trainer, task):
        for parameter in task.parameters():
            first, second = trainer.strategy.all_gather(parameter.detach())
            assert torch.equal(first, second)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def devices():
    return [([], ["--trainer.devices=2"], {})]


def batch_script():
    """A Slurm job of one task, in which Lightning starts the other rank."""
    return [([], ["--trainer.devices=2"], {"SLURM_NTASKS": "1", "SLURM_PROCID": "0"})]


def torchrun():
    start = ["-m", "torch.distributed.run", "--nnodes=2", "--master-addr=127.0.0.1"]
    start += [f"--master-port={free_port()}"]
    return [([*start, f"--node-rank={i}"], ["--trainer.num_nodes=2"], {}) for i in (0, 1)]


def srun():
    job = {"SLURM_NTASKS": "2", "SLURM_NTASKS_PER_NODE": "1", "SLURM_LOCALID": "0"}
    job |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    return [
        ([], ["--trainer.num_nodes=2"], job | {"SLURM_PROCID": i, "SLURM_NODEID": i})
        for i in "01"
    ]


def launch(launcher, folder, *commands):
    """Each process's status and output. One command serves all, or each has its own."""
    shared = os.environ | {"PYTHONPATH": str(ROOT), "GLOO_SOCKET_IFNAME": "lo"}
    processes = [
        subprocess.Popen(
            [sys.executable, *start, "-m", "hypbrena", "fit", *command, *options],
            cwd=folder,
            env=shared | own,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for (start, options, own), command in zip(launcher(), 2 * commands, strict=False)
    ]
    try:
        outputs = [process.communicate(timeout=300)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    return [process.returncode for process in processes], outputs


@pytest.fixture
def root(tmp_path):
    subjects = (("sub-01", 6), ("sub-02", 5))
    return write_plain(tmp_path / "data", subjects, images=44, split=False)


@pytest.mark.parametrize(
    ("base", "launcher"),
    [
        pytest.param([*TINY, "--refit=true"], devices, id="hypbrain"),
        pytest.param(TINY_BRENA, batch_script, id="brena"),
        pytest.param(TINY_LABELS, srun, id="labels"),
        pytest.param(TINY, torchrun, id="nodes"),
    ],
)
def test_two_ranks_stay_equal_and_give_the_weights_and_scores_of_one(
    fit, root, tmp_path, cache, base, launcher
):
    check = f"--trainer.callbacks={__name__}.EqualRanks"
    # Another job's file, which Lightning would load under Slurm.
    (tmp_path / "hpc_ckpt_1.ckpt").write_text("not this run's")
    command = [*base, f"--data.root={root}", *OPTIONS, check]
    statuses, outputs = launch(launcher, tmp_path, command)
    said = "".join(outputs)
    assert not any(statuses), said
    assert (said.count("\nTest "), said.count("on 2 × cpu")) == (
        1,
        1 + ("--refit=true" in base),
    )
    (two,) = (tmp_path / "runs").iterdir()
    one = fit(root, tmp_path / "one", *OPTIONS, base=base)
    assert torch.load(two / "checkpoints/last.ckpt")["global_step"] == 10
    assert read_results(two)["data"]["subjects"]["sub-01"]["test_images"] == 11
    torch.testing.assert_close(read_weights(two, "last"), read_weights(one, "last"))
    assert read_results(two)["subjects"] == read_results(one)["subjects"]


class Terminate(Callback):
    def on_train_batch_end(self, trainer, task, *_):
        if trainer.global_step == 7 and trainer.world_size > 1:
            signal.raise_signal(signal.SIGTERM)


def test_sigterm_stops_all_ranks_and_fewer_devices_can_go_on(fit, root, tmp_path, refusal):
    options = [*OPTIONS, "--save_every=0", f"--trainer.callbacks={__name__}.Terminate"]
    command = [*TINY, f"--data.root={root}", f"--out={tmp_path / 'run'}", *options]
    statuses, outputs = launch(srun, tmp_path, command)
    assert statuses == [143, 143], outputs
    assert "Stopped." in outputs[0]
    other = shutil.copytree(tmp_path / "run", tmp_path / "other")
    resumed, whole = (fit(root, tmp_path / name, *options) for name in ("run", "whole"))
    torch.testing.assert_close(read_weights(resumed, "last"), read_weights(whole, "last"))

    checkpoint = torch.load(other / "checkpoints/last.ckpt")
    checkpoint["callbacks"]["Agreement"]["batch_size"] = 18
    torch.save(checkpoint, other / "checkpoints/last.ckpt")
    assert "has batches of 18" in refusal(fit, root, other, *options)


def test_one_process_may_run_in_a_job_of_several_tasks(fit, plain, tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "4")
    monkeypatch.setenv("SLURM_PROCID", "0")
    assert read_results(fit(plain, tmp_path / "run"))["n_way"] == 10


def test_nodes_with_different_options_are_refused(root, tmp_path):
    command = [*TINY, f"--data.root={root}"]
    statuses, outputs = launch(srun, tmp_path, command, [*command, "--seed_everything=1"])
    assert statuses == [2, 2], outputs
    assert all("ranks differ" in said and "Traceback" not in said for said in outputs), (
        outputs
    )


def test_ridge_is_left_to_the_first_rank(fit, plain, tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_PROCID", "1")
    ridge = ["--config=ridge", "--data.backbone=pixels"]
    assert not fit(plain, tmp_path / "run", base=ridge).exists()
