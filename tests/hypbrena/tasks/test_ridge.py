import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.preprocessing import normalize

from data_modules import BrainDataModule, InputError, Shapes
from hypbrena import tasks
from tests.helpers import read_results, write_plain

RIDGE = ["--config=ridge", "--data.backbone=pixels", "--trainer.accelerator=cpu"]


@pytest.mark.parametrize("voxels", [6, 50], ids=["tall", "wide"])
def test_scores_and_the_chosen_penalty_are_scikit_learns(fit, tmp_path, voxels):
    root = write_plain(tmp_path / "data", [("sub-01", voxels), ("sub-02", voxels)])
    penalties = [0.1, 10.0, 1000.0]
    run = fit(root, tmp_path / "run", f"--model.penalties={penalties}", base=RIDGE)
    data = BrainDataModule(root, backbone="pixels", grid=0)
    targets = normalize(data.features.flatten(1).double())
    for s, subject in enumerate(data.shapes.subjects):
        x, shown = (each.numpy() for each in data.rows("train")[s])
        images = np.unique(shown)
        x = np.stack([x[shown == i].mean(0) for i in images]).astype(float)
        centre = targets[images].mean(0)

        def scores(penalty, side, s=s, x=x, images=images, centre=centre):
            responses, gallery = data.rows(side)[s]
            predicted = Ridge(penalty).fit(x, targets[images] - centre).predict(responses)
            return cosine_similarity(predicted, targets[gallery] - centre)

        below = [
            (m < m.diagonal()[:, None]).sum() for m in (scores(p, "val") for p in penalties)
        ]
        best = penalties[np.argmax(below)]
        assert read_results(run)["choices"]["penalties"][s] == best
        stored = np.load(run / "scores" / f"{subject}.npz")["scores"]
        np.testing.assert_allclose(stored, scores(best, "test"), atol=1e-4)


def test_it_decodes_simulated_nsd_also_after_a_refit(fit, nsd, tmp_path):
    results = read_results(
        fit(nsd, tmp_path, "--refit=true", "--trainer.devices=2", base=RIDGE)
    )
    assert results["mean"]["brain_to_image_top1"] > 0.8
    assert len(results["choices"]["penalties"]) == 2


def test_a_map_too_large_to_hold_is_refused():
    with pytest.raises(InputError, match=r"--data\.grid"):
        tasks.Ridge().build(Shapes(("sub-01",), (18_000,), 257, 1024))


def test_the_responses_units_do_not_matter(fit, plain, tmp_path):
    values, scores = np.load(file := plain / "sub-01/responses.npy"), []
    for scale in (1, 1e-13, 1e4):
        np.save(file, scale * values)
        run = fit(plain, tmp_path / str(scale), "--data.normalisation=none", base=RIDGE)
        scores.append(np.load(run / "scores/sub-01.npz")["scores"])
    np.testing.assert_allclose(scores[1:], 2 * scores[:1], atol=1e-4)
