"""`hypbrena fit`, and the run folder that it leaves."""

import csv
import json
import re
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
import yaml
from filelock import FileLock
from lightning import Callback

from hypbrena.cli import main
from hypbrena.decoder import Decoder
from hypbrena.encoders import HypBrain
from hypbrena.fitting.configs import presets
from hypbrena.tasks import Task
from tests.data_modules.backbones.test_features import VIT, save_timm
from tests.helpers import (
    TINY,
    TINY_BRENA,
    assert_identical,
    read_results,
    read_weights,
    small_job,
)


def history(run):
    return list(csv.DictReader((run / "metrics.csv").read_text().splitlines()))


def dates(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("[!.]*")}


def test_it_learns_and_its_results_follow_from_its_score_matrices(finished):
    results = read_results(finished)
    assert (results["format"], results["simulated"], results["n_way"]) == (1, True, 60)
    assert results["mean"]["brain_to_image_top1"] > 10 / 60
    assert results["protocol"]["training"] == "joint"
    split = json.loads((finished / "splits.json").read_text())["images"]
    for subject, reported in results["subjects"].items():
        stored = np.load(finished / "scores" / f"{subject}.npz")
        assert {split[name] for name in stored["images"]} == {"test"}
        for direction, axis in (("brain_to_image", 1), ("image_to_brain", 0)):
            hits = stored["scores"].argmax(axis) == np.arange(60)
            assert reported[f"{direction}_top1"] == pytest.approx(hits.mean())
    two_way = [row["two_way"] for row in results["subjects"].values()]
    assert results["mean"]["two_way"] == pytest.approx(np.mean(two_way))


def test_every_output_says_that_it_is_simulated(finished):
    for name in ("config.yaml", "metrics.csv", "report.html"):
        assert "simulated" in (finished / name).read_text()
    assert np.load(finished / "scores/sub-01.npz")["simulated"]
    for name in ("best", "last"):
        checkpoint = torch.load(finished / f"checkpoints/{name}.ckpt", weights_only=True)
        assert (checkpoint["format"], checkpoint["simulated"]) == (1, True)
        assert checkpoint["shapes"]["subjects"] == ("sub-01", "sub-02")


def test_real_data_is_not_called_simulated_and_validation_picks_the_epoch(
    fit, plain, tmp_path, capsys
):
    run = fit(plain, tmp_path / "run", "--trainer.max_epochs=8", "--data.n_way=4")
    said, results = capsys.readouterr().out, read_results(run)
    assert "simulated" not in said + (run / "report.html").read_text() + str(history(run))
    assert "chance" in said
    assert (results["simulated"], results["n_way"]) == (False, 4)
    curve = [float(row["val/two_way"]) for row in history(run)]
    assert results["best_epoch"] == np.argmax(curve) < 7
    assert results["validation"]["mean"]["two_way"] == pytest.approx(max(curve))


def test_the_log_follows_the_geometry_and_a_bound_is_reported(fit, plain, tmp_path, capsys):
    run = fit(plain, tmp_path / "run", "--model.space.curvature=0.1", "--model.lr=1e-6")
    names = {"curvature", "temperature", "loss/contrastive", "loss/entailment", "lr"}
    names |= {"brain/radius", "image/radius", "image/saturated_cones"}
    assert names <= set(history(run)[0])
    assert read_results(run)["bounds_reached"] == ["curvature"]
    assert "curvature sits on its bound" in capsys.readouterr().out


@pytest.mark.parametrize("preset", presets())
def test_every_preset_runs(fit, tmp_path, preset):
    base = small_job(preset, tmp_path / "data")
    run = fit(tmp_path / "data", tmp_path / "run", base=base)
    assert read_results(run)["subjects"]["sub-02"]


