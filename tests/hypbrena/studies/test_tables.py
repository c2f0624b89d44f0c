"""Tables of run folders that are written here, so that their scores are known."""

import csv
import shutil
import subprocess

import numpy as np
import pytest
import torch
from markdown_it import MarkdownIt
from pylatexenc.latex2text import LatexNodes2Text
from pylatexenc.latexwalker import LatexWalker
from scipy import stats

from data_modules.errors import InputError
from hypbrena.metrics import NWayRetrieval, chance
from hypbrena.runs.folder import Run
from hypbrena.studies import published, table_files
from hypbrena.studies.comparison import MEAN, compare, compare_runs
from hypbrena.studies.folder import Part, Row, Study
from hypbrena.studies.measured import Measured
from hypbrena.studies.spec import packaged, read_spec
from hypbrena.studies.statistics import unbiased
from hypbrena.studies.tables import Table, tables

TOP1 = "brain_to_image_top1"
EEG = {"layout": "raw THINGS-EEG2", "rate": 250.0, "times": {"first": 0.0, "last": 0.996}}
PAPERS = {"data.train_fraction": 1.0, "data.backbone": "ip-adapter-plus", "data.layer": -1}
COUNTS = {
    "train_images": 14890,
    "val_images": 1650,
    "test_images": 200,
    "test_trials": 16000,
}


def write_run(
    path, hits, subject="sub-01", seed=0, images=None, data=(), settings=(), **more
):
    """A run on THINGS-EEG2 that retrieves its first `hits` images."""
    run, scores = Run(path), np.diag(np.where(np.arange(200) < hits, 1.0, -1.0))
    mean = {k: float(v) for k, v in NWayRetrieval(200)(torch.from_numpy(scores)).items()}
    summary = {
        "subjects": {subject: mean},
        "mean": mean,
        "chance": chance(200),
        "n_way": 200,
    }
    about = {"simulated": False, "seeds": {"model": seed}, "validation": summary}
    about |= {"protocol": {"training": "single-subject"}}
    own = {subject: COUNTS | {"fingerprint": subject}}
    about |= {"data": EEG | {"subjects": own} | dict(data)}
    run.write(run.results, summary | about | more)
    run.write(run.identity, {"settings": PAPERS | dict(settings)})
    run.scores(subject).parent.mkdir()
    np.savez(
        run.scores(subject), scores=scores, images=images or [f"{i}" for i in range(200)]
    )
    return path


def compared(tmp_path, *rows, published=None, tuning=False):
    part = Part("Title", list(rows), published=published)
    return compare(Study(tmp_path, "Study", [part], tuning=tuning), part)


def test_means_spread_and_missing_runs(tmp_path):
    hits = {("sub-01", 0): 100, ("sub-01", 1): 120, ("sub-02", 0): 40, ("sub-02", 1): 80}
    runs = [write_run(tmp_path / f"{s}{seed}", n, s, seed) for (s, seed), n in hits.items()]
    subjects, absent = ["sub-01", "sub-02"], tmp_path / "absent"
    found = compared(
        tmp_path,
        Row("whole", runs, subjects=subjects),
        Row("a seed short", [*runs[:3], absent], subjects=subjects),
        Row("a subject short", [*runs[:2], absent], subjects=subjects),
    )
    by_subject = next(t for t in tables(found) if "brain→image top-1 by" in t.title)
    assert by_subject.rows == [
        ["whole", "55.0 ± 7.1", "30.0 ± 14.1", "42.5 ± 10.6"],
        ["a seed short", "55.0 ± 7.1", "20.0", "35.0"],
        ["a subject short", "55.0 ± 7.1", "–", "–"],
        ["chance", "0.5", "0.5", "0.5"],
    ]
    assert "a seed short: only 3 of 4 runs finished." in found.notes


def test_subjects_who_share_images_are_no_new_evidence(tmp_path):
    def width(name, other_images):
        runs = [write_run(tmp_path / name / "1", 100)]
        runs += [write_run(tmp_path / name / "2", 100, "sub-02", images=other_images)]
        score = compared(tmp_path, Row("", runs)).lines[0].scores[TOP1][MEAN]
        return score.high - score.low

    binomial = 2 * 1.96 * np.sqrt(0.25 / 200)
    assert width("shared", None) == pytest.approx(binomial, rel=0.06)
    others = [f"other {i}" for i in range(200)]
    assert width("own", others) == pytest.approx(binomial / np.sqrt(2), rel=0.06)


