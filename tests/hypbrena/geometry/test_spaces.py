import geoopt
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics.pairwise import cosine_similarity

from data_modules import InputError
from hypbrena.geometry import Bounded, Flat, Lorentz
from hypbrena.geometry.span import Span
from tests.helpers import points


@pytest.mark.parametrize("space", [Lorentz(0.1), Lorentz(10), Flat()], ids=str)
def test_contract(space):
    x, y = (points(6, 8, radius=1, seed=seed).float() for seed in range(2))
    torch.testing.assert_close(space.translate(x, space.origins(6, 8)), x)
    torch.testing.assert_close(space.pool(x[:, None].expand(-1, 3, -1)), x)
    torch.testing.assert_close(space.residual(x, x, torch.tensor(2.0)), x)
    torch.testing.assert_close(space.residual(x, y, torch.tensor(0.0)), x)
    one = [each[None, None, :1] for each in (x, y, x)]
    torch.testing.assert_close(space.attend(*one), one[2])
    torch.testing.assert_close(space.similarity(x, y), space.similarity(y, x).T)
    assert space.similarity(x, x).argmax(1).tolist() == list(range(6))
    assert space.entailment(x, 2 * x).tolist() == [0] * 6
    assert space.enter(0 * x).count_nonzero() == 0
    assert space.describe(2 * x)["radius"] > space.describe(x)["radius"]


def test_flat_space_is_the_limit_of_the_lorentz_one():
    curved, flat = Lorentz().double(), Flat()
    curved.curvature = Bounded("curvature", 1e-7, 1e-8, 1).double()
    q, k, v = (points(2, 2, 5, 8, radius=1, seed=seed) for seed in range(3))
    beta = torch.tensor(0.5, dtype=torch.float64)
    for operation in (lambda s: s.pool(q), lambda s: s.residual(q, k, beta)):
        torch.testing.assert_close(operation(curved), operation(flat), atol=1e-5, rtol=0)
    # The keys' time parts are equal here, and so drop out of the softmax.
    torch.testing.assert_close(
        curved.attend(q, k, v), flat.attend(q, k, v), atol=1e-5, rtol=0
    )


def test_flat_similarity_is_the_cosine():
    x, y = torch.randn(2, 4, 6, dtype=torch.float64)
    torch.testing.assert_close(Flat().similarity(x, y).numpy(), cosine_similarity(x, y))


def test_saturated_cones_are_counted():
    described = Lorentz(0.1).describe(torch.tensor([[0.6, 0], [0.7, 0]]))
    assert described["saturated_cones"] == 0.5


@pytest.mark.parametrize("c", [0, -1])
def test_a_curvature_of_the_other_sign_is_refused_with_the_convention(c):
    with pytest.raises(InputError, match=r"curvature -c .*k is 1/c"):
        Lorentz(c)


@pytest.mark.parametrize("c", [0.05, 11, float("nan")])
def test_a_curvature_out_of_bounds_is_refused(c):
    with pytest.raises(InputError, match=r"from 0\.1 to 10"):
        Lorentz(c)


@pytest.mark.parametrize(("push", "bound"), [(1, 0.1), (-1, 10)])
def test_a_scalar_stays_in_bounds_under_any_optimizer(push, bound):
    scalar = Bounded("c", 1, 0.1, 10)
    optimizer = torch.optim.Adam(scalar.parameters(), lr=50)
    (push * scalar()).backward()
    optimizer.step()
    assert scalar().item() == pytest.approx(bound)
    assert scalar.at_bound()
    assert torch.autograd.grad(scalar(), scalar.log)[0] == pytest.approx(bound)


@given(st.floats(0, 4), st.floats(1e-3, 1), st.integers(0, 99))
def test_points_move_and_carry_their_moments_as_by_geoopt(radius, step, seed):
    ours, theirs = Lorentz().origins(1, 8).manifold, geoopt.Lorentz().double()
    space = points(5, 8, radius=radius, seed=seed)
    x = torch.cat([(1 + space.square().sum(1, keepdim=True)).sqrt(), space], 1)
    u, v = (theirs.proju(x, points(5, 9, radius=1, seed=seed + i)) for i in (1, 2))
    u = step * u / theirs.norm(u, keepdim=True)
    y, moved = ours.retr_transp(x, u, v)
    torch.testing.assert_close(y, theirs.expmap(x, u))
    assert (moved - theirs.transp(x, y, v)).norm() < 1e-6 * moved.norm()
    torch.testing.assert_close(theirs.norm(moved), theirs.norm(v))


@pytest.mark.parametrize("space", [Lorentz(), Flat()], ids=str)
@pytest.mark.parametrize(
    "beta", [0.5, torch.tensor(0.5, dtype=torch.float64), torch.full((6, 1), 0.5)]
)
def test_a_residuals_weight_broadcasts_and_keeps_the_points_type(space, beta):
    x, y = points(8, radius=1).float(), points(6, 8, radius=1, seed=1).float()
    expected = space.residual(x.expand(6, 8), y, torch.tensor(0.5))
    torch.testing.assert_close(space.residual(x, y, beta), expected)


@pytest.mark.parametrize(("rows", "bases"), [((2,), ()), ((), (2,)), ((2,), (1,))])
def test_a_traced_span_broadcasts_as_a_product_does(rows, bases):
    span = Span(points(*rows, 5, 3, radius=1), points(*bases, 3, 8, radius=1))
    torch.compiler.reset()
    traced = torch.compile(Span.vectors, backend="eager", fullgraph=True)
    torch.testing.assert_close(traced(span, torch.float64), span.coordinates @ span.basis)
