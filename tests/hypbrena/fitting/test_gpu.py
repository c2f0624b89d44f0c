"""Whole commands on a GPU, with its defaults, against the CPU or an unbroken run."""

import shutil

import numpy as np
import pytest
import torch

from hypbrena.cli import main
from hypbrena.fitting.configs import presets
from tests.helpers import TINY, TINY_BRENA, read_results, read_weights, small_job
from tests.hypbrena.baselines.test_presets import Crash
from tests.hypbrena.cli.test_retrieve import retrieve, stored

pytestmark = pytest.mark.gpu

GPU = "--trainer.accelerator=auto"


def scores(run, subject="sub-02"):
    return stored(run, subject)[0]


def assert_alike(ours, theirs):
    """bfloat16 moves a score by a small share of the scores' spread."""
    assert np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > 0.99


@pytest.mark.parametrize("preset", presets())
def test_every_preset_is_replayed_and_its_weights_score_alike_on_the_cpu(
    fit, tmp_path, monkeypatch, capsys, preset
):
    base = [*small_job(preset, tmp_path / "data"), "--data.batch_size=8", "--test=false"]
    run = fit(tmp_path / "data", tmp_path / "gpu", base=base)
    said, results = capsys.readouterr().out, read_results(run)
    assert results["device"] == "cuda"
    assert results["protocol"]["closed_form"] or "with the step replayed" in said
    assert "Note:" not in said.replace("Note: The learned", "")
    copy = shutil.copytree(run, tmp_path / "cpu")
    main(["test", str(run)])
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    main(["test", str(copy)])
    assert_alike(scores(run), scores(copy))


@pytest.mark.parametrize("preset", ["best", "ridge"])
def test_a_solved_model_is_the_cpus(fit, nsd, tmp_path, preset):
    base = [f"--config={preset}", "--data.backbone=pixels", "--data.grid=2"]
    gpu = fit(nsd, tmp_path / "gpu", base=base)
    cpu = fit(nsd, tmp_path / "cpu", "--trainer.accelerator=cpu", base=base)
    np.testing.assert_allclose(scores(gpu), scores(cpu), atol=0.01 * scores(cpu).std())


@pytest.mark.parametrize("base", [TINY, TINY_BRENA], ids=["hypbrain", "brena"])
@pytest.mark.parametrize("streams", [False, True], ids=["held", "streamed"])
def test_a_resumed_run_ends_like_an_unbroken_one(
    fit, nsd, tmp_path, monkeypatch, base, streams
):
    base = [*base, GPU, f"--trainer.callbacks={Crash.__module__}.Crash", "--save_every=0"]
    whole = fit(nsd, tmp_path / "whole", base=base)
    monkeypatch.setattr("data_modules.brain.must_stream", lambda *_: streams)
    Crash.epoch = 2
    with pytest.raises(MemoryError):
        fit(nsd, tmp_path / "broken", base=base)
    broken = fit(nsd, tmp_path / "broken", base=base)
    assert_alike(scores(broken), scores(whole))
    ours, theirs = (read_weights(run, "last") for run in (broken, whole))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=2e-3)


def test_a_new_subject_leaves_the_others_scores(fit, nsd, tmp_path):
    base = fit(nsd, tmp_path / "base", "--data.subjects=2", GPU)
    main(["fit", f"--base={base}", f"--out={tmp_path / 'new'}", "--data.subjects=1"])
    np.testing.assert_array_equal(scores(tmp_path / "new"), scores(base))
    assert read_results(tmp_path / "new")["mean"]["two_way"] > 0.6


@pytest.mark.parametrize("base", [TINY, TINY_BRENA], ids=["hypbrain", "brena"])
def test_retrieve_gives_the_runs_own_scores(fit, plain, tmp_path, base):
    run = fit(plain, tmp_path / "run", GPU, base=base)
    expected, names = stored(run)
    gallery = [f"--gallery={plain / 'images'}", "--subject=1", "--top=40"]
    rows = retrieve(run, plain / "sub-01", *gallery)
    found = {(row["response"], row["image"]): float(row["score"]) for row in rows}
    assert_alike(np.array([[found[a, b] for b in names] for a in names]), expected)


def test_a_studys_workers_share_a_gpu(nsd, tmp_path):
    (tmp_path / "study.yaml").write_text("config: hypbrain-small\nsubjects: each\n")
    options = [f"--data.root={nsd}", f"--out={tmp_path / 'out'}", *TINY[1:], GPU]
    main(["study", str(tmp_path / "study.yaml"), *options, "--seeds=0", "--workers=2"])
    runs = [read_results(path.parent) for path in tmp_path.glob("out/**/results.json")]
    assert [run["device"] for run in runs] == ["cuda"] * 2
    assert all(run["mean"]["two_way"] > 0.6 for run in runs)
