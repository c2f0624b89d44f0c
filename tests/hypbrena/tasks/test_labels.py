import csv
from dataclasses import replace
from functools import partial
from itertools import permutations

import geoopt
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, hamming_loss, roc_auc_score

from data_modules import InputError
from hypbrena.cli import main
from hypbrena.encoders import HypBrain
from hypbrena.geometry import Flat, Lorentz
from hypbrena.metrics import LabelScores
from hypbrena.tasks import Labels
from tests.helpers import HEADS, SHAPES, TINY_LABELS, random_batch, read_results
from tests.reference import hypbrain as printed

WITH_LABELS = replace(SHAPES, labels=("a", "b", "c"))


def scikit_learns(logits, truth):
    both = truth.any(0) & ~truth.all(0)
    columns = [(truth[:, i], logits[:, i]) for i in np.flatnonzero(both)]
    return {
        "map": np.mean([average_precision_score(*each) for each in columns]),
        "auc": np.mean([roc_auc_score(*each) for each in columns]),
        "hamming": hamming_loss(truth, logits > 0),
    }


@given(st.integers(3, 60), st.sampled_from([0.1, 1, 500]), st.integers(0, 999))
def test_metrics_are_scikit_learns_with_ties_large_logits_and_empty_labels(
    images, scale, seed
):
    random = np.random.default_rng(seed)
    truth = random.random((images, 6)) < [0, 0.05, 0.3, 0.6, 0.5, 1]
    truth[:2, 4] = True, False
    logits = scale * (random.integers(-3, 4, truth.shape) + truth)
    metric = LabelScores()
    for rows in (slice(0, 2), slice(2, None)):
        metric.update(
            torch.tensor(logits[rows], dtype=torch.float64), torch.tensor(truth[rows])
        )
    values, expected = metric.compute(), scikit_learns(logits, truth)
    assert {key: float(values[key]) for key in expected} == pytest.approx(
        expected, abs=1e-6
    )


def test_chance_is_the_mean_over_all_rankings_and_predicting_no_label():
    truth = np.array([[1, 0, 0, 0, 0], [1, 1, 0, 1, 0], [0, 0, 0, 0, 0]], bool).T
    ranked = (-np.array([order] * 3, float).T for order in permutations(range(5)))
    every = [scikit_learns(logits, truth) for logits in ranked]
    values = LabelScores()(torch.zeros(5, 3), torch.tensor(truth))
    for key in ("map", "auc", "hamming"):
        assert values[f"chance_{key}"] == pytest.approx(
            np.mean([each[key] for each in every])
        )


def test_no_label_with_both_classes_is_an_error():
    with pytest.raises(InputError, match="undefined"):
        LabelScores()(torch.zeros(3, 2), torch.zeros(3, 2))


def label_task(space):
    torch.manual_seed(0)
    task = Labels(encoder=partial(HypBrain, width=12, heads=HEADS, hidden=16), space=space)
    task.build(WITH_LABELS)
    return task


@pytest.mark.parametrize("c", [0.1, 1, 10])
def test_the_loss_and_its_gradients_are_the_printed_ones(c):
    task = label_task(partial(Lorentz, c)).double()
    batch = random_batch(shapes=WITH_LABELS, dtype=torch.float64)
    with torch.no_grad():
        for points in (task.objective.bases, task.objective.offsets):
            points.copy_(geoopt.Lorentz().projx(points.normal_(0, 0.2)))
        task.space.curvature.project()
    parameters = dict(task.named_parameters())
    logits = printed.label_logits(parameters, batch.responses, batch.subject, HEADS)
    losses = (
        task.loss_terms(batch)["labels"],
        F.binary_cross_entropy(logits.sigmoid(), batch.labels.double()),
    )
    torch.testing.assert_close(*losses)
    gradients = (torch.autograd.grad(loss, [*parameters.values()]) for loss in losses)
    torch.testing.assert_close(*gradients, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("space", [Lorentz, Flat])
def test_the_step_traces_as_one_graph_and_keeps_to_its_device(space):
    task, batch = label_task(space), random_batch(shapes=WITH_LABELS)
    torch.compiler.reset()
    with torch.autocast("cpu", torch.bfloat16):
        traced = torch.compile(task.loss_terms, backend="eager", fullgraph=True)(batch)
        assert traced == task.loss_terms(batch)
    task.to("meta").loss_terms(batch._make(x.to("meta") for x in batch))[
        "labels"
    ].backward()
    assert all(p.grad.is_meta for p in task.parameters())


@pytest.mark.parametrize("space", ["Lorentz", "Flat"])
def test_a_label_run_learns_and_reports_scikit_learns_scores(
    fit, nsd, tmp_path, capsys, space
):
    run = fit(
        nsd, tmp_path, f"--model.space={space}", "--trainer.max_epochs=10", base=TINY_LABELS
    )
    results = read_results(run)
    assert results["mean"]["auc"] > 0.6
    assert results["protocol"]["selection"] == "val/map"
    stored = np.load(run / "scores/sub-02.npz")
    expected = scikit_learns(stored["scores"], stored["truth"])
    assert results["subjects"]["sub-02"] == pytest.approx(expected, abs=1e-6)
    precisions = results["average_precision"]["sub-02"]
    assert list(precisions) == stored["labels"][stored["truth"].any(0)].tolist()
    assert results["labels_scored"]["sub-02"] == len(precisions) <= 48
    assert np.mean(list(precisions.values())) == pytest.approx(expected["map"], abs=1e-6)

    capsys.readouterr()
    main(["test", str(run)])
    assert f"{100 * results['mean']['auc']:.1f}" in capsys.readouterr().out
    main(["predict", str(run), "--top=1"])
    rows = list(csv.DictReader((run / "predictions.csv").read_text().splitlines()))
    assert [row["label"] for row in rows[60:]] == stored["labels"][
        stored["scores"].argmax(1)
    ].tolist()
