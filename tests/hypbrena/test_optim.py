import copy
import io
import pickle
from functools import partial

import geoopt
import pytest
import torch
from torch.optim.lr_scheduler import ReduceLROnPlateau

from hypbrena.geometry import Flat, Lorentz
from hypbrena.optim import DualOptimizer, riemannian_adam
from tests.helpers import BRENA, assert_identical, random_batch, tiny_task


def train(task, optimizer, steps):
    for step in steps:
        optimizer.zero_grad()
        sum(task.loss_terms(random_batch(seed=step)).values()).backward()
        optimizer.step()


@pytest.mark.parametrize("c", [0.1, 1, 10])
def test_offsets_move_and_stay_on_the_manifold_while_the_curvature_is_learned(c):
    task = tiny_task(partial(Lorentz, c))
    train(task, DualOptimizer(task, 0.02, 0.1), range(120))
    offsets = task.objective.offsets.detach()
    assert offsets.dtype == torch.float64
    assert (geoopt.Lorentz().dist0(offsets) > 0.01).all()
    constraint = offsets[:, 1:].square().sum(1) - offsets[:, 0].square()
    assert (constraint + 1).abs().max() < 1e-12


@pytest.mark.parametrize(
    ("space", "manifold"), [(Lorentz, geoopt.Lorentz()), (Flat, geoopt.Euclidean(1))]
)
@pytest.mark.parametrize("betas", [(0.9, 0.999), (0.0, 0.5)])
def test_a_step_is_adamw_with_decay_on_matrices_and_geoopts_adam_on_points(
    space, manifold, betas
):
    task = tiny_task(space)
    twin = copy.deepcopy(task)
    points = geoopt.ManifoldParameter(twin.objective.offsets.data, manifold=manifold)
    twin.objective.offsets = points
    rest = [p for p in twin.parameters() if p is not points]
    separate = [
        torch.optim.AdamW([p for p in rest if p.ndim == 2], 0.05, betas, weight_decay=0.5),
        torch.optim.AdamW([p for p in rest if p.ndim < 2], 0.05, betas, weight_decay=0),
        geoopt.optim.RiemannianAdam([points], 0.05, betas),
    ]
    dual = DualOptimizer(task, 0.05, 0.5, betas)
    for _ in range(30):
        for ours, theirs in zip(task.parameters(), twin.parameters(), strict=True):
            ours.grad = torch.randn_like(ours) + 0.5
            theirs.grad = ours.grad.clone()
        for optimizer in (dual, *separate):
            optimizer.step()
    torch.testing.assert_close(task.state_dict(), twin.state_dict())


def test_points_on_any_of_geoopts_manifolds_move_as_under_its_own_adam():
    start = geoopt.Sphere().random(3, 5, dtype=torch.float64).data
    ours, theirs = (
        geoopt.ManifoldParameter(start.clone(), manifold=geoopt.Sphere()) for _ in range(2)
    )
    dual = DualOptimizer(torch.nn.ParameterList([ours]), 0.1, 0.5)
    optimizers = dual, geoopt.optim.RiemannianAdam([theirs], 0.1)
    for _ in range(10):
        ours.grad = torch.randn_like(ours)
        theirs.grad = ours.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours.data, theirs.data)


@pytest.mark.parametrize("space", [Lorentz, Flat])
def test_the_step_on_points_keeps_to_its_device_and_reads_no_value(space):
    origins = space().origins(3, 8)
    point, gradient, mean, square = (origins.data.to("meta") for _ in range(4))
    state = {"step": point.new_zeros(()), "exp_avg": mean, "exp_avg_sq": square}
    riemannian_adam(
        origins.manifold, point, gradient, state, point.new_ones(()), (0.9, 0.9)
    )
    assert point._version > 0


@pytest.mark.parametrize("space", [Lorentz, Flat])
def test_points_with_a_gradient_of_zero_stay_where_they_are(space):
    points = space().origins(3, 8)
    before, points.grad = points.data.clone(), torch.zeros_like(points)
    DualOptimizer(torch.nn.ParameterList([points]), 0.1, 0.5).step()
    assert torch.equal(points, before)


