"""Adding a subject to a trained run."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from data_modules import BrainDataModule
from hypbrena.cli import main
from tests.helpers import (
    TINY,
    TINY_LABELS,
    assert_identical,
    read_results,
    read_weights,
    write_plain,
)


def add(base, out, *options):
    main(["fit", f"--base={base}", f"--out={out}", "--trainer.accelerator=cpu", *options])
    return out


def scores(run, subject):
    return np.load(run / "scores" / f"{subject}.npz")["scores"]


@pytest.fixture(scope="module")
def base(fit, nsd, tmp_path_factory):
    return fit(
        nsd, tmp_path_factory.mktemp("base"), "--data.subjects=2", "--trainer.max_epochs=6"
    )


@pytest.mark.parametrize("model", [TINY, TINY_LABELS], ids=["retrieval", "labels"])
def test_freezing_leaves_the_shared_weights_and_the_others_scores(
    fit, nsd, tmp_path, model
):
    base = fit(
        nsd, tmp_path / "base", "--data.subjects=2", "--data.train_fraction=0.9", base=model
    )
    run = add(base, tmp_path / "new", "--data.subjects=1")
    before, after = read_weights(base), read_weights(run)
    assert_identical(
        {
            name: after[name][: len(x)] if x.ndim else after[name]
            for name, x in before.items()
        },
        before,
    )
    assert after["objective.offsets"][1, 1:].abs().max() > 0
    np.testing.assert_array_equal(scores(run, "sub-02"), scores(base, "sub-02"))
    results = read_results(run)
    assert list(results["validation"]["subjects"]) == ["sub-01"]
    assert results["subjects"]["sub-02"] == read_results(base)["subjects"]["sub-02"]


@pytest.mark.usefixtures("unsized")
def test_freezing_keeps_the_local_scores_weight(fit, tmp_path):
    root = write_plain(tmp_path / "data", [("sub-01", 6), ("sub-02", 6)])
    local = ["--config=hypbrain-small", "--config=hypbrain-local", *TINY[1:]]
    options = ["--model.objective.top_k=2", "--trainer.max_epochs=1", "--data.subjects=1"]
    base = fit(root, tmp_path / "base", *options, "--test=false", base=local)
    # A weight that validation could not choose again.
    best = torch.load(path := base / "checkpoints/best.ckpt")
    torch.save(best | {"choices": {"alpha": [0.7]}}, path)
    main(["test", str(base)])
    for every in (1, 2):
        validation = f"--trainer.check_val_every_n_epoch={every}"
        run = add(base, tmp_path / f"new-{every}", "--data.subjects=2", validation)
        assert read_results(run)["choices"]["alpha"] == [0.7]
        np.testing.assert_array_equal(scores(run, "sub-01"), scores(base, "sub-01"))
    tuned = add(base, tmp_path / "tuned", "--data.subjects=2", "--freeze=false")
    assert read_results(tuned)["choices"]["alpha"] != [0.7]


def test_a_fraction_of_the_data_teaches_the_new_subject_and_needs_no_base_afterwards(
    base, tmp_path, capsys
):
    copy = shutil.copytree(base, tmp_path / "base")
    run = add(
        copy, tmp_path / "new", "--data.train_fraction=0.5", "--trainer.max_epochs=12"
    )
    results = read_results(run)
    found = results["data"]["subjects"]
    assert (found["sub-01"]["train_images"], found["sub-02"]["train_images"]) == (63, 126)
    assert results["mean"] == results["subjects"]["sub-01"]
    assert results["mean"]["two_way"] > 0.75
    main(["fit", f"--config={run / 'config.yaml'}", f"--out={tmp_path / 'again'}"])
    assert read_results(tmp_path / "again") == results
    shutil.rmtree(copy)
    capsys.readouterr()
    main(["test", str(run)])
    (mean,) = (x for x in capsys.readouterr().out.splitlines() if "mean of the new" in x)
    assert mean.endswith(f"{100 * results['mean']['two_way']:.1f}")


def test_fine_tuning_moves_the_shared_weights_but_not_the_others_own(base, tmp_path):
    before, after = read_weights(base), read_weights(add(base, tmp_path, "--freeze=false"))
    assert not torch.equal(
        after["objective.image_head.weight"], before["objective.image_head.weight"]
    )
    name = "encoder.tokenizer.maps.0.weight"
    assert_identical(after[name], before[name])
    assert_identical(after["objective.offsets"][:1], before["objective.offsets"])


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ("--data.subjects=2", "already has sub-02"),
        ("--data.split_seed=1", "data.split_seed 0, not 1"),
        ("--data.voxels=7777", "--data.voxels is 7777"),
        ("--data.grid=1", "data.grid"),
        ("--data.roi=V1", "data.roi"),
        ("--data.normalisation=none", "data.normalisation"),
        ("--data.sessions=1", "data.sessions"),
        ("--model.encoder.width=8", "model.encoder.width 16, not 8"),
        ("--model.objective.offsets=false", "do not fit this model"),
        ("--model.encoder.heads=2", "heads"),
        ("--model.space=Flat", "space"),
        ("--base=nowhere", "nowhere holds no run"),
    ],
)
def test_what_does_not_fit_the_base_run_is_refused(
    base, tmp_path, refusal, option, expected
):
    assert expected in refusal(add, base, tmp_path / "new", option)
    assert not (tmp_path / "new").exists()


def test_a_refitted_base_or_other_recordings_of_its_subjects_are_refused(
    fit, simulation, nsd, base, tmp_path, refusal
):
    refitted = fit(nsd, tmp_path / "refitted", "--data.subjects=2", "--refit=true")
    assert "without --refit" in refusal(add, refitted, tmp_path / "new")
    replace(simulation, signal=2).write(tmp_path / "other")
    assert "files of sub-02" in refusal(
        add, base, tmp_path / "new", f"--data.root={tmp_path / 'other'}"
    )


def test_only_the_test_images_of_inherited_subjects_are_encoded(nsd):
    added = BrainDataModule(nsd, subjects=1, inherited={"sub-02": 1})
    assert added.image_names == BrainDataModule(nsd, subjects=1).image_names
