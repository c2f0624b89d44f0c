"""Each preset through `fit`, tiny and on simulated data."""

import inspect
import os
import subprocess
import sys
from pkgutil import resolve_name

import pytest
import torch
from lightning import Callback, Trainer

from data_modules import BrainDataModule, InputError
from data_modules.datasets import datamodule_for
from hypbrena.baselines import BlurPrior
from hypbrena.cli import main
from hypbrena.fitting.configs import arrange
from hypbrena.fitting.experiment import Experiment
from hypbrena.runs.checkpoints import read_checkpoint
from tests.helpers import assert_identical, read_results, read_weights
from tests.hypbrena.cli.test_eeg import simulate
from tests.hypbrena.fitting.test_ranks import ROOT

EEG = ["nice", "nice-sa", "nice-ga", "atm-s", "ubp"]


def tiny(preset, *options):
    eeg = ["--data.channels=visual", "--data.window=[0,0.4]", "--data.average=true"]
    own = {"mindeye": ["--model.encoder.hidden=32"], "ubp": eeg}
    return [
        f"--config={preset}",
        "--data.backbone=pixels",
        "--data.grid=0",
        "--data.batch_size=32",
        "--data.subjects=1",
        "--model.encoder.width=64",
        *own.get(preset, [*eeg, "--model.encoder.maps=8", "--model.encoder.dropout=0.1"]),
        "--model.lr=3e-3",
        "--trainer.max_epochs=8",
        "--trainer.accelerator=cpu",
        *options,
    ]


@pytest.fixture(scope="module")
def roots(tmp_path_factory, nsd):
    eeg = simulate(tmp_path_factory.mktemp("eeg"), "--subjects=1,2", "--signal=6")
    return dict.fromkeys(EEG, eeg) | {"mindeye": nsd}


@pytest.mark.parametrize("preset", [*EEG, "mindeye"])
def test_a_preset_builds_the_published_encoder(roots, preset):
    argv = arrange([f"--config={preset}", f"--data.root={roots[preset]}"]).argv
    encoder = Experiment(argv, datamodule_for(roots[preset])).config.model.init_args.encoder
    published = inspect.signature(resolve_name(encoder.class_path)).parameters
    assert encoder.class_path.lower().endswith(preset.replace("-", ""))
    for name, value in encoder.init_args.items():
        assert value == published[name].default, name


class Crash(Callback):
    epoch = None

    def on_train_epoch_start(self, trainer, task):
        if trainer.current_epoch == Crash.epoch:
            Crash.epoch = None
            raise MemoryError


@pytest.mark.parametrize("preset", [*EEG, "mindeye"])
def test_every_baseline_learns_and_resumes(fit, roots, tmp_path, preset):
    base = tiny(preset, f"--trainer.callbacks={__name__}.Crash")
    whole = fit(roots[preset], tmp_path / "whole", base=base)
    assert read_results(whole)["mean"]["two_way"] > 0.7
    assert ("blur" in read_results(whole)["data"]["backbone"]) == (preset == "ubp")
    if preset.startswith("nice"):  # ATM-S has all their kinds of state.
        (optimizer,) = read_checkpoint(whole / "checkpoints/last.ckpt")["optimizer_states"]
        assert optimizer["param_groups"][0]["betas"] == (0.5, 0.999)
        return
    Crash.epoch = 3
    with pytest.raises(MemoryError):
        fit(roots[preset], tmp_path / "broken", "--save_every=0", base=base)
    broken = fit(roots[preset], tmp_path / "broken", base=base)
    assert_identical(read_weights(broken, "last"), read_weights(whole, "last"))
    assert read_results(broken)["subjects"] == read_results(whole)["subjects"]
    main(["test", str(broken)])


def test_atm_decodes_a_subject_who_was_left_out(fit, roots, tmp_path):
    run = fit(roots["atm-s"], tmp_path / "run", base=tiny("atm-s", "--data.held_out=auto"))
    results = read_results(run)
    assert list(results["subjects"]) == results["data"]["held_out"] == ["sub-01"]
    assert results["mean"]["two_way"] > 0.7


def test_two_ranks_choose_the_blurs_and_reach_the_weights_of_one(fit, roots, tmp_path):
    options = ["--trainer.precision=64-true", "--trainer.max_epochs=3"]
    base = tiny("ubp", *options, "--model.encoder.dropout=0", "--data.subjects=1,2")
    one, two = fit(roots["ubp"], tmp_path / "one", base=base), tmp_path / "two"
    command = [sys.executable, "-m", "hypbrena", "fit", *base, "--trainer.devices=2"]
    command += [f"--data.root={roots['ubp']}", f"--out={two}"]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run(command, env=environment, timeout=180, check=True)
    ours, theirs = (read_checkpoint(run / "checkpoints/last.ckpt") for run in (one, two))
    assert len(ours["blur_prior"]["views"].unique()) > 1
    for part in ("state_dict", "blur_prior"):
        torch.testing.assert_close(ours[part], theirs[part])


def test_the_blur_prior_refuses_a_backbone_with_one_view(plain):
    trainer = Trainer(accelerator="cpu", logger=False, enable_checkpointing=False)
    with pytest.raises(InputError, match="Set it to blur:pixels"):
        trainer.fit(BlurPrior(), BrainDataModule(plain, backbone="pixels"))
