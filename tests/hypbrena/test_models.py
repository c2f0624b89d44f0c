"""Encoder × space × objective: the printed model, and the contract that all pass."""

import copy
import io
from dataclasses import replace
from functools import partial

import geoopt
import pytest
import torch

from data_modules import Batch, InputError, Shapes
from hypbrena.encoders import HypBrain
from hypbrena.geometry import Flat, Lorentz
from hypbrena.objectives import Centroids, GlobalLocal, Tokenwise
from hypbrena.objectives.losses import info_nce
from hypbrena.tasks import Retrieval
from tests.helpers import BRENA, HEADS, SHAPES, assert_identical, random_batch, tiny_task
from tests.reference import hypbrain as printed
from tests.reference.lorentz import lift

MODELS = {
    "hypbrain": {},
    "flat": {"space": Flat},
    "fixed curvature": {"space": partial(Lorentz, 2, learn_curvature=False)},
    "mlp only": {"encoder": partial(HypBrain, width=12, hidden=16, attention=False)},
    "contrast only": {"objective": partial(Centroids, entailment=0, offsets=False)},
    "brena": BRENA,
    "brena, global only": BRENA | {"objective": partial(GlobalLocal, local=0)},
    "brena, curved": BRENA | {"space": Lorentz},
    "token-wise": {"objective": partial(Tokenwise, top_k=3)},
}
every_model = pytest.mark.parametrize("parts", MODELS.values(), ids=MODELS)


@pytest.fixture(params=[1, 99], ids=["on the span", "on the tokens"])
def either_attention(request, monkeypatch):
    monkeypatch.setattr("hypbrena.encoders.hypbrain.SPAN_FROM_TOKENS", request.param)


def trained_looking(c):
    """A float64 task in which nothing but the curvature is at its first value."""
    task = tiny_task(partial(Lorentz, c)).double()
    with torch.no_grad():
        for name, parameter in task.named_parameters():
            if "curvature" not in name:
                parameter += 0.2 * torch.randn_like(parameter)
        task.objective.offsets.copy_(geoopt.Lorentz().projx(task.objective.offsets))
        task.space.curvature.project()
    return task


