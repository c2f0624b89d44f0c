"""A run's exported preparation gives evaluation's rows, with no data set and no cache."""

import json
import shutil

import h5py
import mne
import numpy as np
import pandas as pd
import pytest
import torch

from data_modules import (
    BrainDataModule,
    InputError,
    NSDDataModule,
    Preparer,
    ThingsEEGDataModule,
)
from data_modules.pickles import load_dict
from data_modules.readers.things_eeg.raw import cut_recording
from data_modules.simulators.nsd import SimulatedNSD
from tests.helpers import write_plain
from tests.recordings import CHANNELS, save, write_stream


def evaluated(data, side="test"):
    rows = data.rows(side)[0]
    return rows.responses.numpy().copy(), [data.image_names[i] for i in rows.image]


def assert_same(ours, expected):
    np.testing.assert_array_equal(ours[0], expected[0], strict=True)
    assert ours[1] == expected[1]


@pytest.fixture
def exported(tmp_path, monkeypatch):
    """Export the first subject, and load that from elsewhere with an empty cache."""

    def run(data):
        data.export(1, tmp_path / "run")
        monkeypatch.setenv("HYPBRENA_CACHE", str(tmp_path / "unused"))
        return Preparer.load((tmp_path / "run").rename(tmp_path / "moved"), "01")

    yield run
    assert not (tmp_path / "unused/responses").exists()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"normalisation": "none", "voxels": 11},
        {"normalisation": "pooled", "test_repeats": 1},
        {"folds": 3, "fold": 2},
        {"folds": "runs", "fold": 3},
    ],
    ids=str,
)
def test_arrays(tmp_path, exported, options):
    root = write_plain(tmp_path / "data", [("sub-01", 6), ("sub-02", 9)])
    shutil.copy(root / "images/00.png", root / "images/39.png")
    rows = [f"Images/{t % 40:02d}.PNG,{1 + t // 50},{t // 20}" for t in range(80)]
    for subject in root.glob("sub-*"):
        (subject / "trials.csv").write_text("\n".join(["image,session,run", *rows]))
    data = BrainDataModule(root, **options)
    expected = {side: evaluated(data, side) for side in ("val", "test")}
    preparer, own = exported(data), (root / "sub-01").rename(tmp_path / "new")
    shutil.rmtree(root)
    for side, rows in expected.items():
        assert_same(preparer.read(own / "responses.npy", own / "trials.csv", side), rows)


def test_rows_alone_a_new_session_and_a_table_of_other_images(
    nsd_plain, exported, tmp_path
):
    data = BrainDataModule(nsd_plain, subjects=1)
    raw = np.load(nsd_plain / "sub-01/responses.npy").astype(float)
    training = raw[np.array(data.selection.sides["sub-01"]) == "train"]
    expected = (raw[:3] - training.mean(0)) / training.std(0)
    preparer = exported(data)
    np.save(file := tmp_path / "new.npy", raw[:3].astype(">f8"))
    rows, names = preparer.read(file)
    np.testing.assert_allclose(rows, expected, atol=1e-5)
    assert names == ["row 1", "row 2", "row 3"]
    (table := tmp_path / "new.csv").write_text(
        "image;session;split\nb.png;9;test\na.png;9;train\nb.png;9;test"
    )
    rows, names = preparer.read(file, table, "test")
    np.testing.assert_allclose(rows, [expected[::2].mean(0)], atol=1e-5)
    assert names == ["b.png"]
    assert_same(
        preparer.prepare(raw[:3], ["b.png", "a.png", "b.png"]), preparer.read(file, table)
    )
    assert preparer.prepare(raw[:4], ["n/a", "a.png", np.nan, None]).names == ["a.png"]
    assert not np.allclose(preparer.prepare(raw[:3], sessions=["01"] * 3)[0], expected)


@pytest.mark.parametrize("layout", ["raw", "raw-hdf5", "mindeye", "mindeye2", "algonauts"])
def test_nsd(tmp_path, exported, layout):
    SimulatedNSD(subjects=(1,), sessions=1, trials=150).write(tmp_path / "nsd", layout)
    data = NSDDataModule(
        tmp_path / "nsd", roi="nsdgeneral" if layout == "mindeye" else "V1"
    )
    expected, trials = evaluated(data), data.selection.tables["sub-01"]
    reader, file = data.selection.layout, tmp_path / "new.npy"
    own = reader.responses("sub-01")[0]
    if layout == "mindeye":
        np.save(file, own)
    elif layout == "algonauts":
        np.save(file, np.hstack([np.load(half) for half in reader.sources("sub-01")[:2]]))
    else:
        file = reader.sources("sub-01")[0]
    (table := tmp_path / "new.csv").write_text("\n".join(["image", *trials.images]))
    preparer = exported(data)
    assert_same(preparer.read(file, table, "test"), expected)
    assert expected[0].shape[1] == 18_000 > own.shape[1]
    if layout == "raw-hdf5":
        with h5py.File(tmp_path / "other.hdf5", "w") as other:
            other["betas"] = np.zeros((2, 3, 4, 5), "i2")
        with pytest.raises(InputError, match=r"on the grid \(5, 4, 3\)"):
            preparer.read(tmp_path / "other.hdf5")