def test_a_runs_blocks_are_resampled_whole(tmp_path):
    run = Run(write_run(tmp_path / "run", 100))
    with np.load(run.scores("sub-01")) as stored:
        arrays = dict(stored)

    def width(units):
        named = (np.arange(200) * units // 200).astype(str)
        np.savez(run.scores("sub-01"), **arrays, units=named)
        score = compared(tmp_path, Row("", [run.path])).lines[0].scores[TOP1][MEAN]
        return score.high - score.low

    # Five of the ten blocks are all right, and the others all wrong.
    for units in (200, 10):
        low, high = stats.binomtest(units // 2, units).proportion_ci(method="wilson")
        assert 0.95 < width(units) / (high - low) < 1.2


def test_subjects_with_blocks_of_their_own_each_add_their_variance(tmp_path):
    runs = [write_run(tmp_path / s, 100, s) for s in ("sub-01", "sub-02", "sub-03")]
    for run in runs:
        with np.load(path := Run(run).scores(run.name)) as stored:
            arrays = dict(stored)
        np.savez(path, **arrays, units=[f"{run.name}{i // 100}" for i in range(200)])
    row = Row("", runs)
    outcomes = {run: Run(run).read(Run(run).results) for run in runs}
    _, shifts, units, _ = Measured(row, outcomes, "test").sample(TOP1, MEAN)
    # Each subject has one block that is all right, and one that is all wrong.
    expected = stats.sem([0, 1]) ** 2 / 3
    assert unbiased(units) * shifts.var() == pytest.approx(expected, rel=0.1)
    assert "as few as 2 runs or blocks" in compared(tmp_path, row).notes[0]


def test_each_subject_has_the_chance_of_its_own_gallery(tmp_path):
    runs = [write_run(tmp_path / "1", 100)]
    runs += [write_run(tmp_path / "2", 100, "sub-02", n_way=40, chance=chance(40))]
    found = tables(compared(tmp_path, Row("", runs)))
    by_subject = next(t for t in found if "brain→image top-1 by" in t.title)
    assert by_subject.rows[1:] == [["chance", "0.5", "2.5", "1.5"]]


def test_runs_side_by_side_are_paired_by_image(tmp_path):
    runs = [write_run(tmp_path / name / "run", n) for name, n in (("a", 100), ("b", 110))]
    runs.append(write_run(tmp_path / "c" / "run", 110, "sub-02"))
    (found,) = compare_runs(runs)
    a, b, c, _ = found.lines
    assert (b.label, b.reference) == ("b/run", "a/run")
    assert b.scores[TOP1][MEAN].low < a.scores[TOP1][MEAN].value
    assert b.differences[TOP1].value == pytest.approx(0.05)
    assert b.differences[TOP1].p < 0.01
    assert not c.differences
    assert "mean of each row's own subjects" in tables(found)[0].title
    assert found.notes[0].startswith("No paired test for c/run")


def test_a_tuning_table_ignores_test_scores(tmp_path):
    run = write_run(tmp_path / "run", 100, subjects={"sub-01": chance(2)})
    rows = Row("good", [run]), Row("better", [write_run(tmp_path / "other", 101)])
    found = compared(tmp_path, *rows, published="methods-within", tuning=True)
    assert [line.kind for line in found.lines] == ["measured", "measured", "chance"]
    assert found.notes == ["The best two-way score is that of better."]
    assert found.lines[0].scores["brain_to_image_top5"][MEAN].value == 0.5


def test_published_rows_are_for_the_same_subjects(tmp_path):
    runs = [write_run(tmp_path / f"{i}", 100, f"sub-{i:02d}") for i in range(1, 11)]
    whole = tables(compared(tmp_path, Row("BRENA", runs), published="methods-within"))
    assert ["BRENA (published)", "58.2", "85.1", "–", "–", "–"] in whole[0].rows
    assert "Published values are from the BRENA paper, Table 1." in whole[0].notes
    one = tables(compared(tmp_path, Row("BRENA", runs[7:8]), published="methods-within"))
    assert [row[0] for row in one[0].rows] == ["BRENA", "chance"]
    assert ["UBP (published)", "58.6", "–"] in one[1].rows


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"simulated": True}, "the data is simulated"),
        ({"data": {"layout": "plain"}}, "the data set is not the paper's"),
        ({"data": {"rate": 100}}, "rate is 100 here and 250 in the paper"),
        ({"settings": {"data.channels": "o"}}, "data.channels is o here and visual in"),
        ({"settings": {"data.backbone": "pixels"}}, "data.backbone is pixels here"),
        ({"settings": {"data.tokens": [0]}}, "data.tokens is [0] here"),
        ({"settings": {"data.grid": 0}}, "data.grid is 0 here"),
        ({"n_way": 50}, "n_way is 50 here"),
        ({"settings": {"data.test_repeats": 4}}, "data.test_repeats is 4 here"),
        ({"data": {"subjects": {"sub-01": COUNTS | {"val_images": 9}}}}, "training images"),
        ({"data": {"subjects": {"sub-01": COUNTS, "sub-02": COUNTS}}}, "set of subjects"),
        ({"protocol": {"training": "joint"}}, "the paper's training is single-subject"),
    ],
)
def test_published_rows_need_the_papers_protocol(tmp_path, change, reason):
    row = Row("BRENA", [write_run(tmp_path / "run", 100, **change)])
    found = compared(tmp_path, row, published="methods-within")
    assert "published" not in {line.kind for line in found.lines}
    assert reason in found.notes[-1]


