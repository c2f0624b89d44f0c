"""A user's own checkpoints, beside the run's."""

import pytest
import torch

from tests.helpers import read_results


@pytest.mark.usefixtures("unsized")
@pytest.mark.parametrize("named", [False, True], ids=["by default", "named"])
def test_a_users_checkpoints_leave_the_runs_own_alone(fit, plain, tmp_path, named):
    folder = tmp_path / "run/checkpoints"
    own = ["save_last=true", "save_top_k=-1", "filename=at-{epoch}"]
    if named:
        own[1:] = [f"dirpath={folder}", "filename=best", "enable_version_counter=false"]
    options = ["--trainer.callbacks+=ModelCheckpoint", "--save_every=0"]
    options += [f"--trainer.callbacks.{option}" for option in own]
    run = fit(plain, tmp_path / "run", *options)
    theirs = ["best"] if named else [f"at-epoch={i}" for i in range(3)]
    assert sorted(x.stem for x in folder.glob("callbacks/*")) == [*theirs, "last"]
    assert sorted(x.stem for x in folder.iterdir()) == ["best", "callbacks", "last"]
    best = torch.load(folder / "best.ckpt")
    assert best["score"] == read_results(run)["validation"]["mean"]["two_way"]
    assert torch.load(folder / "last.ckpt")["callbacks"]["Keeper"]["finished"]
