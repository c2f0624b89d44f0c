"""Two CPU processes, started as a user starts them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from lightning import Callback

from tests.helpers import TINY, TINY_BRENA, TINY_LABELS, read_results, read_weights

ROOT = Path(__file__).parents[3]
MODELS = {
    "hypbrain": [*TINY, "--refit=true"],
    "flat": [*TINY, "--model.space=Flat"],
    "brena": TINY_BRENA,
    "labels": TINY_LABELS,
}


class EqualRanks(Callback):
    def on_train_end(self, trainer, task):
        for parameter in task.parameters():
            first, second = trainer.strategy.all_gather(parameter.detach())
            assert torch.equal(first, second)


@pytest.mark.parametrize("base", MODELS.values(), ids=MODELS)
def test_two_ranks_stay_equal_and_give_the_weights_and_scores_of_one(
    fit, nsd, tmp_path, base
):
    options = ["--trainer.precision=64-true", "--trainer.max_epochs=2"]
    one = fit(nsd, tmp_path / "one", *options, base=base)
    command = [
        sys.executable,
        "-m",
        "hypbrena",
        "fit",
        *base,
        f"--data.root={nsd}",
        *options,
    ]
    command += ["--trainer.devices=2", f"--trainer.callbacks={__name__}.EqualRanks"]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "GLOO_SOCKET_IFNAME": "lo"}
    if base is TINY_BRENA:  # as in a batch script with one task
        environment |= {"SLURM_NTASKS": "1", "SLURM_NTASKS_PER_NODE": "1"}
    done = subprocess.run(
        command,
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("\nTest ") == 1
    assert "on 2 × cpu" in done.stdout
    (two,) = (tmp_path / "runs").iterdir()
    torch.testing.assert_close(read_weights(two, "last"), read_weights(one, "last"))
    assert read_results(two)["subjects"] == read_results(one)["subjects"]
