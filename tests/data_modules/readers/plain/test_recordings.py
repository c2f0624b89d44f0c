"""Users' own EEG and MEG, against what MNE and scikit-learn make of the same files."""

import shutil

import mne
import numpy as np
import pytest
import scipy.io
import scipy.linalg
from sklearn.discriminant_analysis import _cov

from data_modules import BrainDataModule, InputError
from data_modules.preparation.cutting import LARGE, MARKED, OUTSIDE
from data_modules.splits.exclusions import OVERLAPPING
from hypbrena.cli import main
from tests.helpers import TINY_BRENA, read_results, write_plain
from tests.recordings import CHANNELS, save, stream, write_stream

PICTURES = np.zeros((40, 32, 32, 3))


@pytest.fixture
def folder(tmp_path):
    """A subject with a table of 40 images, 1.5 s apart, and no recording yet."""
    folder = write_plain(tmp_path / "data", ()) / "sub-01"
    folder.mkdir()
    rows = (f"{2 + 1.5 * i},{i:02d}.png" for i in range(40))
    (folder / "events.csv").write_text("\n".join(["onset,image", *rows]))
    return folder


def recording(rate=100):
    return stream(PICTURES, 0, rate, 1.5)[0]


def module(folder, **options):
    return BrainDataModule(folder.parent, backbone="pixels", **options)


def cut(data, subject="sub-01"):
    return np.concatenate(data.selection.responses(subject))


def by_mne(raw, tmin=-0.2, tmax=1, **options):
    onsets = np.round((2 + 1.5 * np.arange(40)) * raw.info["sfreq"]).astype(int)
    events = np.column_stack([onsets + raw.first_samp, 0 * onsets, 0 * onsets + 1])
    return mne.Epochs(raw, events, tmin=tmin, tmax=tmax, preload=True, **options)


def from_onset(epochs, samples):
    return epochs.get_data(CHANNELS)[..., epochs.times > -0.002][..., :samples]


@pytest.mark.parametrize(
    ("suffix", "rate"),
    [(".fif", 300), (".edf", 256), (".bdf", 200), (".vhdr", 300), (".set", 100)],
)
def test_each_format_gives_mnes_epochs_without_its_trigger_channel(folder, suffix, rate):
    raw = recording(rate).reorder_channels(CHANNELS[::-1])
    extra = mne.create_info(["STI 014", "HEOG"], rate, "eeg")
    raw.add_channels([mne.io.RawArray(raw.get_data()[:2], extra)])
    raw = mne.io.RawArray(raw.get_data(), raw.info, first_samp=777)
    path = save(raw, folder / f"my recording{suffix}")
    data, kept = module(folder), min(rate, 250)
    expected = by_mne(mne.io.read_raw(path)).resample(kept)
    np.testing.assert_allclose(cut(data), from_onset(expected, kept), rtol=0, atol=1e-9)
    found = data.describe()
    assert (found["channels"], found["rate"]) == (CHANNELS, kept)
    assert found["times"] == pytest.approx({"first": 0, "last": 1 - 1 / kept}, abs=1e-3)


@pytest.mark.parametrize("reference", ["average", "F3,cz", "F3, Cz,"])
def test_filters_reference_and_rejection_are_mnes(folder, reference):
    raw = recording(200)
    raw[4, 2300:2320] = 2e-3
    raw.set_annotations(mne.Annotations([20.5], [0.2], ["BAD_move"]))
    raw = mne.io.read_raw(save(raw.crop(0, 61), folder / "raw.fif"), preload=True)
    options = {"highpass": 1, "lowpass": 70, "notch": 50, "reject": 300, "rate": 100}
    data = module(folder, reference=reference, baseline=0.1, window="0,0.6", **options)
    raw.filter(1, 70).notch_filter(50)
    raw.set_eeg_reference("average" if reference == "average" else ["F3", "Cz"])
    expected = by_mne(raw, -0.1, 0.6, reject={"eeg": 300e-6}).resample(100)
    sides = np.array(data.selection.sides["sub-01"])
    kept = np.isin(sides, ["train", "val", "test"])
    assert np.flatnonzero(kept).tolist() == expected.selection.tolist()
    np.testing.assert_allclose(cut(data)[kept], from_onset(expected, 60), rtol=0, atol=1e-9)
    left_out = data.describe()["subjects"]["sub-01"]["trials_left_out"]
    assert left_out == {LARGE: 1, MARKED: 1, OUTSIDE: 1}


