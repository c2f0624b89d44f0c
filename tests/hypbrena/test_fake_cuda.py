"""Each model's loss under CUDA's autocast, on tensors that have a device but no values.

An operation on such tensors fails if it mixes devices or reads a value. The backward
pass is left out, as autograd asks the driver for its streams.
"""

from dataclasses import replace
from functools import partial

import pytest
import torch
from torch import nn
from torch._subclasses import FakeTensorMode

from data_modules import Batch
from hypbrena.encoders.hypbrain import SPAN_FROM_TOKENS
from hypbrena.geometry import Flat
from hypbrena.objectives import Tokenwise
from hypbrena.tasks import Labels
from tests.helpers import BRENA, SHAPES, random_batch, tiny_task
from tests.hypbrena.baselines.parts import BASELINES, tiny

SPANNED = replace(SHAPES, tokens=SPAN_FROM_TOKENS)
MODELS = {
    "hypbrain": tiny_task,
    "span": partial(tiny_task, shapes=SPANNED),
    "flat-span": partial(tiny_task, Flat, SPANNED),
    "tokenwise": partial(tiny_task, objective=Tokenwise),
    "brena": partial(tiny_task, **BRENA),
    "labels": lambda: labelled(replace(SHAPES, labels=("a", "b"))),
} | {name: partial(tiny, **parts) for name, parts in BASELINES.items()}


def labelled(shapes):
    task = Labels()
    task.build(shapes)
    return task


def on_cuda(x):
    return torch.empty(x.shape, dtype=x.dtype, device="cuda")


@pytest.fixture
def cuda_autocast():
    """`torch.autocast` would switch itself off where there is no GPU."""
    before = torch.get_autocast_dtype("cuda")
    torch.set_autocast_dtype("cuda", torch.bfloat16)
    torch.set_autocast_enabled("cuda", True)
    yield
    torch.set_autocast_enabled("cuda", False)
    torch.set_autocast_dtype("cuda", before)


@pytest.mark.usefixtures("cuda_autocast")
@pytest.mark.parametrize("name", MODELS)
def test_the_loss_stays_on_the_gpu_in_float32_and_reads_no_value(name):
    task = MODELS[name]()
    batch = random_batch(shapes=task.shapes)
    with FakeTensorMode(), torch.no_grad():
        for module in task.modules():
            for key, x in [*module.named_parameters(recurse=False)]:
                setattr(module, key, nn.Parameter(on_cuda(x), x.requires_grad))
            for key, x in [*module.named_buffers(recurse=False)]:
                setattr(module, key, on_cuda(x))
        terms = task.loss_terms(Batch(*map(on_cuda, batch)))
    assert {(x.device.type, x.dtype) for x in terms.values()} == {("cuda", torch.float32)}