@pytest.mark.parametrize("layout", ["raw", "official-63", "nice", "ubp", "neurobridge"])
def test_things_eeg(things, exported, layout):
    data = ThingsEEGDataModule(
        things(layout), channels="o,p", window="0.1,0.5", test_repeats=3
    )
    expected, folder = evaluated(data), data.selection.layout.folders["sub-01"]
    preparer = exported(data)
    assert_same(preparer.read(folder, split="test"), expected)
    if layout != "raw":
        assert_same(preparer.read(next(folder.glob("*test*"))), expected)
        with pytest.raises(InputError, match="whitened only if"):
            preparer.prepare(1e-5 * np.random.default_rng(0).normal(size=preparer.shape))


def test_epochs_must_have_the_times_of_preprocessed_things_eeg(things, exported):
    data = ThingsEEGDataModule(things("official-63"))
    axes, values = data.selection.layout.axes("sub-01"), data.selection.responses("sub-01")
    preparer, values = exported(data), np.array(values[0][:2], float)

    def prepared(rate, start):
        info = mne.create_info(axes.channels, rate, "eeg")
        return preparer.prepare(mne.EpochsArray(values, info, tmin=start, verbose="error"))

    assert_same(prepared(axes.rate, axes.times[0]), preparer.prepare(values))
    for other in ((axes.rate, axes.times[0] + 0.2), (2 * axes.rate, axes.times[0])):
        with pytest.raises(InputError, match="resample it to those times"):
            prepared(*other)


def test_a_run_on_raw_things_eeg_reads_any_recording_with_its_channels(
    things, exported, tmp_path
):
    preparer = exported(ThingsEEGDataModule(things("raw")))
    content = load_dict(path := next(things("raw").rglob("raw_eeg_test.npy")), ())
    signal, info = (
        content["raw_eeg_data"],
        mne.create_info(content["ch_names"], 1000, "eeg"),
    )
    save(mne.io.RawArray(signal, info, verbose="error"), tmp_path / "new.fif")
    onsets = np.flatnonzero(signal[-1] == 1)
    (tmp_path / "new.tsv").write_text("\n".join(["sample", *map(str, onsets)]))
    rows, _ = preparer.read(tmp_path / "new.fif")
    expected, _ = preparer.prepare(cut_recording(content, path, "test").epochs[:2])
    distances = np.abs(rows - expected[:, None]).max((2, 3))
    assert distances.min(1) == pytest.approx([0, 0], abs=0.01)


def test_cached_epochs_that_lack_their_covariance_export_the_same(things, cache, tmp_path):
    ThingsEEGDataModule(things("raw")).export(1, tmp_path / "first")
    for path in list(cache.rglob("covariance.npy")):
        about = json.loads(path.with_name("about.json").read_text())
        del about["sizes"][path.name], about["crcs"][path.name]
        path.with_name("about.json").write_text(json.dumps(about))
        path.unlink()
    ThingsEEGDataModule(things("raw")).export(1, tmp_path / "second")
    first, second = (
        np.load(tmp_path / name / "sub-01.npz") for name in ("first", "second")
    )
    np.testing.assert_array_equal(first["reader_whiteners"], second["reader_whiteners"])


@pytest.fixture(scope="module")
def streams(tmp_path_factory):
    return write_stream(tmp_path_factory.mktemp("streams"), runs=5, rate=200)