def test_whitening_is_scikit_learns_from_training_epochs_alone(folder):
    save(recording(), folder / "raw.fif")
    data = module(folder)
    epochs, sides = cut(data).astype(float), np.array(data.selection.sides["sub-01"])
    noise = np.mean([_cov(x.T, "auto") for x in epochs[sides == "train"]], 0)
    whitened = scipy.linalg.fractional_matrix_power(noise, -0.5) @ epochs
    for side in ("train", "val", "test"):
        ours = data.rows(side)[0].responses
        np.testing.assert_allclose(ours, whitened[sides == side], atol=1e-4)


@pytest.mark.parametrize("options", [{}, {"reference": "average", "highpass": 2}], ids=str)
def test_mixed_sensors_are_all_white_and_flat_or_bad_ones_are_zero(folder, options):
    kinds = ["eeg"] * 4 + ["mag"] * 2 + ["grad"] * 2
    values = recording().get_data() * np.c_[[1] * 4 + [1e-8] * 2 + [1e-6] * 2]
    values[0] = 0.01
    info = mne.create_info([f"MEG {i:03d}" for i in range(8)], 100, kinds)
    info["bads"] = ["MEG 007"]
    save(mne.io.RawArray(values, info), folder / "meg.fif")
    spread = module(folder, **options).rows("train")[0].responses.std(2).mean(0)
    assert spread[[0, 7]].tolist() == pytest.approx([0, 0], abs=1e-6)
    assert spread[1:7].tolist() == pytest.approx([1] * 6, abs=0.25)
    chosen = module(folder, channels="MEG 001,mag").describe()["channels"]
    assert chosen == ["MEG 001", "MEG 004", "MEG 005"]


def test_subjects_may_order_and_spell_their_channels_differently(folder):
    other = shutil.copytree(folder, folder.with_name("sub-02"))
    save(recording(), folder / "raw.fif")
    turned = recording().reorder_channels(CHANNELS[::-1]).rename_channels(str.upper)
    save(turned, other / "raw.fif")
    np.testing.assert_array_equal(cut(module(folder)), cut(module(folder), "sub-02"))
    save(turned.drop_channels("F3"), other / "raw.fif")
    with pytest.raises(InputError, match=r"Only one of .* F3.*--data\.channels"):
        module(folder).describe()
    assert module(folder, channels="visual").recipe.shape == (6, 100)


@pytest.mark.parametrize("name", ["sub-01-epo.fif", "responses.fif", "epochs.set"])
def test_epochs_keep_their_values_and_the_table_may_list_dropped_ones(folder, name):
    epochs = by_mne(recording()).reorder_channels(CHANNELS[::-1])
    if name.endswith(".fif"):
        epochs.drop([3, 17])
    save(epochs, folder / name)
    data = module(folder)
    np.testing.assert_allclose(cut(data), epochs.get_data(CHANNELS), rtol=0, atol=1e-10)
    assert data.selection.tables["sub-01"].images == [
        f"{i:02d}.png" for i in epochs.selection
    ]
    assert data.describe()["times"] == {"first": -0.2, "last": 1}
    short = module(folder, rate=50, window=(0, 0.5), channels="o")
    expected = from_onset(epochs.resample(50), 25)[:, 5:]
    np.testing.assert_allclose(cut(short), expected, rtol=0, atol=1e-10)