@pytest.mark.parametrize("c", [0.1, 1, 10])
def test_outputs_and_gradients_are_the_printed_ones(either_attention, c):
    task, batch = trained_looking(c), random_batch(dtype=torch.float64)
    parameters = dict(task.named_parameters())
    expected = printed.embed(
        parameters, batch.responses, batch.subject, batch.targets, HEADS
    )
    for ours, theirs in zip(task(batch)[:2], expected, strict=True):
        torch.testing.assert_close(lift(ours, task.space.curvature()), theirs)

    terms, expected = (task.loss_terms(batch), printed.loss_terms(parameters, batch, HEADS))
    torch.testing.assert_close(terms, expected)
    for name in terms:
        ours, theirs = (
            torch.autograd.grad(
                each[name],
                list(parameters.values()),
                retain_graph=True,
                materialize_grads=True,
            )
            for each in (terms, expected)
        )
        torch.testing.assert_close(ours, theirs, rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize("c", [0.1, 1, 10])
def test_a_blank_scan_and_image_give_the_printed_embeddings(either_attention, c):
    task, batch = trained_looking(c), random_batch(dtype=torch.float64)
    blank = batch._replace(responses=0 * batch.responses, targets=0 * batch.targets)
    parameters = dict(task.named_parameters())
    expected = printed.embed(
        parameters, blank.responses, blank.subject, blank.targets, HEADS
    )
    torch.testing.assert_close(task(blank)[:2], [x[:, 1:] for x in expected])


def test_the_papers_configuration_has_its_parameter_count():
    task = Retrieval()
    with torch.device("meta"):
        task.space = Lorentz()
        shapes = Shapes(("1", "2", "5", "7"), (18_000,), tokens=576, features=1024)
        task.encoder = HypBrain(shapes, task.space)
    task.objective = Centroids(shapes, task.space, task.encoder.width)
    assert sum(p.numel() for p in task.parameters()) == pytest.approx(39.41e6, rel=0.01)


@pytest.mark.parametrize("c", [0.1, 10])
def test_real_widths_stay_right_in_float32_and_close_in_bfloat16(either_attention, c):
    shapes = Shapes(("sub-01",), (18_000,), tokens=4, features=4096)
    task = tiny_task(partial(Lorentz, c), shapes, encoder=HypBrain)
    batch = random_batch(shapes=shapes)
    expected = copy.deepcopy(task).double()(batch)[:2]
    for tolerance, enabled in ((1e-4, False), (0.02, True)):
        with torch.autocast("cpu", torch.bfloat16, enabled=enabled):
            embeddings, terms = task(batch)[:2], task.loss_terms(batch)
        for ours, theirs in zip(embeddings, expected, strict=True):
            assert (ours - theirs).norm() < tolerance * theirs.norm()
        assert {x.dtype for x in (*embeddings, *terms.values())} == {torch.float32}


@every_model
@pytest.mark.parametrize("response", [(20,), (4, 5)])
def test_every_parameter_gets_a_gradient_from_any_batch(parts, response):
    shapes = Shapes(SHAPES.subjects, response, SHAPES.tokens, SHAPES.features)
    task, batch = tiny_task(shapes=shapes, **parts), random_batch(shapes=shapes)
    one_subject = batch._replace(subject=0 * batch.subject)
    sum(task.loss_terms(one_subject).values()).backward()
    assert all(p.grad.isfinite().all() for p in task.parameters() if p.requires_grad)


@every_model
def test_an_embedding_depends_on_its_own_row_and_side_alone(parts):
    task, batch, other = tiny_task(**parts).eval(), random_batch(), random_batch(seed=1)
    brain, image, *_ = task(batch)
    torch.testing.assert_close(
        task(Batch(*(x[2:3] for x in batch)))[:2], (brain[2:3], image[2:3])
    )
    assert_identical(task(batch._replace(targets=other.targets))[0], brain)
    assert_identical(task(other._replace(targets=batch.targets))[1], image)


def test_each_subject_has_a_tokenizer_and_none_can_be_held_out():
    task, batch = tiny_task(), random_batch()
    swapped = batch._replace(subject=1 - batch.subject)
    assert not torch.allclose(task(swapped).brain, task(batch).brain)
    with pytest.raises(InputError, match="sub-02 would never be trained"):
        tiny_task(shapes=replace(SHAPES, held_out=("sub-02",)))


@every_model
def test_casting_copying_and_reloading_keep_the_model(parts):
    task, batch = tiny_task(**parts), random_batch()
    with torch.no_grad():
        list(task.encoder.parameters())[-1].add_(1)
    expected = task(batch)
    torch.save(task.state_dict(), file := io.BytesIO())
    reloaded = tiny_task(**parts)
    reloaded.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    for other in (reloaded, copy.deepcopy(task), copy.deepcopy(task).double().float()):
        assert_identical(other(batch), expected)
        assert [type(p) for p in other.parameters()] == [type(p) for p in task.parameters()]


@every_model
def test_the_step_traces_as_one_graph(parts):
    task, batch = tiny_task(**parts), random_batch()
    torch.compiler.reset()
    with torch.autocast("cpu", torch.bfloat16):
        traced = torch.compile(task.loss_terms, backend="eager", fullgraph=True)(batch)
        assert_identical(traced, task.loss_terms(batch))


@every_model
def test_the_step_keeps_to_its_device_and_reads_no_value(either_attention, parts):
    """On the meta device, a stray CPU tensor or a read of a value is an error."""
    task = tiny_task(**parts).to("meta")
    terms = task.loss_terms(Batch(*(x.to("meta") for x in random_batch())))
    sum(terms.values()).backward()
    assert all(p.grad.is_meta for p in task.parameters() if p.requires_grad)


@pytest.mark.parametrize("space", [Lorentz, Flat])
@pytest.mark.parametrize("voxels", [1, 20])
def test_attention_on_the_span_is_attention_on_the_tokens(space, voxels):
    """A subclass may have changed `attend`, so it is not given the shortcut."""
    shapes = replace(SHAPES, response=(voxels,), tokens=40)
    batch = random_batch(shapes=shapes)
    task, general = tiny_task(space, shapes), tiny_task(type("Own", (space,), {}), shapes)
    assert (task.space.keeps_spans, general.space.keeps_spans) == (True, False)
    torch.compiler.reset()
    traced = torch.compile(task.embed, backend="eager", fullgraph=True)
    for ours in (task.embed, traced):
        torch.testing.assert_close(ours(batch), general(batch))

    def gradients(model, step):
        terms = step(random_batch(shapes=shapes, dtype=torch.float64))
        return torch.autograd.grad(sum(terms.values()), [*model.parameters()])

    expected = gradients(general.double(), general.loss_terms)
    traced = torch.compile(task.double().loss_terms, backend="eager", fullgraph=True)
    for ours in (task.loss_terms, traced):
        torch.testing.assert_close(gradients(task, ours), expected)


def test_repeats_of_an_image_are_not_each_others_negatives():
    logits = torch.tensor([[9.0, 9, -9], [9, 9, -9], [-9, -9, 9]])
    assert info_nce(logits, torch.tensor([5, 5, 6])) < 1e-6
    assert info_nce(logits, torch.tensor([4, 5, 6])) == pytest.approx(
        0.6931 * 2 / 3, abs=1e-4
    )


def test_heads_must_divide_the_width():
    with pytest.raises(InputError, match="5 heads cannot share a width of 12"):
        HypBrain(SHAPES, Lorentz(), width=12, heads=5)
