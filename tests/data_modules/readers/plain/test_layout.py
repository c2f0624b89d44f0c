import pickle
import unicodedata

import numpy as np
import pandas as pd
import pytest

from data_modules import BrainDataModule, InputError
from data_modules.readers.plain.layout import Plain

CLEAN = "image,split,session\n00.png,train,1\n01.png,val,1\n02.png,test,2\n"
SPELLINGS = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "capitals": CLEAN.upper(),
    "spaces": CLEAN.replace(",", " , "),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,\n\n"),
    "title": "Trials, by image name\n\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "quotes": "\n".join('"' + row.replace(",", '", "') + '"' for row in CLEAN.split()),
    "index and more": ",rt,session,split,image\n0,,01,training,00.png\n"
    "1,2,1.0,validation,images\\01.png\n2,,2e0,Test,./images/02.png",
}


def read(root, text):
    (root / "sub-01/trials.csv").write_bytes(
        text if isinstance(text, bytes) else text.encode()
    )
    return Plain(root).trials("sub-01")


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_a_table_as_people_save_it_reads_like_the_clean_one(plain, text):
    trials = read(plain, text)
    assert trials.images == ["00.png", "01.png", "02.png"]
    assert trials.splits == ["train", "val", "test"]
    assert trials.sessions == ["1", "1", "2"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no column named 'image'"),
        ("picture,split\n00.png,train", "no column named 'image'.*picture,split"),
        ("image,split\n", "no rows"),
        ("image,Image\n00.png,01.png", "'image' twice"),
        (CLEAN.replace("val", "dev"), "line 3: the split is 'dev'"),
        (CLEAN.replace("val", ""), "line 3: the column 'split' is empty"),
        (CLEAN.replace("01.png", "a,b.png"), "line 3: more cells"),
        (CLEAN.replace("02.png", "02"), "line 4: no such image.*extension"),
        (CLEAN.replace("02.png", "02.jpg"), "line 4: no such image.*There is 02.png"),
        (CLEAN.replace("02.png", "../sub-01/trials.csv"), "no such image"),
        (CLEAN.encode("utf-16"), "Save it as CSV UTF-8"),
    ],
)
def test_a_faulty_table_gets_its_cause_named(plain, text, message):
    with pytest.raises(InputError, match=rf"trials\.csv.*{message}"):
        read(plain, text)


def test_a_workbook_is_named(plain):
    (plain / "sub-01/trials.csv").rename(plain / "sub-01/trials.xlsx")
    with pytest.raises(InputError, match=r"trials\.xlsx.*CSV UTF-8"):
        Plain(plain).trials("sub-01")


def test_an_array_with_trials_along_its_columns_is_explained(plain):
    path = plain / "sub-01/responses.npy"
    np.save(path, np.load(path).T)
    with pytest.raises(InputError, match="transpose"):
        Plain(plain).responses("sub-01")


def test_a_subjects_folder_as_the_root_is_explained(plain):
    with pytest.raises(InputError, match=r"add --data\.subjects sub-01"):
        BrainDataModule(plain / "sub-01").describe()


def test_names_with_accents_spaces_and_folders_are_found(plain):
    name = unicodedata.normalize("NFD", "my cats/é 1.png")
    (plain / "images/my cats").mkdir()
    (plain / "images/00.png").rename(plain / "images" / name)
    assert read(plain, "image\nmy cats/\u00e9 1.png").images == [name]


@pytest.mark.parametrize("dtype", [">f8", "f2", "i2", "u1"])
def test_any_number_type_and_memory_order_gives_the_same_responses(plain, dtype):
    values = np.random.default_rng(0).integers(0, 256, (80, 3, 2))

    def prepared(array):
        np.save(plain / "sub-01/responses.npy", array)
        return BrainDataModule(plain).rows("train")[0].responses

    expected = prepared(values.astype("f4"))
    np.testing.assert_array_equal(
        prepared(np.asfortranarray(values.astype(dtype))), expected
    )


def test_arrays_of_the_wrong_kind_are_refused_and_pickles_are_not_run(plain, trap):
    path = plain / "sub-01/responses.npy"
    whole = path.read_bytes()
    for write in (
        lambda: np.save(path, np.array([[trap]])),
        lambda: path.write_bytes(pickle.dumps(trap)),
        lambda: path.write_bytes(whole[:-100]),
        lambda: np.save(path, np.zeros(80)),
        lambda: np.save(path, np.zeros((80, 0))),
        lambda: np.save(path, np.zeros((80, 2), complex)),
        lambda: np.save(path, np.full((80, 2), "1")),
    ):
        write()
        with pytest.raises(InputError, match=r"responses\.npy.*\(trials, voxels\)"):
            Plain(plain).responses("sub-01")
    assert not trap.path.exists()


