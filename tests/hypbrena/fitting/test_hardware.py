"""The choice of the fast path, with a GPU's presence pretended."""

import pytest
import torch
from lightning.fabric.utilities import device_parser

from hypbrena.fitting.hardware import choose_hardware
from hypbrena.graph import GraphStrategy

DEFAULTS = {
    "accelerator": "auto",
    "precision": None,
    "devices": 1,
    "num_nodes": 1,
    "plugins": None,
    "strategy": "auto",
    "accumulate_grad_batches": 1,
}


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: True)
    monkeypatch.setattr(device_parser, "_get_all_available_gpus", lambda **_: [0, 1])


@pytest.mark.parametrize(("devices", "index"), [(1, 0), ("1", 0), ([1], 1)])
def test_one_gpu_gets_bfloat16_and_replay(two_gpus, devices, index):
    chosen, _ = choose_hardware(DEFAULTS | {"devices": devices}, graph=True)
    assert chosen["precision"] == "bf16-mixed"
    assert isinstance(chosen["strategy"], GraphStrategy)
    assert chosen["strategy"].root_device == torch.device("cuda", index)


@pytest.mark.parametrize(
    "change",
    [
        {"accelerator": "cpu"},
        {"devices": 2},
        {"devices": "auto"},
        {"num_nodes": 2},
        {"strategy": "ddp"},
        {"accumulate_grad_batches": 2},
        {"precision": "16-mixed"},
    ],
    ids=str,
)
def test_what_replay_cannot_do_takes_lightnings_own_path(two_gpus, change):
    chosen, manner = choose_hardware(DEFAULTS | change, graph=True)
    assert "strategy" not in chosen
    assert manner.startswith("eagerly")


@pytest.mark.parametrize("devices", ["1,0", [1, 0], [1]], ids=str)
def test_work_in_one_process_stays_on_the_first_gpu_named(two_gpus, devices):
    chosen, _ = choose_hardware(DEFAULTS | {"devices": devices}, graph=True, alone=True)
    assert (chosen["devices"], chosen["strategy"]) == ([1], "auto")
