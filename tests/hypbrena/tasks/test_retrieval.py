from dataclasses import replace

import pytest
import torch
from lightning import Trainer

from data_modules import BrainDataModule, InputError
from hypbrena.geometry import Flat
from hypbrena.tasks import Retrieval
from hypbrena.tasks.ledger import Ledger
from tests.helpers import BRENA, SHAPES, assert_identical, tiny_task


def trainer(**options):
    return Trainer(
        accelerator="cpu",
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        **options,
    )


@pytest.fixture
def data(nsd):
    return BrainDataModule(nsd, backbone="pixels", grid=2)


def test_both_optimizers_rates_decay_together_when_validation_stalls(data):
    task = tiny_task(shapes=data.shapes, lr=1e-3, plateau_patience=1)
    task.scores = lambda pairs: (torch.zeros(len(pairs.ids), len(pairs.ids)), None)
    trainer(max_epochs=6, limit_train_batches=1).fit(task, data)
    assert task.choices["learning_rates"] == pytest.approx(
        [1e-3] * 3 + [5e-4] * 2 + [2.5e-4]
    )
    rates = [float(group["lr"]) for group in task.optimizer.param_groups]
    assert rates == pytest.approx([2.5e-4] * 3)


def test_a_task_follows_the_rates_that_it_is_given(data):
    task = tiny_task(shapes=data.shapes, lr=0.1)
    before = {name: value.clone() for name, value in task.state_dict().items()}
    task.choices = {"learning_rates": [0.0]}
    trainer(max_epochs=1, limit_val_batches=0).fit(task, data)
    torch.testing.assert_close(task.state_dict(), before)


def test_a_collapsed_model_scores_below_chance(data):
    task = tiny_task(shapes=data.shapes)
    for parameter in task.encoder.parameters():
        parameter.data.zero_()
    trainer().test(task, data, verbose=False)
    assert task.evaluation.mean["two_way"] <= 0.5 + 1e-9
    assert (
        task.evaluation.mean["brain_to_image_top1"]
        <= 1 / task.evaluation.details["n_way"] + 1e-9
    )
    assert task.evaluation.mean["image_to_brain_top1"] == 0


def test_where_compiling_fails_the_step_runs_eagerly_and_says_so_once(
    data, messages, monkeypatch
):
    def no_compiler(*_):
        raise OSError("no compiler")

    compile_with = torch.compile
    monkeypatch.setattr(
        torch, "compile", lambda f, **_: compile_with(f, backend=no_compiler)
    )
    torch.compiler.reset()
    tasks = [tiny_task(shapes=data.shapes, compiled=compiled) for compiled in (True, False)]
    for task in tasks:
        trainer(max_epochs=2, limit_train_batches=3).fit(task, data)
    assert_identical(*(task.state_dict() for task in tasks))
    assert sum("cannot be compiled" in text for text in messages) == 1


def test_the_trial_of_a_compiled_step_leaves_no_trace(data, monkeypatch):
    monkeypatch.setattr(torch, "compile", lambda step, **_: step)
    states = []
    for compiled in (True, False):
        task = tiny_task(shapes=data.shapes, compiled=compiled)
        norm = torch.nn.BatchNorm1d(data.shapes.features)

        def note_noise(*_, norm=norm):
            norm(torch.randn(4, norm.num_features))

        task.encoder.register_forward_hook(note_noise)
        task.norm = norm.requires_grad_(False)
        trainer(max_epochs=1, limit_train_batches=2, limit_val_batches=0).fit(task, data)
        states.append(task.state_dict())
    assert states[0]["norm.num_batches_tracked"] == 2
    assert_identical(*states)


@pytest.mark.parametrize(
    "parts", [{}, {"space": Flat}, BRENA], ids=["hypbrain", "flat", "brena"]
)
def test_the_compiled_step_gives_the_eager_losses(data, messages, parts):
    torch.compiler.reset()
    trainers = [trainer(max_epochs=2, limit_train_batches=5) for _ in range(2)]
    for each, compiled in zip(trainers, (True, False), strict=True):
        each.fit(tiny_task(shapes=data.shapes, compiled=compiled, lr=1e-3, **parts), data)
    if any("InvalidCxxCompiler" in text for text in messages):
        pytest.skip("needs a C++ compiler")
    assert messages == ["Compiling the step."]
    for name in ("loss/contrastive", "temperature", "brain/radius"):
        torch.testing.assert_close(
            *(t.callback_metrics[name] for t in trainers), rtol=1e-4, atol=0
        )


def test_the_ledger_gives_means_and_names_the_first_term_and_step_that_are_not_finite():
    ledger = Ledger()

    def add(*rows):
        return [ledger.add(dict(zip("ab", torch.tensor(row), strict=True))) for row in rows]

    assert add([1.0, 2], [3.0, 6]) == [3, 9]
    assert ledger.close(epoch=0) == {"a": 2, "b": 4}
    add([1.0, 1], [1.0, 1], [1, torch.inf], [torch.nan, 1], [1.0, 1])
    with pytest.raises(InputError, match="The b loss is not finite at step 3 of epoch 1"):
        ledger.check(epoch=1)


def test_weights_for_other_tokens_are_refused_with_both_counts():
    tiny_task(shapes=replace(SHAPES, tokens=257)).on_save_checkpoint(checkpoint := {})
    with pytest.raises(InputError, match=r"tokens=257.*tokens=256"):
        tiny_task(shapes=replace(SHAPES, tokens=256)).on_load_checkpoint(checkpoint)


def test_a_loaded_task_trains_on_at_its_own_rate_and_keeps_its_alpha(plain, tmp_path):
    data = BrainDataModule(plain, backbone="pixels", grid=1)
    first = trainer(max_epochs=1)
    first.fit(task := Retrieval(**BRENA, lr=1e-3), data)
    task.choices["alpha"] = [0.3]
    first.save_checkpoint(path := tmp_path / "first.ckpt")
    loaded = Retrieval.load_from_checkpoint(path, **BRENA, lr=1e-5)
    assert loaded.alpha == 0.3
    trainer(max_epochs=2).fit(loaded, data)
    assert loaded.choices["learning_rates"] == [1e-5, 1e-5]