def test_continuous_recordings(streams, exported, tmp_path):
    options = {"highpass": 0.5, "reference": "average", "reject": 80, "rate": 80}
    data = BrainDataModule(streams, channels="visual", window="0.05,0.4", **options)
    assert data.selection.left_out("sub-01")
    expected, trials = evaluated(data), data.selection.tables["sub-01"]
    preparer = exported(data)
    assert_same(preparer.read(streams / "sub-01", split="test"), expected)

    run = 1 + trials.images.index(expected[1][0]) // 24
    file, table = sorted(streams.rglob(f"*run-{run}_*"))
    assert_same(preparer.read(file), expected)
    raw = mne.io.read_raw(file, preload=True, verbose="error")
    new = save(raw.reorder_channels(CHANNELS[::-1]), tmp_path / "new.fif")
    assert_same(preparer.read(new, table), expected)
    with pytest.raises(InputError, match="Name a table with a column 'onset'"):
        preparer.read(new)
    shutil.copy(table, tmp_path / "new_events.tsv")
    (tmp_path / "new.csv").write_text("trial,rank,image\n1,1,a.png")
    assert_same(preparer.read(new), expected)
    (other := tmp_path / "other.csv").write_text("onset,file\n2,old.fif")
    with pytest.raises(InputError, match=r"onsets of old\.fif, and not of new\.fif"):
        preparer.read(new, other)
    with pytest.raises(InputError, match="lacks the channels F3"):
        preparer.read(save(raw.drop_channels("F3"), new), table)


def test_epochs_for_a_run_on_epochs_or_on_continuous_recordings(streams, tmp_path):
    root = write_plain(tmp_path / "data")
    (root / "sub-01/responses.npy").unlink()
    values = np.random.default_rng(0).normal(size=(80, 8, 30))
    epochs = mne.EpochsArray(values, mne.create_info(CHANNELS, 100), verbose="error")
    file = save(epochs, root / "sub-01/epo.fif")
    data = BrainDataModule(root, rate=50, window="0.1,0.2")
    data.export(1, tmp_path / "epoched")
    preparer = Preparer.load(tmp_path / "epoched")
    assert_same(preparer.read(file, root / "sub-01/trials.csv", "test"), evaluated(data))
    with pytest.raises(InputError, match=r"from 0 to 0\.1 s\. Expected 0\.1 to 0\.18 s"):
        preparer.read(save(epochs.crop(0, 0.11), file))

    BrainDataModule(streams).export(1, tmp_path / "continuous")
    preparer, run = Preparer.load(tmp_path / "continuous"), next(streams.rglob("*.fif"))
    raw = mne.io.read_raw(run, verbose="error")
    epochs = mne.Epochs(raw, [[400, 0, 1], [440, 0, 1]], None, -0.5, 1.2, verbose="error")
    (table := tmp_path / "onsets.csv").write_text("onset\n2\n2.2")
    rows = preparer.read(save(epochs, file)).responses
    np.testing.assert_allclose(rows, preparer.read(run, table).responses, atol=1e-4)
    with pytest.raises(InputError, match="times as large"):
        preparer.prepare(1e6 * epochs.get_data(verbose="error")[..., 100:300])


def test_statistics_alone_serve_arrays(plain, tmp_path):
    data = BrainDataModule(plain, voxels=10)
    shutil.copy(data.prepared["sub-01"] / "statistics.npz", tmp_path / "sub-01.npz")
    preparer = Preparer.load(tmp_path, 1, data.recipe.shape)
    assert_same(preparer.read(plain / "sub-01", split="test"), evaluated(data))


def test_what_does_not_fit_is_refused(plain, streams, tmp_path, trap):
    BrainDataModule(plain).export(1, run := tmp_path / "run")
    preparer, file = Preparer.load(run), plain / "sub-01/responses.npy"
    np.save(few := tmp_path / "few.npy", np.ones((3, 6)))
    for call, message in (
        (lambda: preparer.prepare(np.ones((3, 5))), r"\(3, 5\)\. Expected \(trials, 6\)"),
        (lambda: preparer.prepare(np.full((3, 6), np.nan)), "finite"),
        (lambda: preparer.prepare(np.ones((3, 6)), ["a"]), "3 responses, but 1 images"),
        (lambda: preparer.read(few, plain / "sub-01/trials.csv"), "3 rows, but.*80"),
        (lambda: preparer.read(file, split="test"), "no usable trials in the split"),
        (lambda: preparer.prepare([[1.0, 2.0], [3.0]]), "same shape for every trial"),
        (lambda: preparer.prepare(torch.ones(2, requires_grad=True)), "make one array"),
        (lambda: preparer.prepare(np.load(file), sessions=1), "`sessions` is 1"),
        (lambda: preparer.prepare(np.load(file)[0], "a.png"), "`images` is 'a.png'"),
        (lambda: preparer.read(file, split="dev"), "Write train, val or test"),
        (lambda: preparer.read(next(streams.rglob("*.fif"))), "this subject's arrays"),
        (lambda: preparer.read(plain / "labels.csv"), "no known kind"),
        (lambda: Preparer.load(run, 2), "the run has sub-01"),
        (lambda: Preparer.load(plain), "no subject's preparation"),
    ):
        with pytest.raises(InputError, match=message):
            call()
    about = json.loads((run / "sub-01.json").read_text())
    (run / "sub-01.json").write_text(json.dumps(about | {"format": 2}))
    with pytest.raises(InputError, match="has format 2"):
        Preparer.load(run)
    np.savez(run / "sub-01.npz", mean=np.array([trap]))
    with pytest.raises(InputError, match="cannot be read"):
        Preparer.load(run)
    assert not trap.path.exists()