def test_the_stored_configuration_repeats_the_run_in_a_new_folder(
    finished, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    main(["fit", "--config", str(finished / "config.yaml")])
    (again,) = (tmp_path / "runs").iterdir()
    assert_identical(read_weights(again), read_weights(finished))
    assert read_results(again) == read_results(finished)


def test_another_seed_changes_the_weights_and_not_the_split(fit, nsd, finished, tmp_path):
    run = fit(nsd, tmp_path, "--seed_everything=1")
    assert read_results(run)["mean"] != read_results(finished)["mean"]
    assert (run / "splits.json").read_text() == (finished / "splits.json").read_text()


def test_flags_win_over_files_and_later_files_over_earlier(fit, plain, tmp_path):
    mine = tmp_path / "mine.yaml"
    mine.write_bytes(
        "\ufeffmodel:\r\n  lr: 5e-1\r\n  weight_decay: 2e-2\r\n  space: Flat\r\n"
        "  encoder: {heads: 2}\r\ndata:\r\n  subjects: 01\r\n".encode()
    )
    run = fit(plain, tmp_path / "run", f"--config={mine}")
    model = yaml.safe_load((run / "config.yaml").read_text())["model"]["init_args"]
    assert (model["lr"], model["weight_decay"]) == (3e-3, 0.02)
    assert model["space"]["class_path"] == "hypbrena.geometry.Flat"
    assert model["encoder"]["init_args"].items() >= {"width": 16, "heads": 2}.items()


def test_a_finished_run_is_left_alone_even_with_its_data_moved(
    fit, nsd, finished, tmp_path, capsys
):
    before = dates(finished)
    fit(shutil.copytree(nsd, tmp_path / "moved"), finished, "--save_every=5")
    assert dates(finished) == before
    assert "Test accuracy" in capsys.readouterr().out


def test_a_file_of_features_is_stored_by_its_full_path_and_may_move(
    fit, plain, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    np.savez("own.npz", **{f"{i:02d}.png": np.cos(i * np.arange(4.0)) for i in range(40)})
    run = fit(plain, tmp_path / "run", "--data.backbone=file:own.npz")
    stored, before = yaml.safe_load((run / "config.yaml").read_text()), dates(run)
    assert stored["data"]["backbone"] == f"file:{tmp_path / 'own.npz'}"
    fit(plain, run, f"--data.backbone=file:{shutil.move('own.npz', 'moved.npz')}")
    assert dates(run) == before


def test_local_weights_are_found_from_any_folder_and_may_move(
    fit, plain, tmp_path, monkeypatch, refusal, capsys
):
    monkeypatch.chdir(tmp_path)
    save_timm(tmp_path / "weights", "vit_tiny_patch16_224", **VIT)
    run = fit(plain, tmp_path / "run", "--data.backbone=timm:local-dir:weights")
    score, moved = f"{100 * read_results(run)['mean']['two_way']:.1f}", tmp_path / "moved"
    monkeypatch.chdir(plain)
    main(["test", str(run)])
    (tmp_path / "weights").rename(moved)
    assert f"{tmp_path / 'weights'} holds no files" in refusal(main, ["test", str(run)])
    main(["test", str(run), flag := f"--data.backbone=timm:local-dir:{moved}"])
    assert score in capsys.readouterr().out
    # A run may have recorded the place among its settings.
    text = (run / "run.json").read_text()
    (run / "run.json").write_text(text.replace('local-dir:"', 'local-dir:weights"'))
    fit(plain, run, flag)
    save_timm(moved, "vit_tiny_patch16_224", **VIT | {"depth": 2})
    assert "fingerprint of the data" in refusal(fit, plain, run, flag)


def test_a_folder_is_never_taken_over(fit, plain, tmp_path, refusal):
    run = fit(plain, tmp_path / "run")
    before = dates(run)
    assert "model.lr (0.003 there, 0.1 here)" in refusal(fit, plain, run, "--model.lr=0.1")
    assert "different configuration" in refusal(fit, plain, run, "--model.space=Flat")
    assert "trainer.callbacks" in refusal(
        fit, plain, run, f"--trainer.callbacks={__name__}.Crash"
    )
    assert "is not a run" in refusal(fit, plain, plain)
    with FileLock(tmp_path / "busy/.lock"):
        assert "in use" in refusal(fit, plain, tmp_path / "busy")
    np.save(plain / "sub-01/responses.npy", np.ones((80, 6)))
    assert "the data has changed" in refusal(fit, plain, run)
    assert dates(run) == before


class Crash(Callback):
    """Stands for a process that is killed when `fuse` more epochs have started."""

    fuse = -1

    def on_train_epoch_start(self, trainer, task):
        Crash.fuse -= 1
        if Crash.fuse == 0:
            raise MemoryError


def test_a_resumed_run_stops_early_where_an_unbroken_one_does(fit, plain, tmp_path):
    options = [f"--trainer.callbacks={__name__}.Crash", "--save_every=0"]
    options += ["--trainer.max_epochs=50", "--model.stop_patience=3"]
    whole = fit(plain, tmp_path / "whole", *options, base=TINY_BRENA)
    assert len(history(whole)) == read_results(whole)["best_epoch"] + 4
    Crash.fuse = len(history(whole))
    with pytest.raises(MemoryError):
        fit(plain, tmp_path / "broken", *options, base=TINY_BRENA)
    broken = fit(plain, tmp_path / "broken", *options, base=TINY_BRENA)
    assert (history(broken), read_results(broken)) == (history(whole), read_results(whole))


def test_a_resumed_run_ends_like_an_unbroken_one(fit, plain, tmp_path, capsys):
    options = [
        f"--trainer.callbacks={__name__}.Crash",
        "--trainer.max_epochs=8",
        "--model.plateau_patience=0",
        "--model.encoder.dropout=0.2",
        "--save_every=0",
    ]
    whole = fit(plain, tmp_path / "whole", *options)
    for fuse in (3, 2, 4):
        Crash.fuse = fuse
        with pytest.raises(MemoryError):
            fit(plain, tmp_path / "broken", *options)
        assert not (tmp_path / "broken/results.json").exists()
    capsys.readouterr()
    broken = fit(plain, tmp_path / "broken", *options)
    assert capsys.readouterr().out.count("Epoch") == 2
    assert len({row["lr"] for row in history(whole)}) > 2
    assert history(broken) == history(whole)
    assert read_results(broken) == read_results(whole)
    for name in ("best", "last"):
        assert_identical(read_weights(broken, name), read_weights(whole, name))


@pytest.mark.usefixtures("unsized")
def test_an_epoch_has_one_row_with_only_what_it_logged(fit, plain, tmp_path, capsys):
    options = [f"--trainer.callbacks={__name__}.Crash", "--save_every=0"]
    options += ["--trainer.max_epochs=9", "--trainer.max_steps=10"]
    options += ["--trainer.check_val_every_n_epoch=2"]
    Crash.fuse = 2
    with pytest.raises(MemoryError):
        fit(plain, tmp_path / "run", *options)
    rows = history(fit(plain, tmp_path / "run", *options))
    assert [int(row["step"]) for row in rows] == [2, 4, 6, 8, 10]
    assert all(row["loss/contrastive"] and row["lr"] for row in rows)
    for name in ("val/two_way", "curvature"):
        assert [row["epoch"] for row in rows if row[name]] == ["1", "3"]
    said = capsys.readouterr().out
    assert re.findall(r"Epoch (\d)  loss.*val/two_way", said) == ["1", "3"]
    assert rows == history(fit(plain, tmp_path / "whole", *options))


def test_a_run_that_stopped_before_its_results_is_not_trained_again(
    fit, nsd, finished, tmp_path, capsys
):
    run = shutil.copytree(finished, tmp_path / "run")
    (run / "results.json").unlink()
    assert read_results(fit(nsd, run)) == read_results(finished)
    assert "Epoch" not in capsys.readouterr().out


def test_a_refit_trains_on_all_training_images_for_the_chosen_epochs(
    fit, nsd, finished, tmp_path
):
    run = fit(nsd, tmp_path, "--refit=true")
    assert_identical(read_weights(run), read_weights(finished))
    first, second = history(run), history(run / "checkpoints/refit")
    assert len(second) == read_results(run)["best_epoch"] + 1
    assert (first[0]["step"], second[0]["step"]) == ("24", "27")  # 378 and 420 trials
    assert read_results(run)["mean"] != read_results(finished)["mean"]


@pytest.mark.parametrize(
    "option",
    [
        "--trainer.max_steps=2",
        "--trainer.precision=bf16-mixed",
        "--trainer.precision=64",
        "--trainer.accumulate_grad_batches=2",
        "--trainer.num_sanity_val_steps=1",
        "--trainer.check_val_every_n_epoch=2",
        "--model.draws=30",
    ],
)
def test_common_trainer_options_still_end_in_a_whole_test(fit, nsd, tmp_path, option):
    results = read_results(fit(nsd, tmp_path, option))
    assert (results["n_way"], len(results["subjects"])) == (60, 2)


def test_weights_that_no_validation_chose_are_not_said_to_be(fit, plain, tmp_path, capsys):
    run = fit(plain, tmp_path / "run", "--trainer.check_val_every_n_epoch=5")
    assert "No validation ran" in capsys.readouterr().out
    assert read_results(run)["protocol"]["selection"] == "last"


class Signal(Callback):
    number = None

    def on_train_epoch_start(self, trainer, task):
        if trainer.current_epoch == 1 and Signal.number:
            signal.raise_signal(Signal.number)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_with_its_status_and_the_way_to_resume(
    fit, plain, tmp_path, capsys, number
):
    options = [f"--trainer.callbacks={__name__}.Signal", "--save_every=0"]
    Signal.number, handlers = (
        number,
        {n: signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM)},
    )
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(SystemExit) as stop:
        fit(plain, tmp_path / "run", *options)
    for each, handler in handlers.items():
        signal.signal(each, handler)
    assert stop.value.code == 128 + number
    assert f"--out {tmp_path / 'run'}" in capsys.readouterr().out
    Signal.number = None
    assert len(history(fit(plain, tmp_path / "run", *options))) == 3


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_test_with_its_status(finished, monkeypatch, number):
    monkeypatch.setattr(Task, "on_test_start", lambda _: signal.raise_signal(number))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(SystemExit, match=str(128 + number)):
            main(["test", str(finished)])
    finally:
        signal.signal(signal.SIGINT, handler)


class Mine(HypBrain):
    """A user's own encoder."""


@pytest.mark.parametrize(
    ("encoder", "library"), [("HypBrain", "bf16"), (f"{__name__}.Mine", "none")]
)
def test_the_packages_models_alone_get_the_fast_products(
    fit, plain, tmp_path, monkeypatch, encoder, library
):
    seen = set()

    def note(module, _):
        if isinstance(module, HypBrain) and next(module.parameters()).is_cpu:
            seen.add(torch.backends.mkldnn.matmul.fp32_precision)

    monkeypatch.setattr("data_modules.products._gains", lambda: True)
    monkeypatch.setattr("hypbrena.report.publish.gather", lambda *_: None)
    options = [TINY[0], f"--model.encoder={encoder}", *TINY[1:], "--trainer.max_epochs=1"]
    with torch.nn.modules.module.register_module_forward_pre_hook(note):
        run = fit(plain, tmp_path / "run", base=options)
        Decoder(run, 1, trust=True, device="cpu").embed_images(plain / "images")
    assert seen == {library}


def test_a_users_class_is_fingerprinted_and_needs_trust_to_load(
    fit, plain, tmp_path, refusal, capsys
):
    run = fit(
        plain,
        tmp_path / "run",
        base=[TINY[0], f"--model.encoder={__name__}.Mine", *TINY[1:]],
    )
    assert f"{__name__}.Mine" in read_results(run)["fingerprint"]
    assert "--trust" in refusal(main, ["test", str(run)])
    main(["test", str(run), "--trust"])
    assert "Test accuracy" in capsys.readouterr().out


@pytest.mark.skipif(sys.platform != "linux", reason="needs transparent huge pages")
def test_a_fresh_process_has_huge_pages_brief_spinning_and_no_chatter(
    plain, tmp_path, monkeypatch
):
    for name in ("THP_MEM_ALLOC_ENABLE", "GOMP_SPINCOUNT", "OMP_WAIT_POLICY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("OMP_DISPLAY_ENV", "verbose")
    # Only with huge pages does a large tensor start at a page's edge.
    script = (
        "import atexit, sys; atexit.register(print, 'Goodbye', file=sys.stderr); "
        "import hypbrena.cli as c; c.main(); import torch; "
        "assert torch.empty(2**26).data_ptr() % 4096 == 0"
    )
    line = ["fit", *TINY, f"--data.root={plain}", f"--out={tmp_path}/run"]
    done = subprocess.run([sys.executable, "-c", script, *line], capture_output=True)
    assert done.returncode == 0
    shown = re.compile(rb"OPENMP DISPLAY ENVIRONMENT BEGIN.*?ENVIRONMENT END", re.DOTALL)
    assert b"GOMP_SPINCOUNT = '1000'" in shown.findall(done.stderr)[0]
    assert shown.sub(b"", done.stderr).strip() == b"Goodbye"


def test_simulate_does_not_import_lightning(tmp_path):
    script = (
        "import sys, hypbrena.cli as c; c.main(); assert 'lightning' not in sys.modules"
    )
    small = ["--sessions=1", "--trials=30", "--subjects=8"]
    subprocess.run(
        [sys.executable, "-c", script, "simulate", "nsd", tmp_path, *small], check=True
    )
    assert len(list(tmp_path.rglob("subj08/**/betas_session*"))) == 1


@pytest.mark.parametrize(
    ("asked", "option"),
    [
        (["--model.help", "Retrieval"], "draws"),
        (["--model.encoder.help=Brena"], "encoder.hidden"),
        (["--config=ridge", "--model.space.help", "Lorentz"], "space.curvature"),
        (["--model.objective.help", "GlobalLocal"], "objective.top_k"),
    ],
)
def test_help_for_a_class_may_follow_a_whole_command(capsys, plain, asked, option):
    with pytest.raises(SystemExit, match="0"):
        main(["fit", f"--data.root={plain}", *asked])
    assert f"--model.{option} " in capsys.readouterr().out


def test_help_for_an_unknown_part_or_for_none_is_refused(refusal):
    assert "name of a class" in refusal(main, ["fit", "--model.encoder.help"])
    assert "Nonesuch" in refusal(main, ["fit", "--model.encoder.help=Nonesuch"])


def test_help_lists_the_presets_and_the_options(capsys):
    with pytest.raises(SystemExit) as stop:
        main(["fit", "--help"])
    assert stop.value.code == 0
    said = capsys.readouterr().out
    assert "--data.backbone" in said
    assert "ridge" in said


@pytest.mark.parametrize("order", [1, -1])
def test_presets_with_one_base_combine_in_any_order(capsys, order):
    with pytest.raises(SystemExit):
        main(
            [
                "fit",
                *["--config=eucbrain", "--config=hypbrain-labels"][::order],
                "--print_config",
            ]
        )
    model = yaml.safe_load(capsys.readouterr().out)["model"]
    assert model["class_path"] == "hypbrena.tasks.Labels"
    assert model["init_args"]["space"]["class_path"] == "hypbrena.geometry.Flat"
    assert model["init_args"]["encoder"]["init_args"]["width"] == 1024


@pytest.mark.parametrize(
    ("options", "hidden"),
    [
        (["--config=brena"], None),
        (["--model.encoder=Brena"], None),
        (["--config=brena-small"], 128),
        (["--config=brena-small", "--model.encoder.hidden", "null"], None),
    ],
)
def test_a_part_has_its_own_defaults_unless_an_option_is_stated(capsys, options, hidden):
    with pytest.raises(SystemExit):
        main(["fit", *options, "--data.window", "-0.1,0.3", "--print_config"])
    config = yaml.safe_load(capsys.readouterr().out)
    assert config["model"]["init_args"]["encoder"]["init_args"]["hidden"] == hidden


@pytest.mark.parametrize(("limit", "steps"), [("1", "1"), ("1.0", "2")])
def test_one_batch_is_not_taken_for_all_of_them(fit, plain, tmp_path, limit, steps):
    run = fit(plain, tmp_path / "run", f"--trainer.limit_train_batches={limit}")
    assert history(run)[0]["step"] == steps


@pytest.mark.parametrize(("share", "refit"), [(1, True), (0.5, False)])
def test_the_recipe_refits_unless_that_would_spoil_a_learning_curve(
    fit, plain, tmp_path, share, refit
):
    features = {f"{i:02d}.png": np.cos(i * np.arange(12.0)) for i in range(40)}
    np.savez(tmp_path / "own.npz", **features)
    base = ["--config=best", f"--data.backbone=file:{tmp_path / 'own.npz'}"]
    run = fit(plain, tmp_path / "run", f"--data.train_fraction={share}", base=base)
    assert read_results(run)["protocol"]["refit"] == refit
    assert torch.load(run / "checkpoints/best.ckpt")["shapes"]["layers"] == 1


def test_a_stop_before_the_first_checkpoint_promises_no_resuming(
    fit, plain, tmp_path, monkeypatch, capsys
):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("hypbrena.fitting.fit.train", interrupt)
    with pytest.raises(SystemExit, match="130"):
        fit(plain, tmp_path / "run")
    assert "Stopped before the first checkpoint" in capsys.readouterr().out


def test_a_test_fraction_that_cannot_apply_is_pointed_out(fit, plain, tmp_path, capsys):
    fit(plain, tmp_path / "run", "--data.test_fraction=0.5")
    assert "--data.test_fraction is not used" in capsys.readouterr().out
