"""W&B runs, offline, read back with W&B's own tool."""

import csv
import json
import re
import shutil
import subprocess
import sys

import pytest
import wandb
from lightning import Callback

from hypbrena.cli import main
from hypbrena.tracking import tracker
from hypbrena.tracking.dashboard import workspace
from tests.helpers import TINY_LABELS, read_results


@pytest.fixture(scope="module", autouse=True)
def private_folders(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in ("CONFIG", "CACHE", "DATA"):
            patch.setenv(f"WANDB_{name}_DIR", str(tmp_path_factory.mktemp("wandb")))
        yield
        wandb.teardown()


def inspect(folder, *options):
    command = [sys.executable, "-m", "wandb", "leet", "inspect", "--json", *options, folder]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def parts(run):
    return sorted((run / "wandb").glob("offline-run-*"), key=lambda p: p.stat().st_mtime_ns)


def logged(folder):
    """Each logged row."""
    records = map(json.loads, inspect(folder).splitlines())
    return [record["history"]["item"] for record in records if "history" in record]


class Crash(Callback):
    armed = False

    def on_train_epoch_start(self, trainer, task):
        if Crash.armed and trainer.current_epoch == 2:
            Crash.armed = False
            raise MemoryError


@pytest.fixture(scope="module")
def resumed(fit, nsd, tmp_path_factory):
    run = tmp_path_factory.mktemp("tracked")
    options = ["--wandb", "--save_every=0", f"--trainer.callbacks={__name__}.Crash"]
    Crash.armed = True
    with pytest.raises(MemoryError):
        fit(nsd, run, *options)
    return fit(nsd, run, *options)


@pytest.fixture(scope="module")
def labelled(fit, nsd, tmp_path_factory):
    run = tmp_path_factory.mktemp("labelled")
    return fit(nsd, run, "--wandb=true", "--wandb_images=true", base=TINY_LABELS)


def table(run):
    (path,) = parts(run)[-1].rglob("*.table.json")
    return json.loads(path.read_text())


def test_a_resumed_run_is_one_run_with_each_epoch_once(resumed):
    first, second = parts(resumed)
    assert len({path.name for path in resumed.glob("wandb/offline-*/*.wandb")}) == 1
    *epochs, final = logged(first) + logged(second)
    with (resumed / "metrics.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["_step"] for row in epochs] == [0, 1, 2]
    for sent, written in zip(epochs, rows, strict=True):
        assert written.pop("data") == "simulated"
        assert {key: sent[key] for key in written} == {
            key: float(value) for key, value in written.items()
        }
    results = read_results(resumed)
    assert final["test/two_way"] == results["mean"]["two_way"]
    assert final["test/sub-02/two_way"] == results["subjects"]["sub-02"]["two_way"]
    config = json.loads(inspect(second, "--summary"))["config"]
    assert (config["model.lr"], config["simulated"]) == (3e-3, True)


def test_what_a_killed_process_may_have_lost_is_sent_again(fit, plain, tmp_path):
    def die(self, status):
        """W&B's buffer goes with the process."""
        self.remote.finish(status)
        shutil.rmtree(self.run.path / "wandb")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tracker.Tracker, "finish", die)
        run = fit(plain, tmp_path / "run", "--wandb")
    (run / "results.json").unlink()
    (part,) = parts(fit(plain, run, "--wandb"))
    assert [row["_step"] for row in logged(part)] == [0, 1, 2, 3]


def test_runs_log_every_key_that_the_dashboard_plots(resumed, labelled):
    rows = [row for run in (resumed, labelled) for row in logged(parts(run)[-1])]
    keys = {key.removesuffix("._type") for row in rows for key in row}
    dashboard = workspace("someone", "something")
    assert dashboard._to_model().project == "something"
    for panel in (panel for section in dashboard.sections for panel in section.panels):
        named = [*getattr(panel, "y", ()), *getattr(panel, "metrics", ())]
        named += [panel.table_name] if hasattr(panel, "table_name") else []
        if pattern := getattr(panel, "metric_regex", None):
            named += [key for key in keys if re.search(pattern, key)]
        assert named
        assert {*named, getattr(panel, "x", "epoch")} <= keys


def test_the_table_has_the_runs_own_matches(resumed):
    main(["predict", str(resumed)])
    with (resumed / "predictions.csv").open() as file:
        best = list(csv.DictReader(file))[:5]
    subject, shown, rank, *matches = table(resumed)["data"][0]
    assert (subject, shown) == (best[0]["subject"], best[0]["shown"])
    assert (rank, matches) == (int(best[0]["rank_of_shown"]), [r["image"] for r in best])
    assert len(table(resumed)["data"]) == 2 * tracker.RESPONSES


def test_stimuli_are_logged_only_on_request(resumed, labelled):
    assert ".png" in inspect(parts(labelled)[0])
    assert not any(".png" in inspect(part) for part in parts(resumed))


@pytest.mark.parametrize("login", [False, True])
def test_without_a_login_or_a_server_it_goes_offline_and_says_so(
    monkeypatch, messages, login
):
    def init(mode="online"):
        if mode == "online":
            raise wandb.errors.CommError("no answer")
        return mode

    monkeypatch.setattr(wandb.setup().settings, "mode", "online")
    monkeypatch.setattr(wandb, "login", lambda prompt, verify: login and not prompt)
    monkeypatch.setattr(wandb, "init", init)
    assert tracker._connect({}) == "offline"
    assert ("no answer" if login else "wandb login") in messages[0]


def test_the_dashboard_needs_a_login(refusal):
    assert "wandb login" in refusal(main, ["dashboard"])


def test_a_missing_extra_gives_its_install_command(
    fit, plain, tmp_path, refusal, monkeypatch
):
    monkeypatch.setitem(sys.modules, "wandb", None)
    command = 'pip install "wandb>=0.32" "wandb-workspaces>='
    assert command in refusal(fit, plain, tmp_path / "run", "--wandb")
    study = ["study", "brena-k", f"--data.root={plain}", f"--out={tmp_path / 'study'}"]
    assert command in refusal(main, [*study, "--wandb"])
    assert not (tmp_path / "study").exists()
