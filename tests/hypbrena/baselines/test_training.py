"""The baselines' losses, MindEye's schedule and UBP's choice of blur."""

from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from lightning import Trainer
from lightning.pytorch.callbacks import LambdaCallback

from data_modules import InputError
from hypbrena.baselines import BlurPrior, Contrast
from hypbrena.baselines.mixing import Mix
from hypbrena.geometry import Lorentz
from hypbrena.objectives import Centroids, Pairs
from tests.helpers import assert_identical, random_batch
from tests.hypbrena import test_graph
from tests.hypbrena.baselines.parts import BASELINES, SHAPES, tiny
from tests.reference import baselines as printed


def distinct(seed=0):
    batch = random_batch(9, seed, SHAPES, torch.float64)
    return batch._make(x[:8] for x in batch)


def unit(tokens):
    return F.normalize(tokens.flatten(1))


@pytest.mark.parametrize(("name", "temperature"), [("nice", 0.07), ("atm-s", 0.4)])
def test_contrast_is_cross_entropy_in_both_directions(name, temperature):
    task, batch = tiny(**BASELINES[name]).double(), distinct()
    brain = task(batch).brain.flatten(1)
    logits = (
        (unit(brain) if name == "nice" else brain) @ unit(batch.targets).T / temperature
    )
    expected = sum(F.cross_entropy(x, torch.arange(8)) for x in (logits, logits.T)) / 2
    assert task.loss_terms(batch)["contrastive"].item() == pytest.approx(expected.item())


def test_in_a_curved_space_no_length_multiplies_the_distance():
    objective = Contrast(SHAPES, Lorentz(), SHAPES.features, 0.5, normalise=False)
    batch = distinct()
    pairs = Pairs(batch.targets.flip(0), batch.targets, batch.image, batch.weights)
    expected = objective.scores(pairs) / 0.5
    torch.testing.assert_close(objective.logits(pairs), expected, rtol=1e-6, atol=0)


def test_mindeye_has_the_printed_losses():
    task, batch = tiny(**BASELINES["mindeye"]).double(), distinct()
    expected = printed.softclip(unit(task(batch).brain), unit(batch.targets), 0.07)
    assert task.loss_terms(batch)["contrastive"].item() == pytest.approx(expected.item())

    task.mixer.share.fill_(1)
    seen = []
    task.mixer.register_forward_hook(lambda module, inputs, output: seen.extend(output))
    ours, (mixed, mix) = task.loss_terms(batch)["contrastive"], seen
    logits = (
        unit(task(batch._replace(responses=mixed)).brain) @ unit(batch.targets).T / 0.07
    )
    expected = printed.bimixco(logits, mix.weight, torch.arange(8) + mix.offset)
    assert not torch.equal(mix.targets(), Mix(mix.weight, 0 * mix.offset).targets())
    assert ours.item() == pytest.approx(expected.item())


def test_ubp_chooses_each_pairs_blur_as_described():
    parts = BASELINES["ubp"] | {"task": partial(BlurPrior, deviations=1)}
    task = tiny(**parts).double()
    running, views = np.ones((2, 8)), np.ones((2, 8), int)
    for seed in range(6):
        batch = distinct(seed)
        place = batch.subject.numpy(), batch.image.numpy()
        pairs = task(batch)
        assert_identical(pairs.image, batch.targets[..., 1::3])
        shown = torch.stack(
            [x[:, v::3] for x, v in zip(batch.targets, views[place], strict=True)]
        )
        logits = (pairs.brain.flatten(1) * unit(shown)).sum(1).detach().numpy() / 0.4
        running[place] = scores = 0.3 * logits + 0.7 * running[place]
        low, high = scores.mean() - scores.std(ddof=1), scores.mean() + scores.std(ddof=1)
        views[place] = np.select([logits > high, logits < low], [0, 2], 1)
        task.loss_terms(batch)
        np.testing.assert_allclose(task.running, running, atol=1e-6)
        np.testing.assert_array_equal(task.views, views)
    assert set(views.flat) == {0, 1, 2}


@pytest.mark.parametrize("name", ["ubp", "mindeye"])
def test_another_objective_is_refused(name):
    with pytest.raises(InputError, match=r"needs the objective .*Contrast, not Centroids"):
        tiny(**BASELINES[name] | {"objective": Centroids})


@pytest.mark.parametrize("epochs", [10, 4], ids=["whole", "refit"])
def test_mindeye_follows_its_published_schedule(epochs):
    task, seen = tiny(**BASELINES["mindeye"], lr=3e-4), []
    task.mixer.share.fill_(0.5)
    task.choices = {} if epochs == 10 else {"epochs": [10]}

    def note(*_):
        temperature = task.objective.temperature().item()
        seen.append((task.optimizer.rate, task.mixer.share.item(), temperature))

    task.objective.temperature.requires_grad_(False)
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    Trainer(
        accelerator="cpu",
        max_epochs=epochs,
        limit_val_batches=0,
        callbacks=LambdaCallback(on_train_batch_end=note),
        **quiet,
    ).fit(task, torch.utils.data.DataLoader([distinct()] * 36, batch_size=None))
    rates, shares, temperatures = np.array(seen).T

    optimizer, expected = torch.optim.AdamW(task.parameters()), []
    cycle = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 3e-4, 360, pct_start=2 / 240, final_div_factor=1000
    )
    for _ in rates:
        expected += cycle.get_last_lr()
        optimizer.step(), cycle.step()
    np.testing.assert_allclose(rates, expected)
    assert shares[::36].tolist() == [0.5] * 3 + [0] * (epochs - 3)
    soft = 0.0075 - 0.0035 * (1 + np.cos(np.linspace(0, np.pi, 7))) / 2
    np.testing.assert_allclose(temperatures[::36], [*[0.07] * 3, *soft][:epochs], rtol=1e-5)


@pytest.mark.parametrize("name", ["atm-s", "ubp", "mindeye"])
def test_replay_equals_the_stock_loop(name, monkeypatch):
    # A capture draws no random numbers.
    record = torch.random.fork_rng(devices=[])(test_graph.TapeRecorder.record)
    monkeypatch.setattr(test_graph.TapeRecorder, "record", record)
    options = {"ubp": {"deviations": 1}, "mindeye": {"mixed_share": 0.7}}.get(name, {})
    batches, ends = [random_batch(seed=seed, shapes=SHAPES) for seed in range(4)], []
    for graph in (True, False):
        task, calls = tiny(**BASELINES[name], **options), []
        if name == "mindeye":
            task.mixer.share.fill_(0.5)
        task.encoder.register_forward_hook(lambda *_, calls=calls: calls.append(None))
        test_graph.train(task, "cpu", graph, batches)
        assert len(calls) == (4 if graph else 12)
        ends.append([*task.parameters(), *task.buffers(recurse=False)])
    assert_identical(*ends)
