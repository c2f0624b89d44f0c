"""The geometry against the printed equations, against geoopt, and where it is singular."""

import math

import geoopt
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hypbrena.geometry import lorentz
from tests.helpers import points
from tests.reference import lorentz as printed

CURVATURES = [0.1, 1.0, 4.0, 10.0]
BETA = torch.tensor(0.7)

# Each takes three sets of space parts, (2, 3, 6, width), and the curvature.
OURS = {
    "centroid": lambda x, y, z, c: lorentz.centroid(x, c),
    "residual": lambda x, y, z, c: lorentz.residual(x, y, BETA.to(c), c),
    "attend": lambda x, y, z, c: lorentz.attend(x, y, z, c),
    "translate": lambda x, y, z, c: lorentz.translate(x, y, c),
    "distances": lambda x, y, z, c: lorentz.distances(x[0, 0], y[0, 0], c),
    "half_aperture": lambda x, y, z, c: lorentz.half_aperture(x, c),
    "exterior_angle": lambda x, y, z, c: lorentz.exterior_angle(x, y, c),
    "hyperplane": lambda x, y, z, c: lorentz.hyperplane_logits(
        x[0, 0], y[0, 0], z[0, 0], c
    ),
}
PRINTED = {
    "centroid": lambda x, y, z, c: printed.centroid(x, c)[..., 1:],
    "residual": lambda x, y, z, c: printed.residual(x, y, BETA.to(c), c)[..., 1:],
    "attend": lambda x, y, z, c: printed.attention(x, y, z, c)[..., 1:],
    "translate": lambda x, y, z, c: printed.translate(x, y, c)[..., 1:],
    "distances": lambda x, y, z, c: printed.distance(x[0, 0, :, None], y[0, 0], c),
    "half_aperture": lambda x, y, z, c: printed.half_aperture(x, c),
    "exterior_angle": lambda x, y, z, c: printed.exterior_angle(x, y, c),
    "hyperplane": lambda x, y, z, c: printed.hyperplane_logit(
        x[0, 0, :, None], y[0, 0], z[0, 0, :, 1:], c
    ),
}


def as_printed(name):
    return lambda *args: PRINTED[name](
        *(printed.lift(s, args[3]) for s in args[:3]), args[3]
    )


def operands(radius, c, width=5):
    sets = [points(2, 3, 6, width, radius=radius, c=c, seed=seed) for seed in range(3)]
    return [*sets, torch.tensor(c, dtype=torch.float64)]


def with_gradients(function, inputs):
    inputs = [x.clone().requires_grad_() for x in inputs]
    output = function(*inputs)
    weights = torch.linspace(-1, 2, output.numel()).reshape(output.shape)
    total = (output * weights).sum()
    return output, *torch.autograd.grad(total, inputs, materialize_grads=True)


@pytest.mark.parametrize("c", CURVATURES)
@pytest.mark.parametrize("radius", [0.1, 1, 3])
@pytest.mark.parametrize("name", OURS)
def test_values_and_gradients_are_the_printed_ones(name, radius, c):
    inputs = operands(radius, c)
    expected = with_gradients(as_printed(name), inputs)
    torch.testing.assert_close(with_gradients(OURS[name], inputs), expected)


@pytest.mark.parametrize("c", [0.1, 1.0, 10.0])
@pytest.mark.parametrize("spread", [1, 0.01], ids=["scattered", "clustered"])
@pytest.mark.parametrize("name", OURS)
def test_float32_is_right_to_radius_5(name, spread, c):
    *sets, curvature = operands(5, c, width=64)
    centre = points(64, radius=5, c=c, seed=9)
    inputs = [((1 - spread) * centre + spread * x).float() for x in sets] + [
        curvature.float()
    ]
    ours, expected = (OURS[name](*inputs), as_printed(name)(*(x.double() for x in inputs)))
    assert ours.dtype == torch.float32
    assert (ours - expected).norm() < 2e-3 * expected.norm()


@pytest.mark.parametrize("c", [0.1, 10.0])
@pytest.mark.parametrize("radius", [0, 1e-20, 1e-6, math.asinh(0.2), 8, 10, 15])
@pytest.mark.parametrize("relation", ["apart", "equal", "one ray", "opposite"])
@pytest.mark.parametrize("name", OURS)
def test_float32_is_finite_to_radius_15_and_where_singular(name, relation, radius, c):
    x, y, z, c = (each.float() for each in operands(radius, c))
    if relation != "apart":
        x = z = x[:, :, :1].expand_as(x)
        y = x * {"equal": 1, "one ray": 0.5, "opposite": -1}[relation]
    assert all(each.isfinite().all() for each in with_gradients(OURS[name], [x, y, z, c]))


@pytest.mark.parametrize("radius", [8, 10, 15])
def test_a_centroid_never_lies_beyond_its_points(radius):
    x = points(200, 1, 16, radius=radius).float().expand(-1, 4, -1)
    for centre in (
        lorentz.centroid(x, torch.tensor(1.0)),
        lorentz.residual(x[:, 0], x[:, 1], BETA, torch.tensor(1.0)),
    ):
        assert centre.norm(dim=-1).max() <= math.sinh(radius) * (1 + 1e-5)


