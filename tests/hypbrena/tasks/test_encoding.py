"""The presets best and best-eeg, from files to scores."""

import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, norm

from data_modules import Batch, InputError, Shapes
from hypbrena.objectives import Pairs
from hypbrena.tasks import Encoding
from hypbrena.tasks.encoding.score import GAIN_SPREAD, SCALE_PRIOR, rescaled
from tests.helpers import (
    SHAPES,
    assert_identical,
    random_batch,
    read_results,
    read_weights,
    write_plain,
)

OPTIONS = ["--data.backbone=pixels", "--data.layer=[100%]", "--trainer.accelerator=cpu"]
BEST = ["--config=best", *OPTIONS]
QUICK = [*BEST, "--refit=false", "--data.grid=2", "--model.fields=0"]


def random_model():
    torch.manual_seed(0)
    task = Encoding(rank=4)
    task.build(SHAPES)
    for buffer in task.buffers():
        buffer.uniform_(0, 0.5)
    return task


def test_a_score_is_the_log_likelihood_ratio_with_the_gain_integrated_out():
    task, batch = random_model(), random_batch()
    pairs = task.embed(batch._replace(subject=0 * batch.subject))
    brain, image = pairs.brain[:, :-1].numpy(), pairs.image[:5, :-1].numpy()
    spread = 1 + task.signal[0].numpy()
    gains, step = np.linspace(-2, 4, 3001, retstep=True)
    errors = brain[:, None, None] - gains[:, None] * image[:, None]
    joint = norm.logpdf(errors).sum(-1) + norm(1, GAIN_SPREAD).logpdf(gains)
    given = logsumexp(joint, axis=-1, b=step)
    anyway = multivariate_normal(cov=np.diag(spread)).logpdf(brain)[:, None]
    scores, _ = task.scores(Pairs(pairs.brain, *(x[:5] for x in pairs[1:])))
    np.testing.assert_allclose(scores + np.log(spread).sum() / 2, given - anyway, atol=1e-4)


@pytest.mark.parametrize("scales", [[0.25], [4], [0.25, 1, 4]], ids=str)
def test_scaled_responses_keep_their_accuracy_in_both_directions(scales):
    torch.manual_seed(0)
    task, rows = Encoding(), torch.arange(300)
    task.build(Shapes(("sub-01",), (80,), 1, 80))
    task.signal[0] = 4 / torch.arange(1, 81)
    task.brain_weight[0] = task.image_weight[0] = torch.eye(80)
    predicted = torch.randn(300, 1, 80) * task.signal.sqrt()
    responses = predicted[:, 0] + torch.randn(300, 80)

    def top1(responses):
        batch = random_batch()._replace(
            responses=responses, targets=predicted, subject=0 * rows, image=rows
        )
        scores, _ = task.scores(task.embed(batch))
        return [(scores.argmax(side) == rows).float().mean().item() for side in (1, 0)]

    usual = top1(responses)
    assert 0.4 < min(usual) < 0.9
    scaled = responses * torch.tensor(scales)[rows % len(scales), None]
    assert top1(scaled) == pytest.approx(usual, abs=0.05)


def test_unused_outputs_and_the_mean_response_do_not_upset_the_rescaling():
    brain, signal = torch.tensor([[3.0, -4], [0, 0]]), torch.tensor([[1.0, 1], [1, 1]])
    expected = brain / 2.5 ** (2 / (2 + SCALE_PRIOR))
    padded = rescaled(F.pad(brain, (0, 3)), F.pad(signal, (0, 3)))
    torch.testing.assert_close(padded, F.pad(expected, (0, 3)))


def test_no_more_outputs_are_stored_than_there_are_images(fit, tmp_path):
    root = write_plain(tmp_path / "data", [("sub-01", 30)], images=20)
    weights = read_weights(fit(root, tmp_path / "run", base=QUICK))
    assert weights["signal"].shape == (1, 2)


@pytest.mark.parametrize("stored", [2, 4])
def test_weights_load_with_any_rank_up_to_the_configured_one(stored):
    state = {name: x[..., :stored] for name, x in random_model().state_dict().items()}
    task, small = Encoding(rank=4), Encoding(rank=stored - 1)
    task.build(SHAPES)
    task.load_state_dict(state)
    assert_identical(dict(task.state_dict()), state)
    small.build(SHAPES)
    with pytest.raises(RuntimeError, match="size mismatch"):
        small.load_state_dict(state)


def test_an_embedding_depends_on_its_own_row_and_side_alone():
    task, batch, other = random_model(), random_batch(), random_batch(seed=1)
    brain, image, *_ = task(batch)
    alone = task(Batch(*(x[2:3] for x in batch)))
    torch.testing.assert_close(alone[:2], (brain[2:3], image[2:3]))
    assert_identical(task(batch._replace(targets=other.targets))[0], brain)
    assert_identical(task(batch._replace(responses=other.responses))[1], image)


