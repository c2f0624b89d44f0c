"""The baselines' networks: as printed, of their described size, under the contract."""

from dataclasses import replace
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from data_modules import InputError, Shapes
from hypbrena.baselines import AtmS, MindEye, Nice, NiceGA, NiceSA, Ubp
from hypbrena.geometry import Flat
from tests.helpers import assert_identical, random_batch
from tests.hypbrena import test_models as contract
from tests.hypbrena.baselines.parts import BASELINES, SHAPES, tiny, without_dropout
from tests.reference import baselines as printed

EEG = [Nice, NiceSA, NiceGA, AtmS]


def linear(inputs, outputs):
    return inputs * outputs + outputs


def head(inputs, width):
    return linear(inputs, width) + linear(width, width) + 2 * width


TSCONV = linear(25, 40) + 80 + linear(40 * 63, 40) + 80 + linear(40, 40)
NICE = TSCONV + head(1440, 768)
LAYER = 3 * linear(250, 248) + linear(248, 250) + linear(250, 256) + linear(256, 250) + 1000
BACKBONE = (
    linear(15_724, 4096) + 4 * linear(4096, 4096) + 5 * 8192 + linear(4096, 257 * 768)
)
PROJECTOR = linear(768, 2048) + linear(2048, 2048) + linear(2048, 768) + 2 * (768 + 4096)


@pytest.mark.parametrize(
    ("encoder", "response", "target", "count"),
    [
        (Nice, (63, 250), (1, 768), NICE),
        (NiceSA, (63, 250), (1, 768), NICE + 500 + 3 * (linear(63, 63) + 126)),
        (NiceGA, (63, 250), (1, 768), NICE + 250 * 250 + 3 * 250),
        (
            AtmS,
            (63, 250),
            (1, 1024),
            linear(250, 250) + 750 + LAYER + TSCONV + head(1440, 1024),
        ),
        (Ubp, (17, 250), (1, 1024), head(4250, 1024)),
        (Ubp, (17, 250), (16, 768), head(4250, 768) + linear(768, 16 * 768)),
        (MindEye, (15_724,), (257, 768), BACKBONE + PROJECTOR),
    ],
)
def test_each_has_the_parameters_of_its_description(encoder, response, target, count):
    with torch.device("meta"):
        model = encoder(Shapes(("sub-01",), response, *target), Flat())
    assert sum(p.numel() for p in model.parameters()) == count


def nice(ours, x, subject=None):
    return printed.head(ours.head, printed.tsconv(ours.tsconv, x))


PRINTED = {
    Nice: nice,
    NiceSA: lambda m, x, _: nice(m, x + printed.channel_attention(m.across[0], x)),
    NiceGA: lambda m, x, _: nice(m, x + printed.graph_attention(m.across[0], x)),
    AtmS: lambda m, x, subject: nice(m, printed.atm_tokens(m, x, subject)),
    Ubp: lambda m, x, _: printed.head(m.head, x.flatten(1)),
    MindEye: lambda m, x, subject: printed.mindeye(m, x.flatten(1), subject),
}


@pytest.mark.parametrize("encoder", PRINTED)
@torch.no_grad()
def test_outputs_are_the_printed_ones(encoder):
    torch.manual_seed(0)
    shapes = replace(SHAPES, response=(5, 250), tokens=3 if encoder is MindEye else 1)
    options = {"width": 16, "hidden": 12} if encoder is MindEye else {}
    model = without_dropout(encoder(shapes, Flat(), **options)).double()
    for parameter in model.parameters():
        parameter += 0.1 * torch.randn_like(parameter)
    inputs = random_batch(shapes=shapes, dtype=torch.float64)[:2]
    expected = PRINTED[encoder](model, *inputs)
    torch.testing.assert_close(model(*inputs), expected, rtol=1e-5, atol=1e-5)


@given(
    st.sampled_from([*EEG, Ubp]), st.integers(1, 4), st.integers(2, 300), st.integers(1, 3)
)
def test_they_size_themselves_from_the_shapes(encoder, channels, times, tokens):
    shapes = replace(SHAPES, response=(channels, times), tokens=tokens)
    outputs = encoder(shapes, Flat(), width=5)(*random_batch(2, shapes=shapes)[:2])
    assert outputs.shape == (2, tokens, shapes.features)
    assert outputs.isfinite().all()


@pytest.mark.parametrize(
    ("encoder", "changes", "message"),
    [
        *((each, {"response": (20,)}, "time course.*mindeye or ridge") for each in EEG),
        (MindEye, {"held_out": ("sub-02",)}, "sub-02 would never be trained"),
        (MindEye, {"tokens": 576, "features": 1024}, "2,415,919,104 weights.*--data.grid"),
    ],
)
def test_impossible_shapes_are_refused(encoder, changes, message):
    with pytest.raises(InputError, match=message):
        encoder(replace(SHAPES, **changes), Flat())


@pytest.mark.parametrize("held_out", [(), ("sub-02",)])
def test_atm_tells_subjects_apart_unless_one_is_held_out(held_out):
    model = AtmS(replace(SHAPES, held_out=held_out), Flat()).eval()
    responses, subject, *_ = random_batch(shapes=SHAPES)
    assert torch.equal(model(responses, subject), model(responses, 1 - subject)) == bool(
        held_out
    )


def test_frozen_batch_norms_keep_their_statistics():
    model = Nice(SHAPES, Flat()).requires_grad_(False)
    before = {name: value.clone() for name, value in model.state_dict().items()}
    model(*random_batch(shapes=SHAPES)[:2])
    assert_identical(model.state_dict(), before)


@pytest.mark.parametrize("parts", BASELINES.values(), ids=BASELINES)
@pytest.mark.parametrize(
    "check",
    [
        partial(
            contract.test_every_parameter_gets_a_gradient_from_any_batch, response=(4, 5)
        ),
        contract.test_an_embedding_depends_on_its_own_row_and_side_alone,
        contract.test_casting_copying_and_reloading_keep_the_model,
        contract.test_the_step_traces_as_one_graph,
        partial(contract.test_the_step_keeps_to_its_device_and_reads_no_value, None),
    ],
    ids=["gradients", "rows", "copies", "traces", "device"],
)
def test_the_shared_contract_holds(parts, check, monkeypatch):
    monkeypatch.setattr(contract, "SHAPES", SHAPES)
    monkeypatch.setattr(contract, "tiny_task", tiny)
    monkeypatch.setattr(contract, "random_batch", partial(random_batch, shapes=SHAPES))
    check(parts)
