import pytest

from data_modules.simulators.nsd import SimulatedNSD
from hypbrena.cli import main
from hypbrena.studies import runner
from hypbrena.studies.command_line import CommandLine
from hypbrena.studies.plan import plan
from hypbrena.studies.spec import read_spec
from tests.helpers import TINY


@pytest.fixture(autouse=True)
def reports(monkeypatch):
    """The folders whose reports were asked for. Drawing them is tested with the report."""
    folders = []
    monkeypatch.setattr(runner, "write_joint_report", lambda own, *_: folders.extend(own))
    return folders


@pytest.fixture(scope="session")
def fmri(tmp_path_factory):
    """Three simulated subjects, of different sizes."""
    root = tmp_path_factory.mktemp("fmri")
    SimulatedNSD(subjects=(1, 2, 5), sessions=2, trials=150, signal=4).write(root)
    return root


@pytest.fixture
def study(tmp_path, fmri):
    """Run a study, given as YAML, at a tiny size. Gives its folder."""

    def run(text, *options):
        (file := tmp_path / "mine.yaml").write_text(text, encoding="utf-8")
        places = [f"--data.root={fmri}", f"--out={tmp_path / 'out'}"]
        main(["study", str(file), *TINY, "--trainer.max_epochs=2", *places, *options])
        return tmp_path / "out"

    return run


@pytest.fixture
def planned(tmp_path, fmri):
    """The plan of a study, given as YAML, with `(name, value)` pairs of options."""

    def run(text, *pairs):
        (file := tmp_path / "mine.yaml").write_text(text, encoding="utf-8")
        given = CommandLine([("data.root", str(fmri)), *pairs])
        return plan(read_spec(str(file)), given, tmp_path / "out")

    return run
