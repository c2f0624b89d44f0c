"""Cross-validation through `fit`."""

import json
import shutil

import numpy as np
import pytest

from hypbrena.cli import main
from hypbrena.ranking import DIRECTIONS
from tests.helpers import TINY_BRENA, TINY_LABELS, read_results
from tests.recordings import write_stream

RIDGE = ["--config=ridge", "--data.backbone=pixels"]


def matrices(run, subject):
    folds = sorted(run.glob(f"folds/*/scores/{subject}.npz"))
    return [dict(np.load(path)) for path in folds]


@pytest.fixture(scope="module")
def pooled(fit, nsd_plain, tmp_path_factory):
    return fit(nsd_plain, tmp_path_factory.mktemp("pooled"), "--data.folds=3", base=RIDGE)


def test_every_image_is_tested_once_and_the_scores_are_pooled(pooled, nsd_plain):
    results, folds = read_results(pooled), matrices(pooled, "sub-01")
    tested = [name for fold in folds for name in fold["images"]]
    table = (nsd_plain / "sub-01/trials.csv").read_text().splitlines()[1:]
    assert sorted(tested) == sorted({row.split(",")[0] for row in table})
    below = [
        np.mean(np.delete(row, i) < row[i])
        for fold in folds
        for i, row in enumerate(fold["scores"])
    ]
    assert results["subjects"]["sub-01"]["two_way"] == pytest.approx(np.mean(below))
    assert results["n_way"] == min(
        len(fold["images"]) for s in results["subjects"] for fold in matrices(pooled, s)
    )
    assert (results["folds"], results["p_value"]) == (3, 1e-4)
    assert "cross-validation" in results["protocol"]["split"].casefold()
    assert "simulated" in (pooled / "report.html").read_text()


def test_an_interrupted_one_repeats_no_fold(fit, nsd_plain, pooled, tmp_path, refusal):
    run = shutil.copytree(pooled, tmp_path / "run")
    (run / "results.json").unlink()
    shutil.rmtree(run / "folds/3")
    first = (run / "folds/1/results.json").stat().st_mtime_ns
    assert "data.folds" in refusal(fit, nsd_plain, run, "--data.folds=4", base=RIDGE)
    fit(nsd_plain, run, "--data.folds=3", base=RIDGE)
    assert read_results(run) == read_results(pooled)
    assert (run / "folds/1/results.json").stat().st_mtime_ns == first


def test_its_models_are_its_folds(pooled, refusal, capsys):
    for command, *options in (["predict"], ["test", "--data.n_way=2"]):
        assert str(pooled / "folds/1") in refusal(main, [command, str(pooled), *options])
    main(["test", str(pooled / "folds/2")])
    two_way = read_results(pooled / "folds/2")["mean"]["two_way"]
    assert f"{100 * two_way:.1f}" in capsys.readouterr().out


def test_a_later_test_pools_the_folds_as_fit_does(fit, nsd_plain, pooled, tmp_path, capsys):
    run = fit(nsd_plain, tmp_path, "--data.folds=3", "--test=false", base=RIDGE)
    main(["test", str(run / "folds/2")])
    assert "mean" not in read_results(run)
    capsys.readouterr()
    main(["test", str(run)])
    assert read_results(run) == read_results(pooled)
    last_table = capsys.readouterr().out.rpartition("Test accuracy")[2]
    assert f"{100 * read_results(pooled)['mean']['two_way']:.1f}" in last_table
    assert "Test accuracy" in (run / "report.html").read_text()


@pytest.mark.parametrize("test", ["true", "false"])
def test_labels_and_tuning(fit, plain, tmp_path, test):
    run = fit(plain, tmp_path / "run", "--data.folds=2", f"--test={test}", base=TINY_LABELS)
    results, folds = read_results(run), [read_results(run / f"folds/{i}") for i in (1, 2)]
    assert ("p_value" in results) == (test == "true")
    if test == "false":
        results, *folds = (each["validation"] for each in (results, *folds))
    mean = np.mean([fold["mean"]["auc"] for fold in folds])
    assert results["mean"]["auc"] == pytest.approx(mean)


def test_leaving_a_run_out_is_named_for_what_it_is(fit, tmp_path, capsys):
    write_stream(tmp_path / "data", images=12, runs=3, shared=True)
    run = fit(tmp_path / "data", tmp_path / "run", "--data.folds=runs", base=RIDGE)
    assert "seen in training" in read_results(run)["protocol"]["split"]
    assert "seen in training" in capsys.readouterr().out
    assert [len(fold["images"]) for fold in matrices(run, "sub-01")] == [12] * 3


def test_several_devices_are_refused(fit, plain, tmp_path, refusal):
    options = ["--data.folds=2", "--trainer.devices=2"]
    assert "--data.fold " in refusal(fit, plain, tmp_path / "run", *options)


def test_a_run_from_before_an_option_is_not_taken_for_one_with_it(
    fit, plain, tmp_path, refusal
):
    run = fit(plain, tmp_path / "run", base=RIDGE)
    identity = json.loads((run / "run.json").read_text())
    del identity["settings"]["data.folds"]
    (run / "run.json").write_text(json.dumps(identity))
    fit(plain, run, base=RIDGE)
    assert "data.folds" in refusal(fit, plain, run, "--data.folds=2", base=RIDGE)


def test_the_global_score_alone_is_pooled_too(fit, plain, tmp_path, capsys):
    run = fit(plain, tmp_path / "run", "--data.folds=2", base=TINY_BRENA)
    pooled, *folds = (read_results(x)["without_local"] for x in (run, *run.glob("folds/*")))
    expected = np.mean([fold["mean"]["two_way"] for fold in folds])
    assert pooled["mean"]["two_way"] == pytest.approx(expected)
    assert "global alone" in capsys.readouterr().out
    fold = read_results(run / "folds/1")
    for part in (fold, fold["validation"]):
        for own in (part, part["without_local"]):
            firsts = (np.array(own["ranks"]["sub-01"]) == 1).mean(1)
            scores = own["subjects"]["sub-01"]
            assert firsts == pytest.approx([scores[f"{d}_top1"] for d in DIRECTIONS])