def test_epochs_go_by_name_and_arrays_by_the_subjects_own_order(tmp_path):
    root = write_plain(tmp_path / "data")
    (root / "sub-01/responses.npy").unlink()
    info = mne.create_info(["Oz", "HEOG", "Fz", "O1", "Cz"], 100, "eeg")
    values = np.random.default_rng(0).normal(size=(80, 5, 12))
    epochs = mne.EpochsArray(values, info, verbose="error")
    file = save(epochs, root / "sub-01/epo.fif")
    BrainDataModule(root).export(1, tmp_path / "run")
    preparer, images = Preparer.load(tmp_path / "run"), [f"{t % 40}" for t in range(80)]
    np.save(tmp_path / "new.npy", values)
    turned = epochs.copy().reorder_channels(info.ch_names[::-1])
    expected = preparer.read(file).responses
    for rows, _ in (
        *map(preparer.prepare, (turned, values, np.delete(values, 1, 1))),
        preparer.read(tmp_path / "new.npy"),
    ):
        np.testing.assert_allclose(rows, expected, atol=1e-5)
    np.testing.assert_allclose(preparer.prepare(values[3])[0], expected[3:4], atol=1e-5)
    named = preparer.prepare(turned, images)
    turned.metadata = pd.DataFrame({"image": images})
    assert_same(preparer.prepare(turned), named)
    assert_same(preparer.read(save(turned, tmp_path / "new-epo.fif")), named)
    assert turned.ch_names == info.ch_names[::-1]
    for responses, message in (
        (values[:, :3], "channels Oz, Fz, O1, Cz in that order"),
        (turned.drop_channels("Fz"), "lacks the channels Fz"),
        (mne.io.RawArray(values[0], info, verbose="error"), "with mne.Epochs, or save it"),
    ):
        with pytest.raises(InputError, match=message):
            preparer.prepare(responses)


@pytest.mark.parametrize("trained", ["ses-0{}", "{}", "Session {}"])
def test_a_session_is_known_however_it_is_spelled(trained, tmp_path):
    root = write_plain(tmp_path / "data", images=100)
    rows = (f"{i % 100:02d}.png,{trained.format(1 + i // 100)}" for i in range(200))
    (root / "sub-01/trials.csv").write_text("\n".join(["image,session", *rows]))
    responses = np.load(root / "sub-01/responses.npy")
    responses[:100] += 5
    np.save(root / "sub-01/responses.npy", responses)
    np.save(new := tmp_path / "sub-01_ses-01_new.npy", responses[:100])
    BrainDataModule(root).export(1, tmp_path / "statistics")
    preparer = Preparer.load(tmp_path / "statistics")
    own = preparer.read(new).responses
    assert abs(own.mean()) < 0.1
    for name in (1, "01", "ses-1", "session_01"):
        spelled = preparer.prepare(responses[:100], sessions=[name] * 100)
        np.testing.assert_array_equal(spelled.responses, own)


def test_other_subjects_trials_never_mix_in(tmp_path, messages):
    root = write_plain(tmp_path / "data", [(f"sub-0{i}", 6) for i in (1, 2, 3)])
    data = BrainDataModule(root, subjects="1,2", backbone="pixels")
    for subject in (1, 2):
        data.export(subject, tmp_path / "statistics")
    preparer = Preparer.load(tmp_path / "statistics", 1)
    whole = preparer.read(root, split="test").responses
    np.testing.assert_array_equal(whole, evaluated(data)[0])
    shutil.copy(root / "sub-02/responses.npy", tmp_path / "sub-2_new.npy")
    shutil.copytree(root, tmp_path / "others", ignore=shutil.ignore_patterns("sub-01"))
    for place in ("data/sub-02", "data/sub-02/responses.npy", "sub-2_new.npy", "others"):
        with pytest.raises(InputError, match="but the subject is sub-01"):
            preparer.read(tmp_path / place)
    preparer.read(root / "sub-03")
    assert "names sub-03, but is read as sub-01's" in messages[-1]


