"""`validate`, `test` and `predict` on a finished run."""

import csv
import errno
import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import yaml

from hypbrena.cli import main
from hypbrena.tasks import Task
from tests.helpers import read_results, write_plain


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "moved run")


def printed_mean(capsys):
    (line,) = (x for x in capsys.readouterr().out.splitlines() if x.startswith("mean"))
    return [float(cell) / 100 for cell in line.split()[1:]]


def test_a_moved_run_gives_its_own_scores_from_an_empty_cache(run, cache, capsys):
    before = read_results(run)
    for command, stored in (("test", before), ("validate", before["validation"])):
        main([command, str(run)])
        assert printed_mean(capsys) == pytest.approx(
            list(stored["mean"].values()), abs=6e-4
        )
    main(["test", str(run), "--data.n_way", "2"])
    assert printed_mean(capsys)[0] == pytest.approx(before["mean"]["two_way"], abs=6e-4)
    assert read_results(run) == before


@pytest.mark.parametrize("refit", ["--refit=false", "--refit=true"])
def test_a_tuning_run_is_tested_only_when_asked(fit, plain, tmp_path, capsys, refit):
    run = fit(plain, tmp_path / "tuning", refit, "--test=false")
    assert "Test accuracy" not in capsys.readouterr().out
    assert "mean" not in read_results(run)
    main(["test", str(run), "--data.n_way=2"])
    assert "These scores are not stored" in capsys.readouterr().out
    assert not (run / "scores").exists()
    main(["test", str(run)])
    assert read_results(run) == read_results(fit(plain, tmp_path / "whole", refit))
    assert "Test accuracy" in (run / "report.html").read_text()


@pytest.mark.parametrize(
    ("device", "flags", "expected"),
    [("cpu", [], "bf16-mixed"), ("cuda", ["--trainer.accelerator=cpu"], "32-true")],
)
def test_a_runs_precision_holds_only_on_its_own_kind_of_device(
    run, monkeypatch, device, flags, expected
):
    stored = read_results(run) | {"device": device, "precision": "bf16-mixed"}
    (run / "results.json").write_text(json.dumps(stored))
    with_gpu, used = SimpleNamespace(cuda=SimpleNamespace(is_available=lambda: True)), []
    monkeypatch.setattr("hypbrena.fitting.rescore.torch", with_gpu)
    monkeypatch.setattr(
        Task, "on_validation_epoch_start", lambda task: used.append(task.trainer.precision)
    )
    main(["validate", str(run), *flags])
    assert used == [expected]


def test_predictions_rank_the_stored_scores(run):
    main(["predict", str(run), "--top", "3"])
    rows = list(csv.DictReader((run / "predictions.csv").read_text().splitlines()))
    stored = np.load(run / "scores/sub-02.npz")
    best = stored["images"][np.argsort(-stored["scores"])[:, :3]]
    assert [
        row["image"] for row in rows if row["subject"] == "sub-02"
    ] == best.ravel().tolist()
    assert all(
        (r["image"] == r["shown"]) == (r["rank"] == r["rank_of_shown"]) for r in rows
    )
    assert {row["data"] for row in rows} == {"simulated"}


def test_users_text_stays_text(fit, plain, tmp_path, refusal):
    (plain / "images/39.png").rename(plain / "images/=1+1.png")
    table = plain / "sub-01/trials.csv"
    table.write_text(table.read_text().replace("39.png", "=1+1.png"))
    (plain / "sub-01").rename(plain / "sub-<b>[red]")
    run = fit(plain, tmp_path / "<i>run")
    page = (run / "report.html").read_text()
    assert "sub-&lt;b&gt;[red]" in page
    assert "<b>" not in page
    assert "<i>" not in page
    main(["predict", str(run)])
    assert ",'=1+1.png," in (run / "predictions.csv").read_text()
    assert ",=1+1" not in (run / "predictions.csv").read_text()
    assert "exists already" in refusal(
        main, ["predict", str(run), "--out", str(run / "config.yaml")]
    )


