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


def add(base, out):
    main(["fit", f"--base={base}", f"--out={out}", "--trainer.accelerator=cpu"])
    return out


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
    add(base, run)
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
    assert "without --base" in refusal(add, base, tmp_path / "new")


def test_nor_if_it_leaves_the_new_subject_no_validation(fit, root, tmp_path, refusal):
    base = fit(root, tmp_path / "base")
    spared = [int(name[:2]) for name, side in split_of(base).items() if side != "val"]
    write_subject(root, "sub-02", spared)
    assert "too few images" in refusal(add, base, tmp_path / "new")


def test_runs_that_no_draw_could_keep_whole_get_a_caution(fit, root, tmp_path):
    write_subject(root, "sub-01", range(80), run=lambda i: i // 8)
    base = fit(root, tmp_path / "base")
    write_subject(root, "sub-02", range(80), run=lambda i: i % 10)
    (caution,) = read_results(add(base, tmp_path / "new"))["data"]["cautions"]
    assert caution.startswith("sub-02")
    assert "fit each alone" in caution


def test_a_base_whose_images_have_changed_places_is_refused(fit, root, tmp_path, refusal):
    base = fit(root, tmp_path / "base")
    write_subject(root, "sub-02", range(80))
    by_side = {side: root / "images" / name for name, side in split_of(base).items()}
    trained, tested = (by_side[side].read_bytes() for side in ("train", "test"))
    by_side["train"].write_bytes(tested)
    by_side["test"].write_bytes(trained)
    assert "fingerprint of the data" in refusal(add, base, tmp_path / "new")


def test_a_new_subjects_copies_do_not_rename_its_images(fit, root, tmp_path):
    base = fit(root, tmp_path / "base")
    shutil.copytree(root / "images", tmp_path / "copies")
    (tmp_path / "copies").rename(root / "images/0")
    write_subject(root, "sub-02", range(80))
    table = root / "sub-02/trials.csv"
    table.write_text(table.read_text().replace("\n", "\n0/"))
    assert split_of(add(base, tmp_path / "new")) == split_of(base)


def test_a_finished_cross_validation_is_left_alone(fit, root, tmp_path, refusal):
    run = fit(root, tmp_path / "run", "--data.folds=2")
    results = read_results(run)
    grow(root, run / "folds/1", folds=2, fold=1)
    assert "own --data.subjects sub-01" in refusal(fit, root, run, "--data.folds=2")
    fit(root, run, "--data.folds=2", "--data.subjects=1")
    assert read_results(run) == results
    (run / "results.json").unlink()
    assert "who have joined" in refusal(
        fit, root, run, "--data.folds=2", "--data.subjects=1"
    )


FIRST = {"split": lambda i: "test" if i < 9 else "train"}
LAST = {"split": lambda i: "test" if i > 70 else "train"}
RUNS = {"run": lambda i: i // 8}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (FIRST, LAST),
        (FIRST, {}),
        (FIRST | RUNS, RUNS),
        ({}, LAST),
        ({}, RUNS),
        ({}, {"concept": RUNS["run"]}),
    ],
)
def test_a_change_of_its_own_table_is_refused(fit, root, tmp_path, refusal, before, after):
    write_subject(root, "sub-01", range(80), **before)
    run = fit(root, tmp_path / "run", "--trainer.max_epochs=1")
    write_subject(root, "sub-01", range(80), **after)
    assert "fingerprint of the data" in refusal(main, ["test", str(run)])
    assert "fingerprint of the data" in refusal(fit, root, run, "--trainer.max_epochs=1")


def test_a_damaged_split_is_named(fit, root, tmp_path, refusal):
    run = fit(root, tmp_path / "run")
    (run / "splits.json").write_text('{"format": 1}')
    assert "splits.json cannot be read" in refusal(main, ["test", str(run)])


@pytest.mark.parametrize("mixed", [False, True])
def test_a_run_of_the_second_rules_resumes_if_they_gave_the_same_split(
    fit, root, tmp_path, refusal, mixed
):
    write_subject(root, "sub-01", range(80), **RUNS)
    write_subject(root, "sub-02", range(80), run=lambda i: i % 10 if mixed else i // 8)
    options = ["--data.subjects=1", "--data.split_version=2"]
    results = read_results(run := fit(root, tmp_path / "run", *options))
    main(["validate", str(run)])
    (run / "results.json").unlink()
    if mixed:
        assert "--data.split_version 2" in refusal(fit, root, run, options[0])
    assert read_results(fit(root, run, *options[: 1 + mixed])) == results


def test_tables_and_reports_tell_which_splits_cut_through_runs(root, tmp_path):
    write_subject(root, "sub-01", range(80), **RUNS)
    write_subject(root, "sub-02", range(80), run=lambda i: i % 10)
    rows = {"alone": {"subjects": "each"}, "joint": {"subjects": "together"}}
    (file := tmp_path / "study.yaml").write_text(
        json.dumps({"config": "ridge", "rows": rows})
    )
    out = tmp_path / "out"
    main(
        [
            "study",
            str(file),
            f"--data.root={root}",
            "--data.backbone=pixels",
            f"--out={out}",
        ]
    )
    assert "may be too high: joint. " in (out / "tables.md").read_text()
    for page in (pages := [*out.glob("runs/*/*/report.html")]):
        assert ("the split puts" in page.read_text()) == (page.parts[-3] == "joint")
    assert len(pages) == 3
