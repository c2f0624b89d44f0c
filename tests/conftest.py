import functools
import logging
import os
from unittest.mock import patch

import pytest
import torch
from hypothesis import settings
from lightning.fabric.utilities import registry

from data_modules.simulators.nsd import SimulatedNSD
from data_modules.simulators.things_eeg import SimulatedThingsEEG
from data_modules.simulators.things_layouts import write_things_eeg
from hypbrena.cli import main
from tests.helpers import TINY, write_plain

# geoopt 0.5.1, the tests' reference, asks for TorchScript, which torch 2.16 has removed.
with patch("torch.jit.script", lambda function: function, create=True):
    import geoopt  # noqa: F401

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
settings.load_profile("seeded")


def pytest_configure():
    os.environ["HF_HUB_OFFLINE"] = "1"
    os.environ |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
    os.environ["HYPBRENA_FIGURES"] = "0"
    # The tests' tensors are tiny, and the cores are shared between test processes.
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session", autouse=True)
def shared_cache(tmp_path_factory):
    os.environ["HYPBRENA_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def spared_waits():
    """No test cuts the power or installs a plugin, which each `Trainer` would look for."""
    with (
        patch("os.fsync", lambda descriptor: None),
        patch.object(registry, "entry_points", functools.cache(registry.entry_points)),
    ):
        yield


@pytest.fixture
def unsized(monkeypatch):
    """Leave out `fit`'s check of memory, for a test that fits one model many times."""
    monkeypatch.setattr("hypbrena.fitting.fit.check_fits", lambda *_: None)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache for one test."""
    monkeypatch.setenv("HYPBRENA_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def simulation():
    return SimulatedNSD(subjects=(1, 2), sessions=2, trials=300, signal=4)


@pytest.fixture(scope="session")
def nsd(tmp_path_factory, simulation):
    """Simulated raw NSD. Copy it before changing it."""
    root = tmp_path_factory.mktemp("nsd")
    simulation.write(root)
    return root


@pytest.fixture(scope="session")
def nsd_plain(tmp_path_factory, simulation):
    """The same recording in the plain layout."""
    root = tmp_path_factory.mktemp("nsd-plain")
    simulation.write(root, "plain")
    return root


@pytest.fixture(scope="session")
def things(tmp_path_factory):
    """A tiny simulated THINGS-EEG2 in any layout. Copy it before changing it."""
    simulation = SimulatedThingsEEG((1,), concepts=2, test_images=4, test_repeats=2)

    @functools.cache
    def root(layout):
        write_things_eeg(simulation, folder := tmp_path_factory.mktemp(layout), layout)
        return folder

    return root


@pytest.fixture
def plain(tmp_path):
    return write_plain(tmp_path / "data")


@pytest.fixture(scope="session")
def fit():
    """Run `hypbrena fit` in this process, and give the run's folder."""

    def run(root, out, *options, base=TINY):
        main(["fit", *base, f"--data.root={root}", f"--out={out}", *options])
        return out

    return run


@pytest.fixture(scope="session")
def finished(fit, nsd, tmp_path_factory):
    """A finished run. Copy it before changing it."""
    return fit(nsd, tmp_path_factory.mktemp("run"))


@pytest.fixture
def refusal(capsys):
    """Call a command that must end in a message with no traceback, and give that."""

    def run(command, *arguments, **options):
        with pytest.raises(SystemExit) as stop:
            command(*arguments, **options)
        message = capsys.readouterr().err
        assert stop.value.code == 2
        assert "Traceback" not in message
        return message

    return run


@pytest.fixture
def messages(caplog):
    """The texts that the packages log, at the level that a command shows."""
    texts, handler = [], logging.Handler()
    handler.emit = lambda record: texts.append(record.getMessage())
    loggers = [logging.getLogger(name) for name in ("hypbrena", "data_modules")]
    for logger in loggers:
        caplog.set_level(logging.INFO, logger.name)
        logger.addHandler(handler)
    yield texts
    for logger in loggers:
        logger.removeHandler(handler)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.fixture
def trap(tmp_path):
    """An object that creates the file `trap.path` if it is unpickled."""
    return Trap(tmp_path / "ran")
