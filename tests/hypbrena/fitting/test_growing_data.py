"""A run keeps its split when a subject who saw other images joins its data set."""

import json
import shutil

import numpy as np
import pytest

from data_modules import BrainDataModule
from hypbrena.cli import main
from tests.helpers import read_results, write_plain


def write_subject(root, name, images, **columns):
    (root / name).mkdir(exist_ok=True)
    rows = ([f"{i:02d}.png", *(str(cell(i)) for cell in columns.values())] for i in images)
    lines = map(",".join, [["image", *columns], *rows])
    (root / name / "trials.csv").write_text("\n".join(lines))
    noise = np.random.default_rng(0).normal(size=(len(images), 6))
    np.save(root / name / "responses.npy", noise)


def split_of(run):
    return json.loads((run / "splits.json").read_text())["images"]


@pytest.fixture
def root(tmp_path):
    root = write_plain(tmp_path / "data", (), images=100)
    write_subject(root, "sub-01", range(80))
    return root


def grow(root, run, **options):
    write_subject(root, "sub-02", range(55, 100))
    drawn = BrainDataModule(root, subjects=1, **options).selection.split
    assert drawn != split_of(run)


@pytest.mark.parametrize("options", [{}, {"folds": 3, "fold": 2}], ids=["split", "fold"])
def test_it_is_tested_and_resumed_as_before(fit, root, tmp_path, capsys, options):
    flags = [f"--data.{name}={value}" for name, value in options.items()]
    run = fit(root, tmp_path / "run", "--data.subjects=1", *flags)
    split, scores = split_of(run), read_results(run)["mean"]
    grow(root, run, **options)
    capsys.readouterr()
    main(["test", str(run)])
    assert f"{100 * scores['two_way']:.1f}" in capsys.readouterr().out
    (run / "results.json").unlink()
    fit(root, run, "--data.subjects=1", *flags)
    assert (split_of(run), read_results(run)["mean"]) == (split, scores)


def test_it_is_a_base_for_the_new_subject(fit, root, tmp_path):
    base, run = fit(root, tmp_path / "base"), tmp_path / "new"
    grow(root, base)
    main(["fit", f"--base={base}", f"--out={run}", "--trainer.accelerator=cpu"])
    assert split_of(base).items() < split_of(run).items()
    before, after = (np.load(r / "scores/sub-01.npz")["scores"] for r in (base, run))
    np.testing.assert_array_equal(after, before)
    assert "kept from an earlier draw" in read_results(run)["data"]["protocol"]
    shutil.rmtree(base)
    main(["validate", str(run)])


def test_but_not_if_its_split_cuts_through_the_new_subjects_runs(
    fit, root, tmp_path, refusal
):
    base = fit(root, tmp_path / "base")
    write_subject(root, "sub-02", range(80), run=lambda i: i // 8)
    message = refusal(main, ["fit", f"--base={base}", f"--out={tmp_path / 'new'}"])
    assert "sub-02: the split puts" in message
    assert "Train all subjects together" in message


def test_a_table_that_states_another_split_is_still_refused(fit, root, tmp_path, refusal):
    write_subject(root, "sub-01", range(80), split=lambda i: "test" if i < 9 else "train")
    run = fit(root, tmp_path / "run")
    write_subject(root, "sub-01", range(80), split=lambda i: "test" if i > 70 else "train")
    assert "fingerprint of the data" in refusal(main, ["test", str(run)])
    assert "fingerprint of the data" in refusal(fit, root, run)