def test_one_side_can_be_embedded_beside_a_single_row_of_the_other():
    task, batch = random_model(), random_batch()
    batch = batch._replace(subject=torch.ones_like(batch.subject))
    brain, image, *_ = task(batch)
    assert_identical(task(batch._replace(targets=batch.targets[:1]))[0], brain)
    one = batch._replace(responses=batch.responses[:1], subject=batch.subject[:1])
    assert_identical(task(one)[1], image)


def test_it_decodes_simulated_nsd_also_when_given_two_devices(fit, nsd, tmp_path):
    options = "--data.layer=[50%,100%]", "--data.grid=2", "--trainer.devices=2"
    results = read_results(fit(nsd, tmp_path, *options, "--model.fields=2", base=BEST))
    assert results["protocol"]["refit"]
    assert results["mean"]["brain_to_image_top1"] > 0.9
    assert results["mean"]["image_to_brain_top1"] > 0.9
    assert len(results["choices"]["floors"]) == 2


def with_responses(root, respond):
    """Make each image one colour, and the responses `respond(colours, random)`."""
    random = np.random.default_rng(1)
    colours = random.integers(0, 256, (120, 3))
    write_plain(root, images=120)
    for i, colour in enumerate(colours.tolist()):
        Image.new("RGB", (8, 8), tuple(colour)).save(root / "images" / f"{i:02d}.png")
    shown = np.tile(colours / 74 - 1.7, (2, 1))
    np.save(root / "sub-01" / "responses.npy", respond(shown, random))
    return root


def test_strong_noise_that_units_share_is_seen_through(fit, tmp_path):
    def respond(colours, random):
        shared = 10 * random.normal(size=(len(colours), 2)) @ random.normal(size=(2, 12))
        own = 0.2 * random.normal(size=shared.shape)
        constant = np.ones((len(colours), 1))
        return np.hstack([colours @ random.normal(size=(3, 12)) + shared + own, constant])

    root = with_responses(tmp_path / "data", respond)
    chosen = read_results(fit(root, tmp_path / "chosen", base=QUICK))
    blind = read_results(fit(root, tmp_path / "blind", "--model.floors=[64]", base=QUICK))
    assert chosen["choices"]["floors"][0] < 0.1
    assert chosen["mean"]["two_way"] > 0.9 > 0.8 > blind["mean"]["two_way"]


def test_the_time_bins_are_those_that_keep_the_signal(fit, tmp_path):
    def respond(colours, random):
        wave = np.repeat([1, -1, 1, -1], 3)
        return colours[..., None] * wave + random.normal(size=(len(colours), 3, 12))

    root = with_responses(tmp_path / "data", respond)
    options = "--config=best-eeg", "--model.time_bins=[1,2,4]"
    results = read_results(fit(root, tmp_path / "run", *options, base=QUICK))
    assert results["choices"]["time_bins"] == [4]
    assert results["mean"]["two_way"] > 0.85


def test_no_test_trial_reaches_the_weights(fit, plain, tmp_path):
    other = shutil.copytree(plain, tmp_path / "other")
    responses = np.load(other / "sub-01" / "responses.npy")
    responses[np.arange(80) % 40 >= 30] += 5
    np.save(other / "sub-01" / "responses.npy", responses)
    runs = (fit(root, tmp_path / f"{root.name}-run", base=QUICK) for root in (plain, other))
    assert_identical(*map(read_weights, runs))


@pytest.mark.parametrize("value", [0, 1], ids=["constant", "noise"])
def test_the_least_data_gives_finite_scores(fit, tmp_path, value):
    root = write_plain(tmp_path / "data", [("sub-01", 30)], images=20)
    np.save(path := root / "sub-01" / "responses.npy", value * np.load(path))
    run = fit(root, tmp_path / "run", base=QUICK)
    assert read_results(run)["data"]["subjects"]["sub-01"]["train_images"] == 2
    assert np.isfinite(np.load(run / "scores" / "sub-01.npz")["scores"]).all()


def test_what_cannot_be_solved_is_refused():
    with pytest.raises(InputError, match=r"Lower --data\.grid"):
        Encoding().build(Shapes(("sub-01",), (18_000,), 576, 6 * 1024))
    with pytest.raises(InputError, match="sub-02 would never be trained"):
        Encoding().build(Shapes(SHAPES.subjects, (9,), 1, 4, held_out=("sub-02",)))
    with pytest.raises(InputError, match=r"--model\.floors"):
        Encoding(floors=[0])
