"""What a run keeps for its figures is true of the model and the data."""

import mne
import numpy as np
import pytest
import torch
from PIL import Image

from data_modules import backbones
from data_modules.backbones.pixels import Pixels
from hypbrena.report.evidence import read_evidence, read_stimuli
from hypbrena.report.figures import channels
from tests.helpers import TINY, TINY_BRENA, read_results

CHANNELS = ["Fz", "C3", "C4", "Pz", "PO7", "PO8", "Oz", "nameless"]
RIDGE = ["--config=ridge", "--data.backbone=pixels", "--trainer.accelerator=cpu"]


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """Noise, but PO7 has the colour of the image's upper left quarter at 200 to 300 ms."""
    root, random = tmp_path_factory.mktemp("planted"), np.random.default_rng(0)
    quarters = random.integers(0, 256, (400, 2, 2, 3), np.uint8)
    (root / "images").mkdir()
    (root / "sub-01").mkdir()
    for i, colours in enumerate(quarters):
        Image.fromarray(colours.repeat(8, 0).repeat(8, 1)).save(root / f"images/{i}.png")
    responses = random.normal(size=(400, len(CHANNELS), 15))
    responses[:, CHANNELS.index("PO7"), 6:9] += quarters[:, 0, 0] / 25
    info = mne.create_info(CHANNELS, 30, "eeg")
    events = np.arange(400)[:, None] * [100, 0, 0] + [0, 0, 1]
    epochs = mne.EpochsArray(responses, info, events, verbose="error")
    epochs.save(root / "sub-01/responses-epo.fif", verbose="error")
    rows = (f"{i}.png,{'test' if i < 100 else 'train'}" for i in range(400))
    (root / "sub-01/trials.csv").write_text("\n".join(["image,split", *rows]))
    return root


def peak(values):
    return np.unravel_index(values.argmax(), values.shape)


@pytest.mark.parametrize("model", [TINY, RIDGE], ids=["hypbrain", "ridge"])
def test_any_models_map_peaks_where_the_signal_is_planted(fit, planted, tmp_path, model):
    found = read_evidence(fit(planted, tmp_path, base=model)).relevance
    _, channel, window = peak(found.values)
    assert (found.channels[channel], *found.edges[window : window + 2]) == ("PO7", 200, 300)
    assert found.values.max() > 5 * np.sort(np.abs(found.values), None)[-2]


def test_brenas_figures_peak_there_and_at_the_planted_sub_feature(fit, planted, tmp_path):
    options = "--data.grid=2", "--data.tokens=[1,2,4]"
    found = read_evidence(fit(planted, tmp_path, *options, base=TINY_BRENA)).relevance

    maps = {a.get_title(): a for a in channels.scalp_maps(found).axes if a.images}
    title = max(maps, key=lambda title: np.nanmax(maps[title].images[0].get_array()))
    assert (len(maps), title) == (5, "200 to 300 ms")
    image = maps[title].images[0]
    row, column = peak(np.nan_to_num(image.get_array().filled(0)))
    left, right, bottom, top = image.get_extent()
    x, y = left + (right - left) * column / 95, bottom + (top - bottom) * row / 95
    # Of the dots, PO7 is the one that lies farthest to the left and back.
    dots = maps[title].collections[0].get_offsets()
    assert len(dots) == 7
    assert np.hypot(*(dots - (x, y)).T).argmin() == dots.sum(1).argmin()

    def hottest(axes):
        row, column = peak(axes.collections[0].get_array())
        return axes.get_yticklabels()[row].get_text(), axes.get_xticklabels()[
            column
        ].get_text()

    assert hottest(channels.over_time(found).axes[0]) == ("PO7", "200")
    assert hottest(channels.by_subject(found).axes[0]) == ("PO7", "1")
    strongest = max(
        channels.by_window(found).axes[:4], key=lambda a: a.collections[0].get_array().max()
    )
    assert strongest.get_title() == "200 to 300 ms"


def test_the_kept_points_are_at_the_scored_distances(finished):
    geometry = read_evidence(finished).geometry
    images, brains = torch.tensor(geometry.points).double()
    times = [(1 + x.square().sum(1)).sqrt() for x in (images, brains)]
    apart = (times[0] * times[1] - (images * brains).sum(1)).acosh()
    scored = [np.load(path)["scores"].diagonal() for path in finished.glob("scores/*")]
    gaps = apart.numpy()[:, None] / geometry.curvature**0.5 + np.concatenate(scored)
    assert np.abs(gaps).min(1).max() < 1e-5
    assert len(images.unique(dim=0)) == len(images) == len(scored[0])
    radii = times[1].acosh().numpy()
    assert np.abs(radii[:, None] - geometry.radii[1]).min(1).max() < 1e-5


class Looking(Pixels):
    """Token k attends to patch k alone, as strongly as the image's first pixel is red."""

    resamples = True

    def load(self, device):
        def looks(images):
            return images[:, 0, 0, 0, None, None, None] * torch.eye(17, 16).view(17, 4, 4)

        return super().load(device)._replace(looks=looks)


def test_a_resamplers_attention_is_kept_by_image_and_token(
    fit, planted, tmp_path, cache, monkeypatch
):
    monkeypatch.setitem(backbones.NAMED, "pixels", Looking())
    options = "--data.grid=4", "--data.tokens=[9,2]", "--trainer.max_epochs=1"
    run = fit(planted, tmp_path / "run", *options, "--test=false", base=TINY_BRENA)
    side, *_, places = read_evidence(run)
    assert (side, places.tokens.tolist()) == ("validation", [2, 9])
    assert "mean" not in read_results(run)
    assert all(int(name.removesuffix(".png")) >= 100 for name in read_stimuli(run))
    for name, attention in zip(places.images, places.attention, strict=True):
        red = Image.open(planted / "images" / name).getpixel((0, 0))[0] / 127.5 - 1
        np.testing.assert_allclose(attention.reshape(2, 16), red * np.eye(16)[[2, 9]], 1e-4)
