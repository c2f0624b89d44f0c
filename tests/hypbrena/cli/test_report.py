import base64
import json
import re
import shutil
import subprocess
import sys

import pytest

from hypbrena.cli import main
from hypbrena.report.figures import style
from hypbrena.report.page import is_ours
from hypbrena.studies.folder import Part, Row, Study
from tests.helpers import TINY_BRENA, TINY_LABELS, read_results, write_plain


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


@pytest.fixture
def drawn(monkeypatch):
    """Figures are built but not rendered, which is most of the time. Gives them."""
    built = []

    def render(draw, simulated, maker):
        built.append(figure := draw())
        pictures = any(i.get_array().ndim == 3 for a in figure.axes for i in a.images)
        svg = "<svg>" + "Simulated data" * simulated + "<image" * pictures
        return svg.encode(), f"%PDF /Creator ({maker})".encode()

    monkeypatch.setattr(style, "render", render)
    return built


def figures(page):
    """Each figure's SVG by name, after checking that each has its PDF and none failed."""
    text = page.read_text()
    assert "could not be" not in text
    found = re.findall(r'<figure id="(.*?)">\s*<img .*? src=".*?base64,(.*?)"', text)
    files = page.with_name(f"{page.stem}-figures").glob("*.pdf")
    assert {file.stem for file in files} == {name for name, _ in found}
    return {name: base64.b64decode(svg).decode() for name, svg in found}