def test_the_data_may_move_but_not_change(fit, plain, tmp_path, refusal, capsys):
    run = fit(plain, tmp_path / "run")
    moved = plain.rename(tmp_path / "moved")
    assert "--data.root" in refusal(main, ["test", str(run)])
    main(["test", str(run), "--data.root", str(moved)])
    assert "Test accuracy" in capsys.readouterr().out
    np.save(moved / "sub-01/responses.npy", np.ones((80, 6)))
    assert "has changed" in refusal(main, ["test", str(run), "--data.root", str(moved)])


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("encoder", {"class_path": "planted.Encoder"}),
        ("encoder", "planted.Encoder"),
        ("space.class_path", "planted.Space"),
    ],
)
def test_a_run_cannot_import_code_without_trust(
    run, tmp_path, monkeypatch, refusal, key, value
):
    (tmp_path / "planted.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    config = yaml.safe_load((run / "config.yaml").read_text())
    config["trainer"]["callbacks"] = [{"class_path": "planted.Callback"}]
    (run / "config.yaml").write_text(yaml.safe_dump(config))
    main(["validate", str(run)])
    del config["model"]["init_args"][key.partition(".")[0]]
    config["model"]["init_args"][key] = value
    (run / "config.yaml").write_text(yaml.safe_dump(config))
    assert "--trust" in refusal(main, ["test", str(run)])
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("device", ["planted.X", {"class_path": "planted.X"}])
def test_nor_can_its_results(run, tmp_path, monkeypatch, device):
    (tmp_path / "planted.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    with_gpu = SimpleNamespace(cuda=SimpleNamespace(is_available=lambda: True))
    monkeypatch.setattr("hypbrena.fitting.rescore.torch", with_gpu)
    (run / "results.json").write_text(json.dumps(read_results(run) | {"device": device}))
    main(["validate", str(run)])
    assert not (tmp_path / "ran").exists()


def test_a_bad_checkpoint_is_refused_and_never_run(run, trap, refusal):
    path = run / "checkpoints/best.ckpt"
    checkpoint = torch.load(path, weights_only=True)
    torch.save(checkpoint | {"format": 2}, path)
    assert "format 2" in refusal(main, ["test", str(run)])
    torch.save(checkpoint | {"state_dict": {}}, path)
    assert "do not fit" in refusal(main, ["test", str(run)])
    torch.save(checkpoint | {"extra": trap}, path)
    assert "best.ckpt cannot be read" in refusal(main, ["test", str(run)])
    assert not trap.path.exists()
    path.write_bytes(path.read_bytes()[:999])
    assert "best.ckpt cannot be read" in refusal(main, ["test", str(run)])


def test_a_folder_that_is_no_finished_run(tmp_path, refusal):
    assert "results.json is missing" in refusal(main, ["test", str(tmp_path)])


@pytest.mark.parametrize(
    ("option", "value", "column", "cells"),
    [
        ("split_by", "image", "run", [i // 8 for i in range(40)]),
        ("split_version", 1, "concept", ["n/a"] * 12 + [*range(28)]),
    ],
)
def test_a_run_from_before_an_option_keeps_its_split(
    option, value, column, cells, fit, tmp_path, capsys, refusal
):
    root, flag = write_plain(tmp_path / "data", split=False), f"--data.{option}={value}"
    rows = (f"{i % 40:02d}.png,{cells[i % 40]}" for i in range(80))
    (root / "sub-01/trials.csv").write_text("\n".join([f"image,{column}", *rows]))
    run = fit(root, tmp_path / "run", flag)
    config = yaml.safe_load((run / "config.yaml").read_text())
    identity = json.loads((run / "run.json").read_text())
    # The version came last.
    for name in {option, "split_version"}:
        del config["data"][name], identity["settings"][f"data.{name}"]
    (run / "config.yaml").write_text(yaml.safe_dump(config))
    (run / "run.json").write_text(json.dumps(identity))
    main(["validate", str(run)])
    (run / "results.json").unlink()
    message = refusal(fit, root, run)
    assert "fingerprint of the data" in message
    assert "--data.split_version 1" in message
    fit(root, run, flag)
    capsys.readouterr()
    main(["test", str(run)])
    assert f"{100 * read_results(run)['mean']['two_way']:.1f}" in capsys.readouterr().out


def test_a_run_that_cannot_be_written_to_gets_a_next_step(run, monkeypatch, refusal):
    def barred(path, *_):
        raise PermissionError(errno.EACCES, "Permission denied", str(path))

    monkeypatch.setattr("hypbrena.fitting.rescore.write_rankings", barred)
    message = refusal(main, ["predict", str(run)])
    assert (
        "predictions.csv'. Check the permissions. To write elsewhere, give --out" in message
    )
