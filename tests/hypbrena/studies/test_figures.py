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