def test_a_report_needs_no_data_network_or_torch(run):
    config = run / "config.yaml"
    config.write_text(config.read_text().replace("hypbrena.encoders.", "untrusted."))
    shutil.rmtree(run / "checkpoints")
    code = (
        "import sys; from hypbrena.cli import main; main(sys.argv[1:]); "
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-Werror", "-c", code, "report", run], check=True)
    shown = figures(run / "report.html")
    assert list(shown) == ["subjects", "training", "retrievals", "hyperbolic"]
    assert all(">Simulated data<" in svg for svg in shown.values())
    assert f">{100 * read_results(run)['mean']['two_way']:.1f}<" in shown["subjects"]
    page = (run / "report.html").read_text()
    assert "contains stimulus images" in page
    assert "Permutation test" in page
    assert set(re.findall(r'(?:src|href)="(#|\w*)', page)) == {"data", "#"}
    assert "<script" not in page
    assert all(map(is_ours, (run / "report-figures").iterdir()))


def test_fit_draws_what_the_data_offers(fit, things, tmp_path, monkeypatch):
    monkeypatch.delenv("HYPBRENA_FIGURES")
    options = "--data.grid=2", "--data.window=0,0.2", "--trainer.max_epochs=1"
    run = fit(things("official"), tmp_path, *options, base=TINY_BRENA)
    shown = figures(run / "report.html")
    assert list(shown)[1:4] == ["retrievals", "scalp", "channels"]
    assert list(shown)[4:] == [f"sub-features{x}" for x in ("-by-time", "-by-subject", "")]
    assert all(">Simulated data<" in svg for svg in shown.values())
    assert ">100 to 200 ms<" in shown["scalp"]
    assert ">Oz<" in shown["channels"]


def test_labels_of_unnamed_channels_get_no_scalp_or_stimuli(fit, tmp_path, drawn):
    root = write_plain(tmp_path / "data", [("sub-01", 6, 4)])
    run = fit(root, tmp_path / "run", base=TINY_LABELS)
    assert not figures(run / "report.html")
    main(["report", str(run)])
    assert list(figures(run / "report.html")) == [
        "subjects",
        "training",
        "labels",
        "channels",
    ]
    assert not re.search("imulated|stimulus images", (run / "report.html").read_text())
    axes = drawn[2].axes[0]
    bars = zip(axes.get_yticklabels(), axes.patches, strict=True)
    precisions = {name.get_text(): bar.get_width() / 100 for name, bar in bars}
    assert precisions == pytest.approx(read_results(run)["average_precision"]["sub-01"])
    assert drawn[3].axes[0].get_xlabel() == "Time (samples)"


def test_without_stimuli_none_is_left_in_the_page_or_its_pdfs(run, drawn):
    main(["report", str(run)])
    assert "<image" in figures(run / "report.html")["retrievals"]
    main(["report", str(run), "--no-stimuli"])
    without = (run / "report.html").read_text()
    assert not any("<image" in svg for svg in figures(run / "report.html").values())
    assert "stimulus images" not in without
    assert "✓" in without
    (run / "stimuli.npz").unlink()
    main(["report", str(run)])
    assert (run / "report.html").read_text() == without


def test_a_run_from_before_report_npz_gets_the_same_retrievals(run, drawn):
    def by_name():
        main(["report", str(run), "--no-stimuli"])
        return re.findall("by name.*?</table>", (run / "report.html").read_text(), re.S)

    expected, results = by_name(), read_results(run)
    for name in ("report.npz", "stimuli.npz"):
        (run / name).unlink()
    del results["p_value"]
    results["protocol"].pop("split", None)
    (run / "results.json").write_text(json.dumps(results))
    assert by_name() == expected != []
    assert list(figures(run / "report.html")) == ["subjects", "training"]


@pytest.mark.parametrize(
    ("broken", "written"),
    [
        ("evidence.choose_examples", True),
        ("publish.gather", True),
        ("figures.scores.training", True),
        ("page.write_text", False),
    ],
)
def test_a_reports_failure_never_loses_the_run(
    fit, plain, tmp_path, monkeypatch, capsys, drawn, broken, written
):
    def fail(*_):
        raise MemoryError("none left")

    monkeypatch.delenv("HYPBRENA_FIGURES")
    monkeypatch.setattr(f"hypbrena.report.{broken}", fail)
    run = fit(plain, tmp_path / "run", "--trainer.max_epochs=2")
    assert re.search(r"Note: .*MemoryError: none left", capsys.readouterr().out)
    assert "mean" in read_results(run)
    assert (run / "report.html").exists() == written
    assert (run / "report-figures/subjects.pdf").exists()


def test_folds_are_drawn_once_together(fit, plain, tmp_path, monkeypatch, drawn):
    monkeypatch.delenv("HYPBRENA_FIGURES")
    run = fit(plain, tmp_path / "run", "--data.folds=2", "--trainer.max_epochs=2")
    names = ["subjects", "folds", "training", "retrievals", "hyperbolic"]
    assert (list(figures(run / "report.html")), len(drawn)) == (names, len(names))
    assert "pooled over 2 folds" in (run / "report.html").read_text()
    means = [read_results(x)["mean"] for x in (run / "folds/1", run / "folds/2", run)]
    widths = [bar.get_width() / 100 for bar in drawn[1].axes[-1].patches]
    assert widths == pytest.approx([mean["two_way"] for mean in means])


def test_a_tested_fold_gives_a_tuning_run_its_validation_scores(
    fit, plain, tmp_path, drawn
):
    options = ["--data.folds=2", "--test=false", "--trainer.max_epochs=1"]
    run = fit(plain, tmp_path / "run", *options, base=TINY_LABELS)
    main(["test", str(run / "folds/1")])
    main(["report", str(run)])
    own = [read_results(x)["validation"] for x in (run / "folds/1", run / "folds/2", run)]
    widths = [bar.get_width() / 100 for bar in drawn[1].axes[1].patches]
    assert widths == pytest.approx([scores["mean"]["auc"] for scores in own])
    assert not drawn[2].axes[0].lines, "the test images' shares of labels are marked"


def test_runs_stand_side_by_side_under_their_names(run, tmp_path, monkeypatch, drawn):
    other = shutil.copytree(run, tmp_path / "<i>$x$")
    (other / "stimuli.npz").unlink()
    monkeypatch.chdir(tmp_path)
    main(["report", "run", other.name, str(run)])
    shown, page = figures(path := tmp_path / "comparison.html"), path.read_text()
    assert [*shown][:3] == [f"1-retrieval-{x}" for x in ("means", "subjects", "validation")]
    assert {"2-run-retrievals", "3-i-x-hyperbolic"} < set(shown)
    assert [x.get_text() for x in drawn[0].axes[0].get_yticklabels()] == ["run", "<i>$x$"]
    assert "<i>" not in page
    assert "contains stimulus images" in page


def test_runs_of_one_name_have_their_rows_names(run, tmp_path, drawn):
    runs = [shutil.copytree(run, tmp_path / row / "seed0") for row in ("a", "b")]
    main(["report", *map(str, runs), f"--out={tmp_path / 'ab.html'}"])
    found = re.findall("In detail: ([^<]*)", (tmp_path / "ab.html").read_text())
    assert set(found) == {"a/seed0", "b/seed0"}


def test_a_study_shows_its_chosen_row_and_names_the_files_with_stimuli(
    run, tmp_path, drawn, capsys
):
    rows = [Row("first", [run]), Row("chosen", [run])]
    Study(tmp_path, "Study", [Part("Part", rows, detail="chosen")]).write()
    main(["report", str(run)])
    capsys.readouterr()
    main(["report", str(tmp_path), "--no-stimuli"])
    assert "In detail: chosen" in (tmp_path / "report.html").read_text()
    left = [
        run / x for x in ("report-figures/retrievals.pdf", "report.html", "stimuli.npz")
    ]
    assert capsys.readouterr().out.partition("folder:")[2].split() == [*map(str, left)]
    assert all(file.exists() for file in left)


def test_a_study_is_reported_with_runs_missing(run, tmp_path, drawn):
    rows = [Row("k 1", [run], {"k": 1.0}), Row("k 2", [tmp_path / "failed"], {"k": 2.0})]
    parts = [Part("Sizes", rows, ["k"], "k"), Part("Later", rows[1:])]
    Study(tmp_path, "A <study>", parts).write()
    main(["report", str(tmp_path)])
    page = tmp_path / "report.html"
    assert all("Simulated data" in svg for svg in figures(page).values())
    top1 = read_results(run)["mean"]["brain_to_image_top1"]
    assert drawn[0].axes[0].lines[0].get_ydata()[0] == pytest.approx(100 * top1)
    for text in (
        "A &lt;study&gt;",
        "only 0 of 1 runs",
        "None of these runs",
        "detail: k 1",
    ):
        assert text in page.read_text()
    main(["report", str(tmp_path), "--no-stimuli"])
    assert not any("<image" in svg for svg in figures(page).values())


def test_other_files_are_never_replaced(run, tmp_path, refusal, drawn):
    results = (run / "results.json").read_bytes()
    for out in (run / "results.json", run):
        assert "is not a report" in refusal(main, ["report", str(run), f"--out={out}"])
    assert (run / "results.json").read_bytes() == results
    assert "End it in .html" in refusal(main, ["report", str(run), f"--out={run}/a.pdf"])
    assert "no results.json" in refusal(main, ["report", str(run), str(tmp_path / "none")])

    command = ["report", str(run), f"--out={tmp_path / 'new/paper.html'}"]
    main(command)
    edited = tmp_path / "new/paper-figures/training.pdf"
    copied = shutil.copy(edited, edited.with_stem("final"))
    edited.write_text("%PDF edited")
    main(command)
    assert copied.exists()
    assert edited.read_text() == "%PDF edited"
