import numpy as np

from hypbrena.studies import figures
from tests.helpers import comparison


def test_bars_have_the_values_and_mark_what_is_published():
    rows = [("ours", 0.4), ("failed", -1), ("theirs", 0.7, None, "published")]
    rows += [("no mean", -1, None, "published")]
    (axes,) = figures.bars(comparison([*rows, ("chance", 0.1, None, "chance")])).axes
    labels = [label.get_text() for label in axes.get_yticklabels()]
    assert labels == ["ours", "failed", "theirs (published)"]
    np.testing.assert_allclose([bar.get_width() for bar in axes.patches], [40, np.nan, 70])
    assert [bool(bar.get_hatch()) for bar in axes.patches] == [False, False, True]
    np.testing.assert_allclose(axes.collections[0].get_segments()[0], [[39, 0], [42, 0]])
    assert axes.lines[0].get_xdata()[0] == 10
    assert [text.get_text() for text in axes.texts] == ["40.0", "not finished", "70.0"]


def test_a_numeric_axis_gives_a_curve_for_each_other_level():
    rows = [
        (f"{start} {share}", gain * share, {"start": start, "data.train_fraction": share})
        for start, gain in (("frozen", 0.5), ("tuned", 0.8))
        for share in (1.0, 0.1, 0.5)
    ]
    shown = comparison([*rows, ("together", 0.9)])
    (axes,) = figures.curves(shown, "data.train_fraction").axes
    drawn = {line.get_label(): line.get_xydata() for line in axes.lines}
    np.testing.assert_allclose(drawn["frozen"], [[0.1, 5], [0.5, 25], [1, 50]])
    np.testing.assert_allclose(drawn["tuned"][:, 1], [8, 40, 80])
    np.testing.assert_allclose(drawn["together"][:, 1], 90)
    each = figures.curves(shown, "data.train_fraction", shown.subjects).axes
    assert [axes.get_title() for axes in each] == shown.subjects


def test_many_rows_by_subject_become_a_heat_map():
    axes = figures.by_subject(comparison([(str(i), i / 10) for i in range(9)])).axes[0]
    np.testing.assert_allclose(axes.collections[0].get_array()[:, 1], range(0, 90, 10))


def legend(figure):
    return [text.get_text() for text in figure.legends[0].texts]


def test_long_names_lose_what_they_share_and_are_never_merged():
    own = [f"width {width}, space {space}" for width in (16, 64) for space in "AB"]
    rows = [(f"{'shared ' * 6}start, {name}, {'shared ' * 6}end", 0.5) for name in own]
    assert legend(figures.by_subject(comparison(rows))) == own
    names = [f"{'word ' * 8}{n}{' word' * 8}" for n in (1, 2)]
    shown = comparison([(name, 0.5) for name in names])
    ticks = [tick.get_text() for tick in figures.bars(shown).axes[0].get_yticklabels()]
    for found in (legend(figures.by_subject(shown)), ticks):
        assert [text.replace("\n", " ") for text in found] == names


def test_a_curves_bare_levels_are_named_after_their_axes():
    rows = [
        (f"{n} {k}", 0.5, {"data.repeats": n, "refit": "true", "start": "tuned", "k": k})
        for n in "12"
        for k in (1.0, 2.0)
    ]
    expected = [f"repeats {n}, refit true, tuned" for n in "12"]
    assert legend(figures.curves(comparison(rows), "k")) == expected
