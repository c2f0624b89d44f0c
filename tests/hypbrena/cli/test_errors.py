"""Bad input ends in a message, and leaves no half-written cache or run."""

import shutil

import numpy as np
import pytest

from hypbrena.cli import main


@pytest.fixture
def stopped(fit, refusal, plain, cache, tmp_path):
    def run(*options, root=plain):
        message = refusal(fit, root, tmp_path / "run", *options)
        assert not (tmp_path / "run").exists()
        assert not list(cache.rglob("*partial*"))
        return message

    return run


@pytest.mark.parametrize(
    "name", ["sub-01/responses.npy", "sub-01/trials.csv", "images/07.png"]
)
def test_a_missing_file(stopped, plain, name):
    (plain / name).unlink()
    assert name.split("/")[1] in stopped()


def test_missing_folders(stopped, plain):
    assert "is not a folder" in stopped(root=plain / "typo")
    shutil.rmtree(plain / "images")
    assert "--data.images" in stopped()


def test_a_broken_image(stopped, plain):
    (plain / "images/38.png").write_text("")
    assert "38.png cannot be read" in stopped()


def test_row_counts_that_differ(stopped, plain):
    np.save(plain / "sub-01/responses.npy", np.ones((79, 6)))
    message = stopped()
    assert "responses.npy has 79 rows" in message
    assert "trials.csv has 80" in message


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_response_that_is_not_finite(stopped, plain, cache, value):
    responses = np.load(plain / "sub-01/responses.npy")
    responses[77, 4] = value
    np.save(plain / "sub-01/responses.npy", responses)
    assert f"{value} in row 77, column 4" in stopped()
    assert not list(cache.rglob("*.npy"))


def test_an_image_on_both_sides(stopped, plain):
    table = plain / "sub-01/trials.csv"
    table.write_text(table.read_text().replace("05.png,train", "05.png,test", 1))
    assert "05.png" in stopped()


def test_a_loss_that_turns_non_finite(stopped):
    assert "contrastive loss is not finite at step 2 of epoch 0" in stopped(
        "--model.lr=1e30"
    )


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ("--data.subjects=1,3", "Unknown subject '3': the data has sub-01"),
        ("--model.learning_rate=1", "learning_rate"),
        ("--model.learning_rate=1", "accepted. `hypbrena fit --model.help Retrieval`"),
        ("--model.encoder.depth=1", "error: --model.encoder: Option 'depth' is not"),
        ("--model.encoder.depth=1", "accepted. `hypbrena fit --model.encoder.help HypB"),
        ("--model.encoder.width=x", "error: --model.encoder.width: Expected a whole"),
        ("--model.space=flat", "no class flat. Choose from Flat, Lorentz"),
        ("--model.encoder=hypbrena.encoders.Hypbrain", "Choose from AtmS, Brena"),
        ("--model=hypbrena.tasks.Retreival", "Retrieval, Ridge"),
        ("--model.space=hypbrena.tasks.Ridge", "Choose from Flat, Lorentz"),
        ("--data.folds=run", "a whole number or one of ['runs']"),
        ("--model.encoder=absent.Class", "PYTHONPATH"),
        ("--data.bakbone=pixels", "--data.bakbone=pixels. Did you mean --data.backbone?"),
        ("--epochs=3", "Did you mean --trainer.max_epochs?"),
        ("--lr=1", "Did you mean --model.lr?"),
        ("--config=hypbrian", "The presets are atm-s,"),
        ("--data.backbone=dino", "Unknown backbone"),
        ("--model.lr=fast", "lr"),
        ("--model.lr=.nan", "--model.lr is nan"),
        ("--model.lr=-1", "--model.lr is -1"),
        ("--model.encoder.heads=5", "5 heads"),
        ("--model.space.curvature=-1", "must be positive"),
        ("--model.objective.temperature=0", "from 0.01 to 100"),
        ("--data.batch_size=1", "--data.batch_size is 1"),
        ("--data.n_way=1", "--data.n_way is 1"),
        ("--trainer.precision=bf16-true", "would round the geometry"),
        ("--trainer.accelerator=mps", "needs float64"),
        ("--trainer.devices=0", "devices"),
        ("--trainer.max_epochs=0", "max_epochs"),
        ("--trainer.max_steps=0", "max_steps"),
        ("--trainer.accumulate_grad_batches=-1", "accumulate_grad_batches is -1"),
        ("--trainer.check_val_every_n_epoch=0", "check_val_every_n_epoch is 0"),
        ("--trainer.val_check_interval=0", "val_check_interval is 0"),
        ("--trainer.gradient_clip_val=.nan", "gradient_clip_val is nan"),
        ("--trainer.fast_dev_run=true", "lower --trainer.max_epochs"),
        ("--trainer.overfit_batches=1", "first subject's first images"),
        ("--model.objective=Hyperplanes", "Hyperplanes tells labels"),
        ("--model=Labels", "Centroids ranks images"),
        ("--trainer.limit_train_batches=0", "nothing would be trained"),
        ("--trainer.limit_val_batches=1", "val_fraction"),
        ("--trainer.accumulate_grad_batches=0", "accumulate_grad_batches"),
        ("--trainer.devices=0,1", "devices"),
        ("--trainer.val_check_interval=1000", "val_check_interval"),
        ("--trainer.callbacks=LearningRateMonitor", "no logger"),
        ("--trainer.strategy=ddp_spawn", "use ddp"),
        ("--format=2", "upgrade"),
    ],
)
def test_a_bad_option(stopped, option, expected):
    assert expected in stopped(option)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (b"", "has no settings"),
        (b"model:\n\tlr: 1", "not valid YAML"),
        (b"model:\n  lr:\n", "line 2: model.lr has no value"),
        (b"model: {lr: 1}\nmodel: {draws: 1}", "line 2: model is set twice"),
        (b"data: {subjects: [01, 010]}", "reads 010 as octal, 8"),
        (b"modle: {lr: 1}", "modle"),
        (b"model: {weight_decay: null}", "weight_decay"),
        (b"model: {space: null}", "space"),
        (b"extends: nothing", "nothing is not a preset"),
        (b"data: {layer: null}", "layer"),
        ("# é\nmodel: {lr: 1}".encode("latin-1"), "UTF-8"),
    ],
)
def test_a_bad_configuration_file(stopped, tmp_path, text, expected):
    (tmp_path / "mine.yaml").write_bytes(text)
    assert expected in stopped(f"--config={tmp_path / 'mine.yaml'}")


def test_no_data(refusal):
    assert "--data.root" in refusal(main, ["fit", "--config", "ridge"])


def test_betas_that_are_ignored_are_pointed_out(fit, plain, tmp_path, capsys):
    fit(plain, tmp_path / "run", "--model=LowMomentum", "--model.betas=[0.9,0.9]")
    assert "fixes them" in capsys.readouterr().out
