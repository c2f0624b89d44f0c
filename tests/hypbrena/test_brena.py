"""BRENA against its printed equations. test_models.py has what all models share."""

import copy
from dataclasses import replace
from functools import partial

import pytest
import torch
from lightning import Trainer
from torch.utils._python_dispatch import TorchDispatchMode

from data_modules import BrainDataModule, InputError, Shapes
from hypbrena.encoders import Brena, HypBrain
from hypbrena.encoders.brena import Fusion
from hypbrena.geometry import Flat
from hypbrena.objectives import GlobalLocal
from tests.helpers import BRENA, SHAPES, random_batch, tiny_task
from tests.reference import brena as printed


def example(response):
    shapes = replace(SHAPES, response=response)
    task = tiny_task(shapes=shapes, **BRENA).double()
    batch = random_batch(shapes=shapes, dtype=torch.float64)
    as_signals = batch._replace(responses=batch.responses.reshape(8, response[0], -1))
    return task, batch, as_signals, dict(task.named_parameters())


@pytest.mark.parametrize("response", [(17, 250), (63, 100), (3, 7), (20,)], ids=str)
def test_losses_and_gradients_are_the_printed_ones(response):
    task, batch, as_signals, parameters = example(response)
    terms, expected = (
        task.loss_terms(batch),
        printed.loss_terms(parameters, as_signals, k=3),
    )
    torch.testing.assert_close(terms, expected)
    gradients = partial(torch.autograd.grad, retain_graph=True, materialize_grads=True)
    for name in terms:
        ours, theirs = (
            gradients(t[name], [*parameters.values()]) for t in (terms, expected)
        )
        torch.testing.assert_close(ours, theirs, rtol=1e-7, atol=1e-10)


def test_scores_are_the_printed_ones_on_each_candidates_own_top_k():
    task, batch, as_signals, parameters = example((3, 7))
    predicted = printed.encode(parameters, as_signals.responses, SHAPES.tokens)
    candidates = list(zip(batch.targets, batch.weights, strict=True))
    local = [
        [printed.local_score(parameters, row, *each, k=3) for each in candidates]
        for row in predicted
    ]
    expected = printed.global_cosines(predicted, batch.targets), torch.tensor(local)
    torch.testing.assert_close(task.scores(task(batch)), expected, check_dtype=False)


def test_the_papers_size():
    with torch.device("meta"):
        encoder = Brena(Shapes(("sub-01",), (17, 250), 16, 768), Flat())
    assert encoder.fusion.weight.shape == (16 * 768, 17 * 250)


class Products(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.lines = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        if operation in (torch.ops.aten.mm.default, torch.ops.aten.addmm.default):
            self.lines.append([max(x.stride()) for x in (*args[-2:], result)])
        return result


@pytest.mark.parametrize("rows", [16, 9])
def test_the_projectors_three_products_are_aligned_whatever_the_batch(rows):
    fusion, x = Fusion(3 * 7, 24), torch.randn(rows, 3 * 7, requires_grad=True)
    expected = fusion(x)
    fusion.store_by_column()
    torch.testing.assert_close(fusion(x), expected)
    with Products() as products, torch.autocast("cpu"):
        fusion(x).square().sum().backward()
    assert [[n % 8 for n in lines] for lines in products.lines] == [[0, 0, 0]] * 3


def test_bfloat16_keeps_the_losses_and_the_gradients_direction():
    exact, batch, as_signals, parameters = example((17, 25))
    expected = printed.loss_terms(parameters, as_signals, k=3)
    task = copy.deepcopy(exact).float()
    with torch.autocast("cpu"):
        terms = task.loss_terms(batch)
    assert {term.dtype for term in terms.values()} <= {torch.float32, torch.float64}
    torch.testing.assert_close(terms, expected, check_dtype=False, rtol=0.01, atol=1e-3)
    for each in (terms, expected):
        sum(each.values()).backward()
    for ours, theirs in zip(task.parameters(), exact.parameters(), strict=True):
        assert (ours.grad - theirs.grad).norm() < 0.05 * theirs.grad.norm()


def test_what_cannot_be_built_is_refused():
    with pytest.raises(InputError, match=r"Lower --data\.grid"):
        Brena(Shapes(("sub-01",), (18_000,), 257, 1024), Flat())
    with pytest.raises(InputError, match="width 12, but the image's have 7"):
        tiny_task(encoder=partial(HypBrain, width=12, heads=2), objective=GlobalLocal)


@pytest.mark.parametrize(("local", "alpha"), [(1, 0.3), (-1, 0), (0, 0)])
def test_validation_picks_alpha_and_the_test_only_follows(nsd, local, alpha):
    """The global score is wrong by 0.2, and the local one helps, harms or does nothing."""
    data = BrainDataModule(nsd, backbone="pixels", grid=1)
    task = tiny_task(shapes=data.shapes, **BRENA)

    def scores(pairs, sign):
        right = torch.eye(len(pairs.ids), dtype=torch.float64)
        return -0.2 * right, sign * right

    options = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = Trainer(accelerator="cpu", max_epochs=1, limit_train_batches=1, **options)
    task.scores = partial(scores, sign=local)
    trainer.fit(task, data)
    task.scores = partial(scores, sign=1)
    trainer.test(task, data, verbose=False)
    assert task.choices["alpha"] == [alpha]
    assert task.evaluation.mean["two_way"] == (alpha > 0)
    assert task.evaluation.details["without_local"]["mean"]["two_way"] == 0
