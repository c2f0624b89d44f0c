import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_modules.errors import InputError, noting
from data_modules.readers import tables
from data_modules.readers.tables import read_table

CELLS = st.text("aé1 ,;|\t\"'=", min_size=1).map(str.strip).filter(bool)


def read(folder, text):
    (folder / "a.csv").write_text(text, encoding="utf-8")
    return read_table(folder / "a.csv", "image", ("split",))


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1), st.sampled_from(",;\t|"))
def test_whatever_a_csv_writer_saves_is_read_back(tmp_path_factory, rows, separator):
    path = tmp_path_factory.mktemp("table") / "a.csv"
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([("Image", "Split"), *rows])
    _, columns = read_table(path, "image", ("split",))
    assert list(zip(*columns.values(), strict=True)) == rows


@pytest.mark.parametrize("title", ["Image", "Images,,", "Trials, image, 2024", '"Pilot 1'])
def test_a_title_is_not_taken_for_the_header(tmp_path, title):
    found = read(tmp_path, f"{title}\nimages,split\n\na.png,test\n")
    assert found == ([4], {"image": ["a.png"], "split": ["test"]})


def test_an_open_quote_does_not_swallow_rows_silently(tmp_path):
    with pytest.raises(InputError, match=r"line 3: .* Close its double quote"):
        read(tmp_path, 'image,split\na,test\nb,"test\nc,test\n')


def test_an_invisible_character_is_shown(tmp_path):
    with pytest.raises(InputError, match=r"line 2: the column 'image' has 'a\\x00'"):
        read(tmp_path, "image\na\0")


def test_all_empty_cells_can_be_noted(tmp_path):
    with noting(messages := []):
        read(tmp_path, "image,split\na,\n,test\nc,\n")
    assert "line 3: the column 'image' is empty" in messages[0]
    assert "lines 2, 4: the column 'split' is empty" in messages[1]


def test_the_limits(tmp_path):
    with pytest.raises(InputError, match="2,000,001 rows; the limit is 2,000,000"):
        read(tmp_path, "image\n" + "a\n" * tables.MOST_ROWS)
    with (tmp_path / "a.csv").open("wb") as file:
        file.truncate(tables.MOST_BYTES + 1)
    with pytest.raises(InputError, match="bytes; the limit is 200,000,000"):
        read_table(tmp_path / "a.csv", "image")


@pytest.mark.parametrize("title", ["", "Session,1\n", "Image,2\n"])
@pytest.mark.parametrize("key", ["image", "stim_file"])
def test_neither_a_title_nor_a_row_passes_for_the_header(tmp_path, title, key):
    path, others = tmp_path / "a.csv", ("stim_file", "session")
    path.write_text(f"{title}trial_type,{key}\nimage,a.png\nimage,b.png\n")
    _, columns = read_table(path, "image", ("image", *others), instead=others)
    assert columns == {key: ["a.png", "b.png"]}


@pytest.mark.parametrize("header", ["image,trial_type,0,1", "Stim Files,Trial Type,a,b"])
def test_nor_does_a_row_pass_for_an_unusual_header(tmp_path, header):
    (path := tmp_path / "a.csv").write_text(f"{header}\na.png,image,0.5,0.5\n")
    _, columns = read_table(path, "image", ("image", "stim_file"), instead=["stim_file"])
    assert list(columns.values()) == [["a.png"]]
