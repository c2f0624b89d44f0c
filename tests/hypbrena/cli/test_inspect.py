import re
import shutil

import mne
import nibabel
import numpy as np
import pytest

from data_modules.datasets import datamodule_for
from data_modules.inspection import Inspection
from data_modules.simulators.nsd import SimulatedNSD
from hypbrena.cli import main
from tests.helpers import write_plain


@pytest.fixture
def inspect(capsys):
    """Run the command, and give its status and all that it said."""

    def run(root, *options):
        status = 0
        try:
            main(["inspect", str(root), *options])
        except SystemExit as stop:
            status = stop.code
        return status, "".join(capsys.readouterr())

    return run


def rewrite(path, old, new):
    path.write_text(path.read_text().replace(old, new, 1))


def change(path, index, value):
    array = np.load(path)
    array[index] = value
    np.save(path, array)


def test_sound_data_is_described_and_left_alone(inspect, tmp_path):
    root = write_plain(tmp_path / "mes données")
    for junk in ("images/.DS_Store", "images/._00.png", "sub-01/._trials.csv", ".DS_Store"):
        (root / junk).write_bytes(b"\0\1")
    change(root / "sub-01/responses.npy", (slice(None), 4), 3)
    before = {path: path.stat().st_mtime_ns for path in root.rglob("*")}
    status, text = inspect(root)
    assert status == 0
    assert "sub-01: 80 trials of 6 voxels" in text
    assert re.search(r"test +10 images +20 trials, 2 an image", text)
    assert "(2 repeats of 22 training images)" in text
    assert "3 labels: any, even, odd" in text
    assert "1 of 6 voxels are constant, and tell nothing: 4" in text
    assert before == {path: path.stat().st_mtime_ns for path in root.rglob("*")}


def test_every_problem_is_listed_at_once(inspect, tmp_path):
    root = write_plain(tmp_path, [(f"sub-0{n}", 6) for n in range(1, 6)])
    one, two, three, four, five = sorted(root.glob("sub-*"))
    rewrite(one / "trials.csv", "00.png", "absent.png")
    rewrite(one / "trials.csv", "01.png,train", "01.png,dev")
    rewrite(one / "trials.csv", "02.png,train", "02.png,hold")
    change(one / "responses.npy", (7, 2), np.nan)
    rewrite(two / "trials.csv", "03.png,train", "03.png,test")
    rewrite(two / "trials.csv", "04.png,train", "04.png,test")
    np.save(three / "responses.npy", np.full((79, 6), np.inf))
    (four / "responses.npy").unlink()
    rewrite(five / "trials.csv", "image", "picture")
    change(five / "responses.npy", (1, 1), np.nan)
    for name in ("05.png", "06.png"):
        (root / "images" / name).write_text(name)
    rewrite(root / "labels.csv", "07.png,odd|any\n", "")

    status, text = inspect(root)
    expected = [
        r"sub-01/trials\.csv, line 2: no such image.*absent\.png",
        r"line 3: the split is 'dev'",
        r"line 4: the split is 'hold'",
        r"sub-01/responses\.npy has NaN .* rows \(7\) .* voxels \(2\)",
        r"03\.png .* both sides .*04\.png",
        r"sub-03/responses\.npy has 79 rows",
        r"sub-03/responses\.npy has NaN",
        r"sub-04.*responses\.npy",
        r"sub-05/trials\.csv has no column named 'image'",
        r"sub-05/responses\.npy has NaN",
        r"05\.png cannot be read",
        r"06\.png cannot be read",
        r"labels\.csv has no row for 07\.png\.",
    ]
    assert [each for each in expected if not re.search(each, text)] == []
    assert status == 2
    assert f"{len(expected)} problems" in text


def test_only_what_would_stop_this_fit_is_a_problem(inspect, tmp_path):
    root = write_plain(tmp_path / "data", [("sub-01", 3, 4), ("sub-02", 3, 5)])
    change(root / "sub-01/responses.npy", (slice(None), 1), 0)
    (root / "images").rename(tmp_path / "stimuli")
    (root / "labels.csv").rename(tmp_path / "mine.csv")
    assert inspect(root)[0] == 2
    options = f"--data.images={tmp_path / 'stimuli'}", "--data.subjects=01"
    status, text = inspect(root, options[0])
    assert (status, "differ in shape" in text) == (2, True)
    change(root / "sub-02/responses.npy", 0, np.nan)
    status, text = inspect(root, *options)
    assert (status, "labels" in text) == (0, False)
    assert "1 of 3 channels are flat" in text
    assert (
        "3 labels" in inspect(root, *options, f"--data.annotations={tmp_path}/mine.csv")[1]
    )
    assert inspect(root, *options, "--data.roi=V1")[0] == 2


def test_a_copy_on_the_other_side_is_a_leak(inspect, plain):
    shutil.copy(plain / "images/00.png", plain / "images/39.png")
    status, text = inspect(plain)
    assert status == 2
    assert "both sides" in text
    assert "39.png = 00.png" in text