@pytest.mark.parametrize("space", [Lorentz, Flat])
@pytest.mark.parametrize(
    "copied", [copy.deepcopy, lambda task: pickle.loads(pickle.dumps(task))]
)
def test_a_copied_model_trains_its_points_alike(space, copied):
    task = tiny_task(space)
    twin = copied(task)
    for each in (task, twin):
        train(each, DualOptimizer(each, 0.04, 0.1), range(3))
    assert_identical(twin.state_dict(), task.state_dict())


def test_a_state_with_plain_numbers_for_its_steps_and_rates_goes_on_alike():
    task, twin = tiny_task(), tiny_task()
    first, second = (DualOptimizer(each, 0.04, 0.1) for each in (task, twin))
    train(task, first, range(3))
    state = copy.deepcopy(first.state_dict())
    curved = state["param_groups"][-1] | {"lr": 0.04, "stabilize": 100}
    state["param_groups"][-1], state["state"][curved["params"][0]]["step"] = curved, 3
    twin.load_state_dict(task.state_dict())
    second.load_state_dict(state)
    for each, optimizer in ((task, first), (twin, second)):
        train(each, optimizer, range(3, 6))
    assert_identical(twin.state_dict(), task.state_dict())


def test_moments_that_were_stored_row_by_row_go_on_alike():
    task, twin = tiny_task(**BRENA), tiny_task(**BRENA)
    task.encoder.fusion.store_by_column()
    assert task.encoder.fusion.weight.stride() != twin.encoder.fusion.weight.stride()
    ours, theirs = (DualOptimizer(each, 0.01, 0.1) for each in (task, twin))
    train(twin, theirs, range(3))
    task.load_state_dict(twin.state_dict())
    ours.load_state_dict(copy.deepcopy(theirs.state_dict()))
    for each, optimizer in ((task, ours), (twin, theirs)):
        train(each, optimizer, range(3, 6))
    torch.testing.assert_close(task.state_dict(), twin.state_dict())


def test_a_fixed_curvature_stays_and_a_model_needs_no_points():
    task = tiny_task(partial(Lorentz, 2, learn_curvature=False))
    task.objective.offsets = None
    before = task.objective.image_head.weight.clone()
    train(task, DualOptimizer(task, 0.1, 0.1), range(3))
    assert task.space.curvature().item() == pytest.approx(2)
    assert not torch.equal(task.objective.image_head.weight, before)


@pytest.mark.parametrize(("push", "bound"), [(1, 0.1), (-1, 10)])
def test_the_curvature_leaves_a_bound_however_long_it_was_pressed_there(push, bound):
    space = Lorentz()
    optimizer = DualOptimizer(space, 0.1, 0.1)

    def press(direction, steps):
        for _ in range(steps):
            optimizer.zero_grad()
            (direction * space.curvature().log()).backward()
            optimizer.step()

    press(push, 300)
    assert space.curvature().item() == pytest.approx(bound)
    press(-push, 15)
    assert 0.11 < space.curvature() < 9


@pytest.mark.parametrize("space", [Lorentz, Flat])
def test_a_reloaded_optimizer_goes_on_alike_and_still_decays(space):
    def decay(optimizer):
        plateau = ReduceLROnPlateau(optimizer, "max", 0.5, patience=0)
        plateau.step(1)
        plateau.step(0)

    task, resumed = tiny_task(space), tiny_task(space)
    first, second = (DualOptimizer(each, 0.04, 0.1) for each in (task, resumed))
    train(task, first, range(3))
    decay(first)
    torch.save([task.state_dict(), first.state_dict()], file := io.BytesIO())
    weights, state = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    tensors = [group["lr"] for group in second.flat.param_groups]
    resumed.load_state_dict(weights)
    second.load_state_dict(state)
    for each, optimizer in ((task, first), (resumed, second)):
        decay(optimizer)
        train(each, optimizer, range(3, 6))
    assert_identical(resumed.state_dict(), task.state_dict())
    assert [*map(float, tensors), second.rate] == pytest.approx([0.01] * 3)