def test_epochs_read_in_pieces_have_bad_channels_zero_and_projectors_applied(
    folder, monkeypatch
):
    monkeypatch.setattr("data_modules.preparation.cutting._STEP", 7)
    epochs = by_mne(recording())
    epochs.info["bads"] = CHANNELS[2:3]
    for each in (epochs, epochs.copy().set_eeg_reference(projection=True)):
        save(each, folder / "epo.fif")
        expected = each.apply_proj().get_data(CHANNELS)
        expected[:, 2] = 0
        np.testing.assert_allclose(cut(module(folder)), expected, rtol=0, atol=1e-10)


def test_saved_epochs_overlap_by_their_onsets_but_not_by_made_up_events(folder):
    raw = stream(PICTURES, 0, 100, 1.5)[0].resample(400)
    epochs = by_mne(raw, tmax=1.4).decimate(4)
    save(epochs, folder / "epo.fif")
    assert module(folder).selection.left_out("sub-01")[OVERLAPPING["train"]] > 5
    assert not module(folder, window="0,1").selection.left_out("sub-01")
    (folder / "events.csv").write_text(
        "image" + "".join(f"\n{i:02d}.png" for i in range(40))
    )
    for rate in (20, 100, 1000):
        info = mne.create_info(CHANNELS, rate, "eeg")
        save(mne.EpochsArray(epochs.get_data(), info), folder / "epo.fif")
        assert not module(folder).selection.left_out("sub-01")


def test_bids_sessions_runs_sidecars_and_other_tasks(tmp_path):
    root = write_stream(tmp_path, suffix=".vhdr")
    first = root / "sub-01/ses-01/eeg"
    first.parent.mkdir()
    (root / "sub-01/eeg").rename(first)
    shutil.copytree(first, second := root / "sub-01/ses-02/eeg")
    for gone in (*first.glob("*run-[456]*"), *second.glob("*run-[123]*")):
        gone.unlink()
    save(recording(), first / "sub-01_task-rest_eeg.edf")
    (first / "sub-01_task-view_run-1_channels.tsv").write_text(
        "name\ttype\tstatus\nF3\tVEOG\tgood\nCz\tEEG\tbad\n"
    )
    data = BrainDataModule(root, backbone="pixels")
    found, table = data.describe(), data.selection.tables["sub-01"]
    assert (found["channels"], found["protocol"][:22]) == (
        CHANNELS[1:],
        "one split drawn by run",
    )
    assert found["subjects"]["sub-01"]["trials_left_out"] == {"events with no image": 6}
    assert found["subjects"]["sub-01"]["bad_channels"] == ["Cz"]
    assert table.sessions == ["1"] * 60 + ["2"] * 60
    assert len(set(zip(table.runs, data.selection.sides["sub-01"], strict=True))) == 6


def test_no_sample_is_in_two_splits_and_the_dropped_epochs_are_counted(tmp_path):
    root = write_stream(tmp_path, images=100, runs=2, repeats=1, shared=True, soa=0.45)
    data = BrainDataModule(root, backbone="pixels", window="0,0.3")
    for each in (data, data.without_validation()):
        sides, owners = each.selection.sides["sub-01"], {}
        for trial, side in enumerate(sides):
            for sample in range(-20, 31) if side in ("train", "val", "test") else ():
                place = trial // 100, 45 * (trial % 100) + sample
                assert owners.setdefault(place, side) == side
        about = each.describe()["subjects"]["sub-01"]
        assert about["test_trials"] == 40
        assert len(each.rows("train")[0].image) == about["train_trials"]
        kept = about["train_trials"] + about["val_trials"] + 40
        assert (
            sum(about["trials_left_out"].get(r, 0) for r in OVERLAPPING.values())
            == 200 - kept
        )
    with pytest.raises(InputError, match=r"overlap.*shorten --data\.window"):
        BrainDataModule(root, window="0,0.9", baseline=1.9, test_fraction=0.6).describe()


