import pytest

from data_modules.errors import InputError
from hypbrena.cli import main
from hypbrena.studies.spec import label, read_spec

GRID = """
grid:
  model.lr: [1e-4, 0.001]
  size: {no: {model.encoder.width: 8}, wide: {}}
rows:
  ridge: {config: ridge}
reference: {size: wide}
"""


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "mine.yaml").write_bytes(text.encode(encoding))
    return read_spec(str(tmp_path / "mine.yaml"))


def test_a_grid_is_multiplied_out_with_names_as_typed(tmp_path):
    (part,) = read(tmp_path, GRID).parts
    names = ["lr 1e-4, no", "lr 1e-4, wide", "lr 0.001, no", "lr 0.001, wide", "ridge"]
    assert [label(row) for row in part.rows] == names
    assert part.references == [1, 1, 3, 3, 1]


def test_a_file_from_windows_reads_the_same(tmp_path):
    assert read(tmp_path, GRID.replace("\n", "\r\n"), "utf-8-sig") == read(tmp_path, GRID)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("gird: {a: [1]}", "Did you mean grid?"),
        ("model: {lr: 1}", "go under `options`"),
        ("grid: [1, 2]", "Give a mapping"),
        ("grid: {model.lr: 1}", "Give a list of values"),
        ("grid: {model.lr: []}", "Give a list of values"),
        ("grid: {model.lr: [1, 1]}", "a name of its own"),
        ("grid: {size: {big: 3}}", "big is 3"),
        ("grid:\n  a: [1]\n  a: [2]", "set twice"),
        ("grid: {data.subjects: [010]}", "octal"),
        ("title:", "has no value"),
        ("seeds: [0, x]", "whole numbers"),
        ("seeds: 3", "Write [3] for that one seed, or [0, 1, 2] for 3"),
        ("detail: lasso", "Name a row"),
        ("seeds: -1", "whole numbers"),
        ("tuning: perhaps", "true or false"),
        ("format: 2", "upgrade"),
        ("parts: [{config: ridge}]", "no title"),
        ("parts: [{title: a}, {title: a}]", "a name of its own"),
        (GRID.replace("size: wide", "size: huge"), "Name a row"),
        (GRID.replace("{size: wide}", "lasso"), "Name a row"),
        (
            "grid: {" + ", ".join(f"a{i}: [1, 2]" for i in range(60)) + "}",
            "limit is 10,000",
        ),
    ],
)
def test_a_faulty_file_is_refused(tmp_path, text, expected):
    with pytest.raises(InputError, match=r"mine\.yaml") as refusal:
        read(tmp_path, text)
    assert expected in str(refusal.value)


def test_an_unknown_name_lists_the_studies(refusal):
    assert "brena-within, hypbrain-" in refusal(main, ["study", "published"])


@pytest.mark.parametrize(
    ("name", "row"), [("brena-k", "top_k 7"), ("brena-local", "local 1")]
)
def test_a_sweep_is_shown_in_detail_at_the_papers_setting(name, row):
    (part,) = read_spec(name).parts
    assert label(part.rows[part.detail]) == row