def assert_agrees_with_fit(root, repeated=True):
    kind = datamodule_for(root)
    found, data = Inspection(kind(root)), kind(root)
    assert found.problems == []
    assert list(found.subjects) == list(data.selection.tables)
    for name, subject in found.subjects.items():
        assert subject.counts == data.selection.counts(name)
        assert (subject.reliability is not None) == repeated


@pytest.mark.parametrize("layout", ["raw", "mindeye", "mindeye2", "algonauts"])
def test_nsd_in_each_layout(tmp_path, layout):
    SimulatedNSD(subjects=(1,), sessions=1, trials=150, signal=4).write(tmp_path, layout)
    assert_agrees_with_fit(tmp_path, repeated=layout != "algonauts")


@pytest.mark.parametrize("layout", ["raw", "official", "ubp", "neurobridge"])
def test_things_eeg_in_each_layout(things, layout):
    assert_agrees_with_fit(things(layout))


def test_nifti_betas_and_a_mask_on_another_grid(inspect, tmp_path):
    root = write_plain(tmp_path, [("sub-01", 6), ("sub-02", 6)])
    for folder, side in (("sub-01", 3), ("sub-02", 4)):
        (root / folder / "responses.npy").unlink()
        betas = np.random.default_rng(0).normal(size=(3, 3, 2, 80))
        for name, values in (("betas", betas), ("mask", np.ones((side, 3, 2)))):
            nibabel.Nifti1Image(values, np.eye(4)).to_filename(
                root / folder / f"{name}.nii"
            )
    status, text = inspect(root)
    assert "sub-01: 80 trials of 18 voxels" in text
    assert re.search(r"(?s)1 problem .*sub-02/mask\.nii is on another grid", text)
    assert (status, inspect(root, "--data.subjects=1")[0]) == (2, 0)


def test_a_continuous_recording_takes_fits_options(inspect, plain):
    folder = plain / "sub-01"
    (folder / "responses.npy").unlink()
    header, *rows = (folder / "trials.csv").read_text().split()
    rows = [f"{row},{2 * n + 1}" for n, row in enumerate(rows)]
    (folder / "trials.csv").write_text("\n".join([f"{header},onset", *rows]))
    signals = 1e-5 * np.random.default_rng(0).normal(size=(3, 8200)) * [[1], [0], [1]]
    info = mne.create_info(["Cz", "Pz", "Oz"], 50, "eeg")
    mne.io.RawArray(signals, info, verbose=False).save(folder / "a_raw.fif", verbose=False)
    status, text = inspect(plain, "--data.window=0,0.5")
    assert status == 0
    assert "80 trials of 3 channels × 25 times" in text
    assert "1 of 3 channels are flat, and tell nothing: Pz" in text


def test_epochs_show_their_channels_and_every_fold_is_checked(inspect, plain):
    (plain / "sub-01/responses.npy").unlink()
    rows = (f"{t % 20:02d}.png,{1 + t // 20}" for t in range(80))
    (plain / "sub-01/trials.csv").write_text("\n".join(["image,run", *rows]))
    values = 1e-6 * np.random.default_rng(0).normal(size=(80, 3, 20))
    values[60:] *= 300
    info = mne.create_info(["Oz", "TRG", "Cz"], 50, "eeg")
    mne.EpochsArray(values, info, verbose=False).save(plain / "sub-01/a-epo.fif")
    options = "--data.folds=runs", "--data.reject=150"
    status, text = inspect(plain, *options)
    assert "channels kept: Cz, Oz\n  channels dropped: TRG" in text
    assert (status, re.findall(r"fold (\d).*from run 4 of a-epo", text)) == (2, ["3", "4"])
    assert inspect(plain, *options, "--data.fold=2")[0] == 0
    assert "unrecognized arguments" in inspect(plain, "--data.rej=150")[1]


def test_an_empty_cell_hides_no_other_fault(inspect, plain):
    (plain / "sub-01/responses.npy").unlink()
    header, *rows = (table := plain / "sub-01/trials.csv").read_text().split()
    rows = [f"{row},1,{2 * n + 1}" for n, row in enumerate(rows)]
    rows[:7] = [
        *("00.png,,1,1", "01.png,train,,3", "02.png,train,1,", "03.png,,1,7"),
        *("absent.png,train,1,9", "05.png,dev,1,soon", "06.png,train,1,9"),
    ]
    table.write_text("\n".join([f"{header},session,onset", *rows]))
    signals = np.random.default_rng(0).normal(size=(2, 8200))
    raw = mne.io.RawArray(signals, mne.create_info(2, 50, "eeg"), verbose=False)
    raw.save(plain / "sub-01/a_raw.fif", verbose=False)
    text = inspect(plain)[1]
    expected = [
        "lines 2, 5: the column 'split' is empty",
        "line 3: the column 'session' is empty",
        "line 4: the column 'onset' is empty",
        "line 6: no such image",
        "line 7: the split is 'dev'",
        "line 7: the onset is 'soon'",
        "line 8: the onset 9 is also that of line 6",
    ]
    assert [each for each in expected if each not in text] == []
    assert f"{len(expected)} problems" in text
