"""Folds that differ in size or in their labels, in `results.json` and in the report."""

from itertools import combinations, permutations
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from hypbrena.report.record import Record
from hypbrena.report.sections import add_figures
from hypbrena.runs import scores as stored_scores
from hypbrena.runs.folder import Run
from hypbrena.runs.pooling import pool
from hypbrena.runs.results import table

TOP1 = "brain_to_image_top1"
SIZES = 3, 6
TEST, ALONE, VALIDATION = (
    [np.random.default_rng(seed).normal(size=(n, n)) + np.eye(n) for n in SIZES]
    for seed in range(3)
)


def top1(matrices, n_way):
    """The mean over the queries, of the mean over every draw of distractors."""
    return np.mean(
        [
            np.mean([row[i] > max(x) for x in combinations(np.delete(row, i), n_way - 1)])
            for matrix in matrices
            for i, row in enumerate(matrix)
        ]
    )


def retrieval(matrix, ranked):
    n = len(matrix)
    own = {TOP1: top1([matrix], n), "two_way": top1([matrix], 2)}
    ranks = [[int((x >= x[i]).sum()) for i, x in enumerate(m)] for m in (matrix, matrix.T)]
    found = {"subjects": {"a": own}, "mean": own, "n_way": n, "draws": 0}
    found["chance"] = {TOP1: 1 / n, "two_way": 0.5}
    return found | ({"ranks": {"a": ranks}} if ranked else {})


@pytest.fixture
def pooled(tmp_path, monkeypatch):
    """A run from its folds' scores and the arrays of their files."""
    monkeypatch.setattr(stored_scores, "permutation_test", lambda *_: 1)

    def make(folds):
        run = Run(tmp_path)
        rest = "simulated protocol parameters seeds device precision versions fingerprint"
        for i, (scores, arrays) in enumerate(folds, 1):
            (path := run.fold(i).scores("a")).parent.mkdir(parents=True)
            np.savez(path, images=np.arange(n := len(arrays["scores"])), **arrays)
            data = {"inherited": [], "subjects": {"a": {"test_images": n}}}
            more = {"best_epoch": 0, "bounds_reached": [], "data": data}
            run.write(run.fold(i).results, dict.fromkeys(rest.split()) | more | scores)
        return Record(run, pool([run.fold(i + 1) for i in range(len(folds))]))

    return make


def unequal(ranked):
    return [
        (
            retrieval(test, ranked)
            | {"without_local": retrieval(alone, ranked)}
            | {"validation": retrieval(validation, ranked)},
            {"scores": test},
        )
        for test, alone, validation in zip(TEST, ALONE, VALIDATION, strict=True)
    ]


def drawn(record, name):
    """The first panel of one of the report's figures."""
    found = {}
    page = SimpleNamespace(shows_stimuli=False, add=lambda *_: 0, table=lambda *_, **__: 0)
    page.figure = lambda name, _, *how: found.update({name: how})
    add_figures(page, record, stimuli=False)
    draw, *data = found[name]
    return draw(*data).axes[0]


def test_all_scores_are_among_as_many_as_the_smallest_fold_has(pooled):
    results = pooled(unequal(ranked=True)).results
    assert results["mean"][TOP1] == pytest.approx(top1(TEST, 3))
    assert results["without_local"]["mean"][TOP1] == pytest.approx(top1(ALONE, 3))
    validation = results["validation"]
    expected = np.mean([top1([fold], 3) for fold in VALIDATION])
    assert validation["mean"][TOP1] == pytest.approx(expected)
    assert validation["chance"][TOP1] == pytest.approx(1 / 3)
    assert table("Validation", validation).title.endswith(" 3-way")


@pytest.mark.parametrize("ranked", [True, False])
def test_so_are_the_folds_bars(pooled, ranked):
    axes = drawn(pooled(unequal(ranked)), "folds")
    expected = [top1(own, 3) for own in (TEST[:1], TEST[1:], TEST)]
    assert [bar.get_width() / 100 for bar in axes.patches] == pytest.approx(expected)


def test_scores_that_were_stored_without_ranks_state_their_span(pooled):
    record = pooled(unequal(ranked=False))
    for part in ("without_local", "validation"):
        del record.results[part]["largest_n_way"]
    title, _, rows = table("Test", record.scores)
    assert (title, rows[1][0]) == ("Test accuracy in %, 3-way", "global alone, 3- to 6-way")
    assert table("", record.scores_on("validation")).title.endswith(" 3- to 6-way")
    untested = Record(record.run, {k: v for k, v in record.results.items() if k != "mean"})
    assert drawn(untested, "folds").get_xlabel() == "two-way (%)"


@pytest.fixture
def labelled(pooled):
    """Two folds, of which one scores x and y, and the other y and z."""
    folds = []
    for truth, scored in (
        ([[1, 1, 0], [0, 1, 0], [0, 0, 0]], "xy"),
        ([[0, 1, 1], [0, 0, 1], [0, 0, 1], [0, 0, 0]], "yz"),
    ):
        own = {"map": 0.5}
        scores = {"subjects": {"a": own}, "mean": own, "chance": own}
        scores["labels_scored"] = {"a": len(scored)}
        scores["average_precision"] = {"a": dict.fromkeys(scored, 0.5)}
        arrays = {"scores": truth, "truth": np.array(truth, bool), "labels": [*"xyz"]}
        folds.append((scores | {"validation": scores}, arrays))
    return pooled(folds)


def test_a_labels_chance_is_that_of_all_rankings_in_the_folds_that_score_it(labelled):
    def guess(*truth):
        orders = set(permutations(truth))
        return np.mean([average_precision_score(x, range(len(x))) for x in orders])

    y = (guess(1, 1, 0) + guess(1, 0, 0, 0)) / 2
    (marks,) = drawn(labelled, "labels").lines
    assert marks.get_xdata() / 100 == pytest.approx([guess(1, 0, 0), y, guess(1, 1, 1, 0)])


def test_the_title_counts_a_folds_labels(labelled):
    results = labelled.results
    assert "on the 2 labels" in table("Test", results).title
    del results["labels_by_fold"]
    assert "on the 2 labels" in table("Test", labelled.scores).title
    results["labels_by_fold"] = [{"a": 3}, {"a": 1}, {"a": 2}]
    assert "on the 1 to 3 labels" in table("Test", results).title


def test_a_mean_without_a_base_runs_subjects_is_named_so_throughout(tmp_path):
    scores = retrieval(TEST[0], ranked=False)
    scores["subjects"]["old"] = scores["mean"]
    data = {"inherited": ["old"]}
    record = Record(Run(tmp_path), scores | {"validation": scores, "data": data})
    assert drawn(record, "subjects").get_yticklabels()[-1].get_text() == "mean of the new"
    assert table("", record.scores_on("validation")).rows[2][0] == "mean of the new"