def test_a_subjects_folder_is_found_at_any_depth_and_in_any_spelling(tmp_path, monkeypatch):
    root = write_plain(tmp_path / "data", [("sub-01", 6), ("sub-02", 6)])
    for subject in (1, 2):
        BrainDataModule(root).export(subject, tmp_path / "statistics")
        shutil.copytree(root / f"sub-0{subject}", tmp_path / f"new/raw/Subject_{subject}")
    neutral = shutil.copytree(root / "sub-01", tmp_path / "neutral")
    (neutral / "sub-02_notes.txt").touch()
    preparer = Preparer.load(tmp_path / "statistics", 1)
    monkeypatch.chdir(root / "sub-02")
    for place in (tmp_path / "new", "../../neutral"):
        np.testing.assert_array_equal(
            preparer.read(place).responses, preparer.read(root / "sub-01").responses
        )


def test_sessions_that_only_start_alike_are_not_the_same(tmp_path):
    root = write_plain(tmp_path / "data", images=100)
    rows = (f"{i % 100:02d}.png,ses-2024-0{1 + i // 100}-05" for i in range(200))
    (root / "sub-01/trials.csv").write_text("\n".join(["image,session", *rows]))
    BrainDataModule(root).export(1, tmp_path / "statistics")
    prepare = Preparer.load(tmp_path / "statistics").prepare
    new = np.load(root / "sub-01/responses.npy")[:20]
    later = prepare(new, sessions=["ses-2024-06-30"] * 20)
    np.testing.assert_array_equal(later.responses, prepare(new).responses)


@pytest.mark.parametrize(
    "form", ["S0{}/a", "P{}/a", "raw/Participant {}/a", "0{}/a", "vp{}_a", "x/1/S0{}/a"]
)
def test_names_that_could_be_subjects_or_sessions_are_not_averaged_unasked(tmp_path, form):
    root = write_plain(tmp_path / "data", [("sub-01", 6), ("sub-02", 6)])
    BrainDataModule(root).export(1, tmp_path / "statistics")
    for i in (1, 2):
        (start := tmp_path / "new" / form.format(i)).parent.mkdir(
            parents=True, exist_ok=True
        )
        shutil.copy(root / f"sub-0{i}/responses.npy", f"{start}.npy")
        shutil.copy(root / f"sub-0{i}/trials.csv", f"{start}.csv")
    read = Preparer.load(tmp_path / "statistics").read
    place = tmp_path / "new"
    for name in ("P300", "s1_data", "1"):
        with pytest.raises(InputError, match="could be subjects"):
            read(place := place.rename(tmp_path / name))
    for name in ("sub-01", "S01"):
        place = place.rename(tmp_path / name)
        assert len(read(place).names) == 40


def write_runs(tmp_path, names, prefix=""):
    """Files that each have all images, an offset of their own and a column `split`."""
    root = write_plain(tmp_path / "data", ())
    (root / "sub-01").mkdir()
    rows = [f"{prefix}{i:02d}.png,{'test' if i < 10 else 'train'}" for i in range(40)]
    for i, name in enumerate(names):
        np.save(root / "sub-01" / name, np.random.default_rng(i).normal(i, size=(40, 6)))
        (root / f"sub-01/{name}.csv").write_text("\n".join(["image,split", *rows]))
    return root


def test_a_split_that_folds_set_aside_never_passes_for_the_runs(tmp_path):
    own = write_runs(tmp_path, ["run-1", "run-2", "run-3"], "pictures/") / "sub-01"
    images = str((own.parent / "images").rename(tmp_path / "pictures"))
    for folds in (4, "runs"):
        data = BrainDataModule(own.parent, images=images, folds=folds, fold=1)
        data.export(1, tmp_path / "run")
        read = Preparer.load(tmp_path / "run").read
        assert_same(read(own, split="test"), evaluated(data))
    with pytest.raises(InputError, match="split by run, not by image"):
        read(own / "run-3.npy", own / "run-3.csv", "test")


def test_sessions_are_those_of_training_and_need_no_images(tmp_path, exported):
    own = write_runs(tmp_path, ["betas", "betas_ses-02"]) / "sub-01"
    data = BrainDataModule(own.parent)
    expected, preparer = evaluated(data), exported(data)
    assert_same(preparer.read(own, split="test"), expected)
    (table := own / "betas.csv").write_text("session" + 40 * "\n2")
    alone = preparer.prepare(np.load(own / "betas.npy"), sessions=[2] * 40)
    assert_same(preparer.read(own / "betas.npy", table), alone)