@pytest.mark.parametrize("c", CURVATURES)
def test_geoopt_agrees(c):
    manifold = geoopt.Lorentz(k=torch.tensor(1 / c, dtype=torch.float64))
    xs, ys, zs, c = (each.flatten(0, -2) if each.ndim else each for each in operands(2, c))
    x, y, z = (torch.cat([lorentz.time(s, c), s], -1) for s in (xs, ys, zs))
    assert manifold.check_point_on_manifold(x)
    torch.testing.assert_close(lorentz.distances(xs, ys, c), manifold.dist(x[:, None], y))
    torch.testing.assert_close(lorentz.radius(xs, c), manifold.dist0(x) * c.sqrt())

    midpoint = manifold.expmap(x, manifold.logmap(x, y) / 2)
    torch.testing.assert_close(
        lorentz.centroid(torch.stack([xs, ys], 1), c), midpoint[:, 1:]
    )

    moved = manifold.expmap(z, manifold.transp0(z, manifold.logmap0(x)))
    torch.testing.assert_close(lorentz.translate(xs, zs, c), moved[:, 1:])

    outward, onward = -manifold.logmap0back(x), manifold.logmap(x, y)
    cosine = (
        manifold.inner(x, outward, onward) / manifold.norm(outward) / manifold.norm(onward)
    )
    torch.testing.assert_close(lorentz.exterior_angle(xs, ys, c), cosine.acos())


@given(st.floats(0.1, 10), st.floats(0, 4), st.floats(0, 4), st.integers(0, 999))
def test_translation_is_an_isometry_that_the_opposite_one_undoes(c, radius, reach, seed):
    x = points(6, 4, radius=radius, c=c, seed=seed)
    by = points(4, radius=reach, c=c, seed=seed + 1)
    c = torch.tensor(c, dtype=torch.float64)
    moved = lorentz.translate(x, by, c)
    before, after = lorentz.distances(x, x, c), lorentz.distances(moved, moved, c)
    torch.testing.assert_close(after, before, rtol=1e-6, atol=1e-3)
    torch.testing.assert_close(lorentz.translate(moved, -by, c), x)
    torch.testing.assert_close(lorentz.translate(torch.zeros_like(by), by, c), by)


@given(st.floats(0.1, 10), st.floats(0, 12), st.integers(0, 999))
def test_points_satisfy_the_constraint_to_the_precision_of_their_type(c, radius, seed):
    for dtype in (torch.float32, torch.float64):
        x, curvature = (
            points(9, radius=radius, c=c, seed=seed).to(dtype),
            torch.tensor(c, dtype=dtype),
        )
        squared = lorentz.time(x, curvature).double().square()
        error = x.double().square().sum() - squared + 1 / c
        assert error.abs() <= 8 * torch.finfo(dtype).eps * squared


def test_known_values():
    def at(*values):
        return torch.tensor(values)

    assert lorentz.time(at(0.0, 0), at(4.0)) == 0.5
    assert lorentz.half_aperture(at(1.0, 0), at(4.0)) == pytest.approx(0.1002, abs=1e-4)
    assert lorentz.half_aperture(at(0.6, 0), at(0.1)) == pytest.approx(math.pi / 2)
    x, one = at(0.75, 0), at(1.0)
    assert lorentz.distances(x[None], x[None], one) < 1e-7
    assert lorentz.exterior_angle(x, x, one) == 0
    assert lorentz.exterior_angle(0 * x, x, one) == 0
    assert lorentz.exterior_angle(x, 2 * x, one) == 0
    assert lorentz.exterior_angle(x, x / 2, one) == pytest.approx(math.pi)


def test_near_pairs_keep_their_distance_in_float32():
    x, y = torch.tensor([[4.0], [4.001]]).sinh()[:, None]
    assert lorentz.distances(x, y, torch.tensor(1.0)) == pytest.approx(1e-3, rel=1e-3)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("name", [name for name in OURS if name != "attend"])
def test_autocast_and_narrow_inputs_change_no_value(name, dtype):
    *sets, c = operands(6.3, 1.0)  # norms above 256, whose square overflows float16
    narrow = [x.to(dtype) for x in sets]
    with torch.autocast("cpu", dtype):
        ours = OURS[name](*narrow, c.float())
    assert torch.equal(ours, OURS[name](*(x.float() for x in narrow), c.float()))
    assert ours.isfinite().all()


def test_distance_under_autocast():
    x, y = torch.tensor([[[10.0, 0]], [[10, 0.1]]])
    with torch.autocast("cpu", torch.bfloat16):
        assert lorentz.distances(x, y, torch.tensor(1.0)) == pytest.approx(0.1, abs=1e-3)


@pytest.mark.parametrize("spread", [1, 0.05], ids=["scattered", "clustered"])
def test_attention_in_bfloat16_is_close(spread):
    *sets, c = operands(2.5, 1.0, width=64)
    centre = points(64, radius=2.5, seed=9)
    narrow = [((1 - spread) * centre + spread * x).bfloat16() for x in sets]
    with torch.autocast("cpu", torch.bfloat16):
        ours = lorentz.attend(*narrow, c.float())
    expected = as_printed("attend")(*(x.double() for x in narrow), c)
    assert ours.dtype == torch.float32
    assert (ours - expected).norm() < 0.01 * expected.norm()
