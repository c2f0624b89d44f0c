from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

from data_modules import products
from data_modules.products import attention, fast_products

ZEN = {"cpu_name": "AMD EPYC", "avx512_bf16": True}


def permission():
    return torch.backends.mkldnn.matmul.fp32_precision


@pytest.fixture
def cpu(monkeypatch):
    """Make the CPU look like another, whose products are exact unless it `rounds`."""

    def become(capabilities, rounds=False):
        def product(x, y):
            return torch.mm(x.bfloat16().float(), y) if rounds else x

        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
        products._gains.cache_clear()
        with monkeypatch.context() as patch:
            patch.setattr(torch.Tensor, "__matmul__", product)
            products._gains()

    yield become
    products._gains.cache_clear()


@given(st.tuples(*3 * [st.integers(1, 300)]), st.booleans(), st.booleans())
def test_products_and_their_gradients_keep_float32s_precision(sizes, batched, transposed):
    rows, inputs, outputs = sizes
    random = torch.Generator().manual_seed(0)
    x = torch.randn(*[3] * batched, rows, inputs, generator=random)
    y = torch.randn(*[3] * batched, inputs, outputs, generator=random)
    x = x.mT.contiguous().mT if transposed else x

    def results(x, y):
        product = x.requires_grad_() @ y.requires_grad_()
        return product, *torch.autograd.grad(product, (x, y), product.detach())

    expected = results(x.double(), y.double())
    with fast_products("cpu"):
        found = results(x, y)
    for ours, exact in zip(found, expected, strict=True):
        # In bfloat16 it would be some 3e-3.
        assert (ours - exact).norm() < 2e-5 * exact.norm()


@pytest.mark.parametrize(
    ("capabilities", "rounds", "device", "used"),
    [
        (ZEN, False, "cpu", True),
        (ZEN, False, "cuda:0", False),
        (ZEN, True, "cpu", False),
        (ZEN | {"avx512_bf16": False}, False, "cpu", False),
        (ZEN | {"cpu_name": "Intel Xeon"}, False, "cpu", False),
        ({"cpu_name": "Apple M2"}, False, "cpu", False),
    ],
)
def test_onednn_is_used_only_where_it_gains_and_is_exact(
    cpu, capabilities, rounds, device, used
):
    cpu(capabilities, rounds)
    with fast_products(device):
        assert (permission() == "bf16") == used
    assert permission() == "none"


def test_an_error_leaves_pytorchs_settings_as_they_were(cpu):
    cpu(ZEN)
    with pytest.raises(KeyError), fast_products("cpu"):
        raise KeyError
    assert torch.get_float32_matmul_precision() == "highest"


def test_a_programs_own_choice_is_kept(cpu):
    cpu(ZEN)
    with products._using("ieee"), fast_products("cpu"):
        assert permission() == "ieee"


def test_other_threads_leave_the_switch_alone(cpu):
    cpu(ZEN)

    def look():
        with fast_products("cpu"):
            return permission()

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(look).result() == "none"


class Permissions(TorchDispatchMode):
    """Notes the setting under which each product and each attention kernel runs."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func is torch.ops.aten.mm.default or "attention" in str(func):
            self.seen.append(permission())
        return func(*args, **kwargs or {})


def test_attention_alone_stays_with_mkl_forwards_and_backwards(cpu):
    cpu(ZEN)
    x, weight = torch.randn(2, 3, 5, 8), torch.randn(8, 8, requires_grad=True)
    with fast_products("cpu"), Permissions() as mode:
        attention(x @ weight, x, x).sum().backward()
    assert mode.seen == ["bf16", "ieee", "ieee", "bf16"]
    assert permission() == "none"


def test_by_itself_attention_leaves_the_switch_alone():
    x = torch.randn(2, 3, 5, 8, requires_grad=True)
    with Permissions() as mode:
        attention(x, x, x).sum().backward()
    assert mode.seen == ["none", "none"]


@pytest.mark.parametrize("options", [{}, {"scale": 0.1}, {"dropout_p": 0.5}])
def test_attention_is_pytorchs(cpu, options):
    cpu(ZEN)
    parts = [torch.randn(2, 3, 5, 8, requires_grad=True) for _ in range(3)]

    def results(function):
        torch.manual_seed(0)
        mixed = function(*parts, **options)
        return mixed, *torch.autograd.grad(mixed.square().sum(), parts)

    with fast_products("cpu"):
        found = results(attention)
    torch.testing.assert_close(found, results(F.scaled_dot_product_attention))
    assert permission() == "none"
