import csv
import json
import shutil
import signal

import numpy as np
import pytest

from hypbrena.cli import main
from hypbrena.runs.history import History
from hypbrena.studies import runner
from hypbrena.studies.comparison import MEAN, compare
from hypbrena.studies.folder import Study
from tests.helpers import read_results, write_plain

pytestmark = pytest.mark.usefixtures("unsized")

RATES = "subjects: [1]\ngrid: {data.batch_size: [16, 32, 64]}"


def records(out):
    return list(csv.DictReader((out / "tables.csv").open(encoding="utf-8")))


def test_an_interrupted_study_finishes_without_redoing_an_epoch(
    study, monkeypatch, tmp_path
):
    epochs = []

    def note(self, trainer, task):
        epochs.append((trainer.datamodule.batch_size, trainer.current_epoch))
        if len(epochs) == 4:
            raise SystemExit

    monkeypatch.setattr(History, "on_train_epoch_start", note)
    with pytest.raises(SystemExit) as stop:
        study(RATES, "--save_every=0")
    assert stop.value.code == 130
    out = study(RATES, "--save_every=0")
    assert epochs == [(16, 0), (16, 1), (32, 0), (32, 1), (32, 1), (64, 0), (64, 1)]
    tables = (out / "tables.md").read_bytes()
    assert tables.count(b"| batch\\_size 64") == 2

    moved = shutil.move(out, tmp_path / "moved")
    study(RATES, "--save_every=0", f"--out={moved}")
    assert len(epochs) == 7
    assert (moved / "tables.md").read_bytes() == tables


def test_sigterm_ends_a_study_with_its_status(study, monkeypatch):
    def terminate(*_):
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(History, "on_train_epoch_start", terminate)
    with pytest.raises(SystemExit, match="143"):
        study("subjects: [1]")


def test_failures_are_reported_and_lose_nothing_else(study, monkeypatch, capsys, tmp_path):
    def crash(self, trainer, task):
        if trainer.datamodule.batch_size == 16:
            raise ZeroDivisionError("a fault in a model")

    monkeypatch.setattr(runner, "write_joint_report", lambda *_: 1 / 0)
    text = RATES + "\nrows: {tokens: {data.tokens: [99]}}"
    with monkeypatch.context() as patch:
        patch.setattr(History, "on_train_epoch_start", crash)
        with pytest.raises(SystemExit) as stop:
            study(text)
    said, out = capsys.readouterr().out, tmp_path / "out"
    assert stop.value.code == 1
    assert "2 of 4 runs failed" in said
    assert "batch-size-16/sub-01-seed0: ZeroDivisionError: a fault in a model" in said
    assert "tokens/sub-01-seed0: --data.tokens is [99]" in said
    assert "The report could not be drawn" in said
    assert "Traceback" in (out / "logs/batch-size-16/sub-01-seed0.log").read_text()
    assert {r["row"] for r in records(out)} == {"batch_size 32", "batch_size 64", "chance"}
    assert "tokens: only 0 of 1 runs finished" in (out / "tables.md").read_text()

    study(RATES)
    assert "batch_size 16" in {r["row"] for r in records(out)}


def test_a_tuning_study_sees_validation_only(study):
    out = study("tuning: true\nsubjects: [1]")
    (run,) = Study.read(out).parts[0].rows[0].runs
    outcome = read_results(run)
    assert "mean" not in outcome
    assert not (run / "scores").exists()
    (found,) = (
        r
        for r in records(out)
        if (r["row"], r["subject"], r["metric"]) == ("mine", MEAN, "two_way")
    )
    assert found["split"] == "validation"
    assert float(found["mean"]) == pytest.approx(
        outcome["validation"]["mean"]["two_way"], abs=1e-5
    )


def test_other_options_data_or_files_are_refused(study, refusal, fmri, tmp_path):
    text, data = "config: ridge\nsubjects: [1]", shutil.copytree(fmri, tmp_path / "data")
    text += "\nrows: {ours: {config: hypbrain}}"
    out = study(text)
    before = {p: p.read_bytes() for p in out.rglob("*") if p.is_file()}
    assert "data.n_way" in refusal(study, text, "--data.n_way=5")
    assert "holds the study 'mine'" in refusal(study, text + "\ntitle: Another")
    assert "is not a study" in refusal(study, text, f"--out={data}")
    first, second = sorted(data.glob("nsddata_betas/**/subj01/**/betas_session*"))
    shutil.copyfile(first, second)
    assert "fingerprint of the data" in refusal(study, text, f"--data.root={data}")
    assert before == {p: p.read_bytes() for p in out.rglob("*") if p.is_file()}