def test_an_unchosen_subject_with_no_table_is_explained(plain):
    (plain / "sub-09").mkdir()
    with pytest.raises(InputError, match=r"sub-09 is not chosen.*move its folder"):
        BrainDataModule(plain, subjects=1).describe()


@pytest.mark.parametrize(("sessions", "told"), [(1, True), (2, False)])
def test_a_limit_on_sessions_is_not_ignored_in_silence(nsd_plain, sessions, told, messages):
    BrainDataModule(nsd_plain, sessions=sessions).describe()
    assert any("used whole" in text for text in messages) == told


@pytest.mark.parametrize("column", ["run", "block"])
def test_a_gap_in_runs_or_blocks_is_refused_and_an_empty_column_is_none(plain, column):
    with pytest.raises(InputError, match=f"line 3: the column '{column}' is empty"):
        read(plain, f"image,{column}\n00.png,1\n01.png,\n02.png,2")
    trials = read(plain, f"image,{column}\n00.png,\n01.png,\nn/a,")
    assert (trials.runs, trials.blocks) == (None, None)


def write_files(folder, tables):
    """An array for each name, with its table unless that is None."""
    for number, (name, table) in enumerate(tables.items()):
        (file := folder / f"{name}.npy").parent.mkdir(parents=True, exist_ok=True)
        np.save(file, np.full((2, 3), number))
        if table:
            file.with_suffix(".csv").write_text(table)


def test_a_file_with_no_runs_or_blocks_is_one_beside_those_that_have_them(plain):
    tables = {"a": "image,run,block\n00.png,,1\n01.png,,2", "b": "image\n02.png\n03.png"}
    write_files(plain / "sub-02", tables)
    trials = Plain(plain).trials("sub-02")
    assert list(map(trials.runs.index, trials.runs)) == [0, 0, 2, 2]
    assert list(map(trials.blocks.index, trials.blocks)) == [0, 1, 2, 2]


def test_an_array_with_a_table_is_not_passed_over_in_silence(plain, messages):
    write_files(plain / "sub-01", {"noise": None, "ses-02/betas": "image\n00.png\n01.png"})
    assert len(Plain(plain).trials("sub-01").images) == 80
    assert "responses.npy is used, and not ses-02/betas.npy. " in messages[-1]


@pytest.mark.parametrize("cell", ["{}/betas.npy", "D:\\study\\{}\\Betas.npy"])
def test_a_column_file_tells_files_of_one_name_by_their_folders(plain, cell):
    write_files(plain / "sub-02", {"day1/betas": None, "day2/betas": None})
    rows = (f"0{i}.png,{cell.format(f'day{2 - i % 2}')}" for i in range(4))
    (plain / "sub-02/trials.csv").write_text("\n".join(["image,file", *rows]))
    assert Plain(plain).trials("sub-02").images == ["01.png", "03.png", "00.png", "02.png"]


def test_stored_runs_keep_the_split_that_ignored_a_column_with_gaps(plain):
    rows = (f"{i % 40:02d}.png,{i % 40 // 4 if i else ''}" for i in range(80))
    read(plain, "image" + "".join(f"\n{i % 40:02d}.png" for i in range(80)))
    expected = BrainDataModule(plain).selection.split
    (plain / "sub-01/trials.csv").write_text("\n".join(["image,run", *rows]))
    assert BrainDataModule(plain, split_version=3).selection.split == expected


def write_parts(root, tables):
    """Arrays of 8 rows by name, each with a table's name, or None, and its columns."""
    folder = root / "sub-01"
    for path in folder.iterdir():
        path.unlink()
    for seed, (name, (table, columns)) in enumerate(tables.items()):
        np.save(folder / name, np.random.default_rng(seed).random((8, 3)))
        if table:
            pd.DataFrame(columns).to_csv(folder / table, index=False)


EIGHT = [f"{i:02d}.png" for i in range(8)]


@pytest.mark.parametrize("name", ["ses-{}_{}", "{1}_{0}"])
def test_a_file_does_not_take_the_table_of_another_session_or_number(plain, name):
    tables = {
        name.format(i + 1, "betas"): (name.format(i, "trials") + ".csv", {"image": EIGHT})
        for i in range(3)
    }
    write_parts(plain, tables)
    with pytest.raises(InputError, match=r"3.*npy needs one table"):
        Plain(plain).trials("sub-01")
    assert BrainDataModule(plain, split_version=4).open_layout().trials("sub-01").images