@pytest.mark.parametrize(("signal", "low", "high"), [(0, 0.38, 0.62), (2, 0.85, 1)])
def test_a_rapid_stream_with_drift_is_decoded_only_if_it_has_a_signal(
    fit, tmp_path, signal, low, high
):
    root = write_stream(tmp_path / "data", images=240, signal=signal)
    options = ["--config=ridge", "--data.backbone=pixels", "--data.test_fraction=0.33"]
    run = fit(root, tmp_path / "run", "--data.window=0,0.3", base=options)
    assert low < read_results(run)["mean"]["two_way"] <= high


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("3.5,", "3500,", "line 3: the onset is 3500.*in seconds"),
        ("3.5,", "2.001,", "line 3.*also that of line 2"),
        ("3.5,", "soon,", "line 3: the onset is 'soon'"),
        ("3.5,", '"1,003",', "the onset is '1,003'"),
        ("3.5,", ",", "line 3: the column 'onset' is empty"),
        ("onset", "time", "no column named 'onset'"),
    ],
)
def test_faulty_onsets_get_their_cause_named(folder, old, new, message):
    save(recording(), folder / "raw.fif")
    table = folder / "events.csv"
    table.write_text(table.read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=message):
        cut(module(folder))


def test_onsets_may_have_decimal_commas_or_be_samples(folder):
    save(recording(), folder / "raw.fif")
    expected = cut(module(folder))
    for header, cell in (
        ("Onset", lambda t: f"{t / 100:.3f}".replace(".", ",")),
        ("sample", str),
    ):
        rows = (f"{cell(200 + 150 * i)};{i:02d}.png" for i in range(40))
        (folder / "events.csv").write_text("\n".join([f"{header};Stim_File", *rows]))
        np.testing.assert_array_equal(cut(module(folder)), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": "100,500"}, "in seconds"),
        ({"window": "-0.5,1"}, "a start from -0.2"),
        ({"lowpass": 60}, "below 50 Hz"),
        ({"highpass": 30, "lowpass": 1}, "Swap"),
        ({"reject": 150e-6}, "in µV"),
        ({"reject": {"mag": 4000}}, "concerns mag channels"),
        ({"reference": "M1"}, "lacks the channels M1"),
        ({"channels": "T7"}, "names 'T7'"),
    ],
    ids=str,
)
def test_options_that_do_not_fit_the_recording_are_refused(folder, options, message):
    save(recording(), folder / "raw.fif")
    with pytest.raises(InputError, match=message):
        module(folder, **options).describe()


def test_options_for_recordings_are_refused_for_arrays(plain):
    with pytest.raises(InputError, match=r"Leave out --data\.window, --data\.highpass"):
        BrainDataModule(plain, highpass=1, window="0,1").rows("test")
    assert BrainDataModule(plain, channels="all").recipe.shape == (6,)


def test_a_run_column_never_hides_rows_of_a_file_that_is_named_as_a_run(folder):
    save(recording(), folder / "run-1.fif")
    header, *rows = (table := folder / "events.csv").read_text().split()
    rows = [f"{row},{1 + i // 10}" for i, row in enumerate(rows)]
    table.write_text("\n".join([f"{header},run", *rows]))
    with pytest.raises(InputError, match=r"line 12: its file, run or session is none of"):
        cut(module(folder))
    table.rename(folder / "run-1_events.csv")
    assert (len(cut(module(folder))), module(folder, folds="runs").fold_count) == (40, 4)


def test_unclear_folders_are_refused(folder):
    table, raw = folder / "events.csv", recording()
    for names, message in (
        (["run1.fif", "run1.edf"], "seem to be the same trials"),
        (["run1.fif", "run2.fif"], "could belong to run1.fif or to run2.fif"),
    ):
        paths = [save(raw, folder / name) for name in names]
        with pytest.raises(InputError, match=message):
            cut(module(folder))
        paths[1].unlink()
    table = table.rename(folder / "run2_events.csv")
    with pytest.raises(InputError, match=r"run1\.fif needs one table"):
        cut(module(folder))
    shutil.copy(table, folder / "run1.csv")
    shutil.copy(folder / "run1.fif", folder / "run2.fif")
    with pytest.raises(InputError, match=r"same responses as run1\.fif.*leak"):
        cut(module(folder))


