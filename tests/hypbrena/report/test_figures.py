import re

import matplotlib
import numpy as np
import pytest

from hypbrena.report.evidence import Examples, Places, Relevance
from hypbrena.report.figures import channels, pictures, scores
from hypbrena.report.figures.style import render
from hypbrena.studies.figures import by_subject
from tests.helpers import comparison

AWKWARD = [r"$\frac$ & <b>", "_noise", "50% $x^2$", "猫"]


def texts(draw, *data):
    svg, pdf = render(lambda: draw(*data), True, "maker")
    assert pdf.startswith(b"%PDF")
    return re.findall(r"<text[^>]*>([^<]*)</text>", svg.decode())


@pytest.mark.filterwarnings("error")
def test_names_stay_text_whatever_the_users_settings(monkeypatch):
    monkeypatch.setitem(matplotlib.rcParams, "text.usetex", True)
    named = comparison([(name, 0.5) for name in AWKWARD], AWKWARD[:2])
    for shown in (
        texts(scores.by_label, dict.fromkeys([*AWKWARD, "a\0b"], (0.5, 0.6)), {}),
        texts(by_subject, named),
    ):
        assert {r"$\frac$ &amp; &lt;b&gt;", *AWKWARD[1:], "Simulated data"} <= set(shown)
        assert "\0" not in "".join(shown)


def test_the_right_match_is_framed_and_a_missing_picture_is_grey():
    found = np.array([[["b", "a", "c"]], [["a", "b", "c"]]])
    examples = Examples("sub-01", 3, np.array([["a"], ["c"]]), found, np.array([[2], [3]]))
    thumbnails = {name: np.full((2, 2, 3), ord(name), np.uint8) for name in "ac"}
    (axes,) = pictures.retrievals(examples, thumbnails).axes
    lefts = {i.get_extent()[0]: chr(i.get_array()[0, 0, 0]) for i in axes.images}
    assert "".join(lefts.values()) == "aaccac"
    frames = {round(p.get_x() - 0.03, 6) for p in axes.patches if not p.get_fill()}
    assert sorted(frames) == pytest.approx([[*lefts][1], [*lefts][5]])
    assert sum(patch.get_fill() for patch in axes.patches) == 2


def test_sub_features_are_drawn_in_their_places():
    weights = np.array([[0.4, 0.1, 0.3, 0.15, 0.05]])
    grid = Places(np.array(["a"]), np.arange(5), weights, np.empty(0))
    axes = pictures.cells(grid, {}).axes[0]
    np.testing.assert_allclose(axes.images[0].get_array(), [[10, 30], [15, 5]])
    at = {text.get_text(): text.get_position() for text in axes.texts}
    assert at["2"] == (0.75, 0.25)
    assert "0 (class token): 40.0 %" in at

    looks = 0.2 * np.eye(4)[[1, 2]].reshape(1, 2, 2, 2)
    resampled = Places(np.array(["a"]), np.array([3, 13]), weights[:, :2], looks)
    axes = pictures.attention(resampled, {}).axes[0]
    np.testing.assert_allclose([i.get_array() for i in axes.images], 5 * looks[0])
    assert [text.get_text() for text in axes.texts] == ["3: 40.0 %", "13: 10.0 %"]


def test_one_row_of_scalp_maps_has_room_for_its_labels():
    found = Relevance(
        subjects=np.array(["sub-01"]),
        channels=np.array(["O1", "Oz", "O2", "Pz", "P3", "P4"]),
        edges=np.array([-0.0, 100, 200]),
        unit="ms",
        values=np.ones((1, 6, 2)),
        tokens=np.empty(0),
        by_token=np.empty(0),
    )
    drawn = []
    shown = texts(lambda: drawn.append(channels.scalp_maps(found)) or drawn[0])
    assert "0 to 100 ms" in shown
    (figure,) = drawn
    label = figure.axes[-1].yaxis.label.get_tightbbox()
    assert figure.texts[0].get_tightbbox().y1 < label.y0 < label.y1 < figure.bbox.y1