def test_cross_validated_runs_get_intervals(study):
    text = "subjects: [1]\noptions: {data.folds: 2}"
    study(text)
    found = Study.read(study(text))
    (run,) = found.parts[0].rows[0].runs
    score = compare(found, found.parts[0]).lines[0].scores["two_way"][MEAN]
    assert score.low < score.value == read_results(run)["mean"]["two_way"] < score.high


def test_a_run_on_several_devices_is_a_subprocess(study, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    out = study("subjects: [1]", "--trainer.devices=2")
    assert "Training on 2 × cpu" in (out / "logs/mine/sub-01-seed0.log").read_text()
    assert "mine" in {r["row"] for r in records(out)}


def test_runs_with_other_settings_never_share_a_row(study, refusal):
    text, other = "subjects: each", "--trainer.max_epochs=1"
    out = study(text, "--seeds=0,1", "--data.subjects=1")
    for more in (
        ("--seeds=2", "--data.subjects=1"),
        ("--seeds=2", "--data.subjects=1", "--dry-run"),
        ("--seeds=0", "--data.subjects=2"),
    ):
        assert "max_epochs (2 there, 1 here)" in refusal(study, text, other, *more)
    left_out = "subjects: leave-one-out", "--seeds=2", "--data.subjects=1"
    assert "data.held_out" in refusal(study, *left_out)
    assert len(list(out.glob("runs/*/*"))) == 2

    study(text, "--seeds=0,1,2", "--dry-run")
    last = out / "runs/mine/sub-01-seed1/run.json"
    last.write_text(last.read_text().replace('max_epochs": 2', 'max_epochs": 7'))
    assert "seed1 holds a run with a different" in refusal(study, text, "--seeds=0,1")


def test_everyone_is_trained_on_and_the_chosen_are_scored(study):
    text = "rows: {new: {subjects: new}, all: {subjects: everyone}}"
    found = Study.read(study(text, "--data.subjects=5"))
    study(text, "--data.subjects=5", "--seeds=0,1", "--dry-run")
    scores = read_results(found.parts[0].rows[1].runs[0])["subjects"]
    assert list(scores) == ["sub-01", "sub-02", "sub-05"]
    comparison = compare(found, found.parts[0])
    assert comparison.subjects == ["sub-05"]
    assert comparison.lines[1].scores["two_way"][MEAN].value == scores["sub-05"]["two_way"]
    assert comparison.lines[1].differences


def test_runs_on_other_files_of_features_are_told_apart(fit, refusal, tmp_path):
    root = write_plain(tmp_path / "data", [("sub-01", 6), ("sub-02", 6)])
    for name, factor in (("a", 1), ("b", 2)):
        own = {f"{i:02d}.png": np.cos(factor * i * np.arange(4.0)) for i in range(40)}
        np.savez(tmp_path / f"{name}.npz", **own)
        rows = "one: {data.backbone: pixels}, "
        rows += f"two: {{data.backbone: 'file:{tmp_path}/{name}.npz'}}"
        text = f"title: T\nconfig: ridge\nsubjects: each\nrows: {{{rows}}}"
        (tmp_path / f"{name}.yaml").write_text(text)

    def study(name, subject):
        options = [f"--data.root={root}", f"--data.subjects={subject}"]
        main(["study", f"{tmp_path}/{name}.yaml", *options, f"--out={tmp_path}/out"])

    study("a", 1)
    assert "other files for its backbone" in refusal(study, "b", 2)
    study("a", 2)

    first = tmp_path / "out/runs/two/sub-01-seed0"
    identity = json.loads((first / "run.json").read_text())
    del identity["settings"]["data.split_version"]
    (first / "run.json").write_text(json.dumps(identity))
    for name in "ab":
        base = ["--config=ridge", f"--data.backbone=file:{tmp_path}/{name}.npz"]
        other = fit(root, tmp_path / name, "--data.subjects=1", base=base)
        main(["report", str(first), str(other), f"--out={other}.html"])
        page = (tmp_path / f"{name}.html").read_text()
        assert ("data.backbone is" in page) == (name == "b")
        assert "split_version is" not in page


def test_any_rows_run_on_other_data_is_refused(refusal, tmp_path):
    root = write_plain(tmp_path / "data", [("sub-01", 6), ("sub-02", 6)])

    def study(*names):
        ways = {"a": 2, "b": 3}
        rows = {n: {"data.backbone": "pixels", "data.n_way": ways[n]} for n in names}
        content = {"title": "T", "config": "ridge", "subjects": "each", "rows": rows}
        (file := tmp_path / "study.yaml").write_text(json.dumps(content))
        main(["study", str(file), f"--data.root={root}", f"--out={tmp_path}/out"])

    study("a")
    np.save(file := root / "sub-02/responses.npy", np.load(file)[:, ::-1])
    study("b")
    for order in ("ab", "ba"):
        assert "a/sub-02-seed0 was made with other content" in refusal(study, *order)