def test_a_task_whose_runs_share_a_table_is_read(plain):
    shared = {"image": 2 * EIGHT, "run": [1] * 8 + [2] * 8}
    tables = {"task-a_betas.npy": ("task-a_events.csv", {"image": EIGHT})}
    tables |= {f"task-b_run-{i}_betas.npy": ("task-b_events.csv", shared) for i in (1, 2)}
    write_parts(plain, tables | {"task-rest_betas.npy": (None, None)})
    assert Plain(plain).trials("sub-01").images == 3 * EIGHT


def test_a_side_table_gives_rest_no_trials(plain):
    tables = {"task-a_betas.npy": ("task-a_events.csv", {"image": EIGHT})}
    rest = {"task-rest_betas.npy": ("task-rest_physio.csv", {"cardiac": [1, 2]})}
    write_parts(plain, tables | rest)
    assert Plain(plain).trials("sub-01").images == EIGHT
    write_parts(
        plain, tables | {"task-b_betas.npy": ("task-b_beh.csv", {"picture": EIGHT})}
    )
    with pytest.raises(InputError, match="no column named 'image'"):
        Plain(plain).trials("sub-01")


def test_a_trial_type_called_image_is_no_header(plain):
    trials = read(plain, "onset,trial_type,stim_file\n1,image,00.png\n5,image,01.png")
    assert trials.images == ["00.png", "01.png"]


@pytest.mark.parametrize(("runs", "named"), [(1, False), (3, True), (6, True), (6, False)])
def test_a_table_whose_onsets_show_that_it_was_sorted_is_refused(plain, runs, named):
    random, names = np.random.default_rng(0), [f"{i:02d}.png" for i in range(20)]
    table = pd.DataFrame(
        {"image": np.concatenate([random.permutation(names) for _ in range(runs)])}
    )
    table["onset"] = 4 * (table.index % 20)
    if named:
        table["run"] = table.index // 20
    assert read(plain, table.to_csv()).images == table.image.tolist()
    with pytest.raises(InputError, match="Sort the table by run and onset"):
        read(plain, table.sort_values("image", kind="stable").to_csv())
    assert BrainDataModule(plain, split_version=4).open_layout().trials("sub-01").images


def three_runs(jitter):
    random = np.random.default_rng(0)
    shown = np.concatenate([random.permutation(40) for _ in range(3)])
    onsets = (4 + jitter * random.random((3, 40))).cumsum(1).ravel()
    columns = {"run": np.arange(120) // 40, "onset": onsets, "kind": shown % 4}
    columns["blocked"] = np.arange(120) // 5 % 2
    return pd.DataFrame({"image": [f"{i:02d}.png" for i in shown]} | columns)


@pytest.mark.parametrize("jitter", [0, 3])
@pytest.mark.parametrize("by", ["kind", ["run", "kind"], "blocked", "onset"])
def test_so_is_one_that_was_sorted_by_condition_or_by_onset_alone(plain, by, jitter):
    with pytest.raises(InputError, match="Sort the table by run and onset"):
        read(plain, three_runs(jitter).sort_values(by, kind="stable").to_csv())
    assert BrainDataModule(plain, split_version=5).open_layout().trials("sub-01").images


@pytest.mark.parametrize("jitter", [0, 3])
@pytest.mark.parametrize(
    "kind", ["one name for all runs", "made-up runs", "last run first"]
)
def test_tables_in_the_order_of_recording_are_not_taken_for_sorted(plain, kind, jitter):
    table = three_runs(jitter)
    if kind != "one name for all runs":
        table["onset"] += 300 * ((table.run + (kind == "last run first")) % 3)
    table["run"] = table.index % 4 if kind == "made-up runs" else 1
    assert read(plain, table.to_csv()).images == table.image.tolist()


def test_catch_images_make_no_fold_of_their_own(plain):
    rows = [(f"{i:02d}.png", i // 9) for i in range(36)]
    rows += [(f"{i}.png", run) for i in (38, 39) for run in range(4)]
    read(plain, pd.DataFrame(rows, columns=["image", "run"]).to_csv())

    def smallest(**options):
        folds = (BrainDataModule(plain, folds=5, fold=i + 1, **options) for i in range(5))
        return min(list(each.selection.split.values()).count("test") for each in folds)

    assert (smallest(), smallest(split_version=5)) == (38 // 5, 2)


def test_a_catch_image_in_every_run_leaves_the_runs_whole(plain):
    rows = [(f"{i:02d}.png", i // 4) for i in range(36)] + [("39.png", i) for i in range(9)]
    read(plain, pd.DataFrame(rows, columns=["image", "run"]).to_csv())

    def torn(**options):
        split = BrainDataModule(plain, **options).selection.split
        return len({(run, split[name]) for name, run in rows[:36]}) > 9

    assert not torn()
    assert torn(split_version=4)
    assert BrainDataModule(plain, split_by="image").selection.cautions()