def test_a_published_sweep_needs_its_rows_as_they_are_named(tmp_path):
    rows = [Row("o", [write_run(tmp_path / "run", 100, settings={"data.channels": "o"})])]
    for replaced, note in (([], "are from"), (["data.channels"], "has been replaced")):
        part = Part("Title", rows, published="channels-within", replaced=replaced)
        found = compare(Study(tmp_path, "Study", [part]), part)
        assert note in found.notes[-1]
        assert any(line.kind == "published" for line in found.lines) != bool(replaced)


def test_runs_side_by_side_say_how_their_data_differs(tmp_path):
    runs = [write_run(tmp_path / f"{n}", 9, settings={"data.repeats": n}) for n in (4, 1)]
    assert compare_runs(runs)[0].notes[0].endswith("data.repeats is 1, not 4, for 1.")


def test_published_means_are_near_their_subjects_mean():
    names = {part.published for name in packaged() for part in read_spec(name).parts}
    checked = 0
    for table in map(published.table, names - {None}):
        for printed in (own for row in table.rows.values() for own in row.values()):
            assert len(printed) in (1, len(table.protocol.subjects) + 1)
            if printed[1:] and printed[-1]:
                # The papers' own means are off by up to this much.
                assert printed[-1] == pytest.approx(np.mean(printed[:-1]), abs=2.4)
                checked += 1
    assert checked > 100


NAMES = [
    "[a]* & 100% $x_1$ #2 {b} ^c",
    r"\input{x} \\ a|b --- `c`",
    "<b onclick=x>**[a](b)**</b> ![i](j) &amp; ~~λ~~",
]


@pytest.mark.parametrize("name", NAMES)
def test_names_stay_text(name):
    table = Table(name, ["", name], [[name, "1 ± 2 [0, 3]"]], [name])
    parser = MarkdownIt().enable(["table", "strikethrough"])
    pieces = [
        piece
        for block in parser.parse(table_files.markdown(table))
        for piece in block.children or ()
    ]
    assert [(p.type, p.content) for p in pieces] == [
        ("text", text) for text in (name, name, name, "1 ± 2 [0, 3]", name)
    ]
    row = table_files.latex(table).partition("\\midrule\n")[2].partition(" & \\begin")[0]
    (group,), _, _ = LatexWalker(row, tolerant_parsing=False).get_latex_nodes()
    read = LatexNodes2Text().nodelist_to_text([group]).replace("ˆ", "^").replace("∼", "~")
    assert read.replace(" ", "") == name.replace(" ", "")


def test_other_scripts_are_spelled_in_latin_letters():
    row = table_files.latex(Table("", [""], [["Иван 北京 Wałęsa Zoe\u0308 λ \ue000"]], []))
    assert "Ivan BeiJing Wałesa Zoë λ <U+E000>" in LatexNodes2Text().latex_to_text(
        row.partition("\\midrule")[2].partition("\\bottomrule")[0]
    )


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_any_name_compiles_under_plain_pdflatex(tmp_path):
    codes = [*range(0x600), *range(0x1E00, 0x2300), *range(0x2300, 0x1FB00, 97)]
    text = "".join(chr(code) for code in codes if not 0xD800 <= code < 0xE000)
    rows = [[text[i : i + 40]] for i in range(0, len(text), 40)]
    body = table_files.latex(Table("Модель 猫", ["名前"], rows, ["«þ»"]))
    start = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "a.tex").write_text(f"{start}\n{body}\\end{{document}}", encoding="ascii")
    command = ["pdflatex", "-halt-on-error", "-draftmode", "-interaction=nonstopmode", "a"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert not done.returncode, done.stdout[-600:]


def test_a_name_is_no_formula_in_a_spreadsheet(tmp_path):
    rows = [
        Row(name, [write_run(tmp_path / f"{n}", n)], reference="=1+1")
        for name, n in (("=1+1", 9), ("b", 5))
    ]
    table_files.write_tables(Study(tmp_path, "Study", []), [compared(tmp_path, *rows)])
    records = list(csv.DictReader((tmp_path / "tables.csv").open(encoding="utf-8")))
    assert records[0]["row"] == "'=1+1"
    assert ("'=1+1", "-0.02") in {(r["against"], r["difference"]) for r in records}


def test_a_later_format_is_refused(tmp_path):
    study = Study(
        tmp_path, "Study", [Part("Part", [Row("row", [tmp_path / "runs" / "a"])])]
    )
    study.write()
    assert Study.read(tmp_path) == study
    index = tmp_path / "study.json"
    index.write_text(index.read_text().replace('"format": 1', '"format": 2'))
    with pytest.raises(InputError, match="upgrade"):
        Study.read(tmp_path)