@pytest.mark.parametrize("name", ["a.set", "a.fif", "a.edf", "a.vhdr"])
def test_a_file_that_is_no_recording_is_refused_and_runs_nothing(folder, trap, name):
    np.save(folder / "pickle.npy", np.array([trap]))
    (folder / "pickle.npy").rename(folder / name)
    with pytest.raises(InputError, match="cannot be read as an EEG or MEG recording"):
        cut(module(folder))
    scipy.io.savemat(folder / name, {"EEG": {"data": f"open({str(trap.path)!r}, 'w')"}})
    with pytest.raises(InputError, match="cannot be read as an EEG or MEG recording"):
        cut(module(folder))
    assert not trap.path.exists()


def test_options_from_the_command_line_reach_a_run_that_can_be_tested_again(fit, tmp_path):
    root = write_stream(tmp_path / "data", rate=128)
    options = "highpass=1 notch=[50,60] reference=O1,O2 reject={eeg:900} window=0,0.25"
    flags = [f"--data.{option}".replace(":", ": ") for option in options.split()]
    found = read_results(run := fit(root, tmp_path / "run", *flags, base=TINY_BRENA))[
        "data"
    ]
    assert found["subjects"]["sub-01"]["response"] == [8, 32]
    assert found["normalisation"] == "MVNN by session, from training trials"
    main(["test", str(run)])


def test_runs_whose_epochs_are_all_rejected_are_no_copies_and_are_named(tmp_path):
    root = write_stream(tmp_path, images=30, runs=5, repeats=1, shared=True, soa=1.5)
    for path in root.rglob("*run-[45]_eeg.fif"):
        raw = mne.io.read_raw(path, preload=True)
        save(raw.apply_function(lambda x: 300 * x), path)
    about = BrainDataModule(root, reject=500).describe()["subjects"]["sub-01"]
    assert about["trials_left_out"][LARGE] == 60
    with pytest.raises(
        InputError, match=r"'val' of fold 3.*from sub-01_task-view_run-4_eeg"
    ):
        BrainDataModule(root, reject=500, folds="runs", fold=3).describe()


def test_a_baseline_needs_one_sample(tmp_path):
    root = write_stream(tmp_path / "data")
    with pytest.raises(InputError, match="less than a sample") as refused:
        BrainDataModule(root, baseline=0.001).describe()
    advised = float(str(refused.value).split()[-1].rstrip("."))
    assert BrainDataModule(root, baseline=advised).describe()["times"]["first"] == 0


@pytest.mark.parametrize("naming", ["neuromag", "bids"])
def test_a_change_in_a_later_part_of_split_epochs_is_noticed(
    folder, fit, refusal, tmp_path, naming
):
    values = np.random.default_rng(0).normal(size=(40, 8, 500))
    info, ridge = mne.create_info(CHANNELS, 250, "eeg"), ["--config=ridge"]

    def saved():
        files = mne.EpochsArray(values, info).save(
            folder / "sub-01_epo.fif", "1.4MB", overwrite=True, split_naming=naming
        )
        assert len(files) > 1
        return module(folder, normalisation="none")

    saved().prepare_data()
    run = fit(folder.parent, tmp_path / "run", "--data.backbone=pixels", base=ridge)
    values[-10:] *= 2
    data = saved()
    sides = np.array(data.selection.sides["sub-01"])
    ours = data.rows("train")[0].responses
    np.testing.assert_allclose(ours, values[sides == "train"], rtol=1e-6)
    assert "sub-01's split files has changed" in refusal(main, ["test", str(run)])
