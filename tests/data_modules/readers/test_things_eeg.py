"""THINGS-EEG2 in each layout, and what people report going wrong with it."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from data_modules import InputError, ThingsEEGDataModule
from data_modules.channels import FRONT_TO_BACK
from data_modules.datasets import datamodule_for
from data_modules.pickles import load_dict
from data_modules.readers import LAYOUTS, recognise
from data_modules.readers.things_eeg.raw import choose_trials
from data_modules.simulators import things_layouts
from tests.reference import eeg as plain_route

VISUAL = "P7 P5 P3 P1 Pz P2 P4 P6 P8 PO7 PO3 POz PO4 PO8 O1 Oz O2".split()  # noqa: SIM905
PUBLIC = [name for name in things_layouts.LAYOUTS if name != "plain"]


def module(root, **options):
    return ThingsEEGDataModule(root, backbone="pixels", **options)


def epochs(data):
    """All prepared rows, training images first, each side by event code."""
    data = data.without_validation()
    return torch.cat([data.rows(side)[0].responses for side in ("train", "test")]).numpy()


@pytest.fixture
def copy(things, tmp_path):
    return lambda layout: shutil.copytree(things(layout), tmp_path / layout)


def rewrite(path, change):
    content = load_dict(path, ())
    change(content)
    path.write_bytes(pickle.dumps(content))


def test_every_reader_is_tested(things):
    own = {layout for layout in LAYOUTS if layout.dataset == "things-eeg"}
    assert {recognise(things(name)) for name in PUBLIC} == own


@pytest.mark.parametrize(
    ("layout", "name", "start"),
    [
        ("raw", "raw_eeg_test.npy", b"\x93NUMPY"),
        ("official", "preprocessed_eeg_test.npy", b"\x93NUMPY"),
        ("nice", "preprocessed_eeg_test.npy", b"\x80\x04"),
        ("ubp", "test.pt", b"PK"),
        ("neurobridge", "test.npy", b"\x93NUMPY"),
    ],
)
def test_simulated_files_are_serialised_as_the_real_ones(things, layout, name, start):
    assert next(things(layout).rglob(name)).read_bytes().startswith(start)


def test_raw_preprocessing_equals_mne_and_scikit_learn(things):
    trials = {}
    for session in sorted(things("raw").glob("raw_data/sub-01/ses-*")):
        for side, name, keep in ((0, "training", 2), (1, "test", 2)):
            cut, codes = plain_route.epoch(
                session / f"raw_eeg_{name}.npy", keep, FRONT_TO_BACK
            )
            if name == "training":
                whitener = plain_route.whitener(cut)
            for code, repeats in zip(codes, whitener @ cut, strict=True):
                trials.setdefault((side, code), []).extend(repeats)
    expected = [trials[key] for key in sorted(trials)]
    ours = epochs(module(things("raw"), channels="all"))
    np.testing.assert_allclose(ours, [np.mean(x, 0) for x in expected], rtol=0, atol=1e-4)
    ours = epochs(module(things("raw"), repeats=1, test_repeats=1))
    np.testing.assert_allclose(ours, [x[0][46:] for x in expected], rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("layout", "error"), [("nice", 1e-6), ("ubp", 5e-3), ("neurobridge", 1e-6)]
)
@pytest.mark.parametrize(
    "options", [{}, {"repeats": 3, "test_repeats": 1, "channels": "all"}]
)
def test_the_250_hz_layouts_give_the_raw_ones_epochs_split_and_images(
    things, layout, error, options
):
    raw, other = module(things("raw"), **options), module(things(layout), **options)
    np.testing.assert_allclose(epochs(other), epochs(raw), rtol=0, atol=error)
    assert list(other.selection.split.values()) == list(raw.selection.split.values())
    assert torch.equal(other.features, raw.features)


@pytest.mark.parametrize("layout", PUBLIC)
def test_every_layout_has_the_right_channels_and_time_axis(things, layout):
    assert datamodule_for(things(layout)) is ThingsEEGDataModule
    data, rate = module(things(layout)), 100 if "official" in layout else 250
    found = data.describe()
    assert (found["channels"], found["rate"], data.n_way) == (VISUAL, rate, 200)
    assert found["times"] == {"first": 0, "last": 0.79 if rate == 100 else 0.996}
    assert ("test data" in found["normalisation"]) == (layout == "official")
    assert data.simulated

    # Whatever the whitening, each channel's evoked response must match the raw one's.
    ours = epochs(module(things(layout), window=(0, 0.8)))[..., :: rate // 50]
    raw = epochs(module(things("raw"), window=(0, 0.8)))[..., ::5]
    match = np.corrcoef(*(x.transpose(1, 0, 2).reshape(17, -1) for x in (ours, raw)))[
        :17, 17:
    ]
    assert match.argmax(1).tolist() == list(range(17))
    assert match.diagonal().min() > 0.6


def test_official_files_keep_their_values_and_lose_the_event_channel(things):
    path = next(things("official-63").rglob("*_test.npy"))
    content = np.load(path, allow_pickle=True).item()
    assert content["preprocessed_eeg_data"].shape == (4, 8, 64, 100)
    order = [content["ch_names"].index(name) for name in FRONT_TO_BACK]
    ours = epochs(module(things("official-63"), channels="all", window=(-0.2, 0.8)))[-4:]
    np.testing.assert_allclose(
        ours, content["preprocessed_eeg_data"].mean(1)[:, order], atol=1e-6
    )
    with pytest.raises(InputError, match="names 'stim'"):
        epochs(module(things("official-63"), channels="stim"))


def test_channels_by_name_or_group_and_a_window(things):
    whole = epochs(module(things("nice")))
    for wanted, rows in (
        ("o", [14, 15, 16]),
        ("oz, P7", [0, 15]),
        (["po", "O1"], range(9, 15)),
    ):
        ours = epochs(module(things("nice"), channels=wanted, window="0.1, 0.2"))
        np.testing.assert_allclose(ours, whole[:, rows, 25:50], atol=1e-6)
    assert module(things("nice"), channels="p").shapes.response == (9, 250)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"channels": "Fp1"}, "17 channels are P7.*hypbrena prepare"),
        ({"rate": 250}, "17 channels at 100 Hz.*never resampled.*hypbrena prepare"),
        ({"window": (0, 1)}, r"-0\.2 to 0\.79 s"),
        ({"window": (0.3, 0.1)}, "in seconds"),
        ({"window": "0.1-0.3"}, "such as"),
        ({"repeats": 5}, "at most 4"),
        ({"tokens": [17]}, "gives 17 tokens"),
    ],
    ids=str,
)
def test_what_the_official_files_do_not_have_is_refused(things, options, message):
    with pytest.raises(InputError, match=message):
        module(things("official"), **options).prepare_data()


def test_single_trials_stay_paired_and_share_a_cache_with_means(things):
    (means,), (single,) = (
        module(things("ubp"), average=a).rows("train").values() for a in (True, False)
    )
    assert len(single.image) == 4 * len(means.image)
    for response, image in zip(*means, strict=True):
        torch.testing.assert_close(
            single.responses[single.image == image].mean(0), response
        )


def test_the_plain_layout_is_read_too(things):
    data = module(things("plain"))
    assert data.shapes.response == (63, 250)
    assert data.selection.counts("sub-01")["val_images"] == 10
    with pytest.raises(InputError, match="no channel names"):
        module(things("plain"), channels="o").prepare_data()


def test_validation_takes_whole_concepts(things):
    split = module(things("raw")).selection.split
    folders = {(name.split("/")[1], side) for name, side in split.items() if side != "test"}
    assert sorted(side for _, side in folders) == ["train", "val"]


def test_surplus_trials_are_dropped_by_the_published_rule_and_counted(things):
    codes = np.array([9, 5, 7, 9, 7, 5, 9, 7, 9, 4, 4])
    assert choose_trials(codes, 2, Path()).tolist() == [10, 9, 5, 1, 4, 7, 6, 3]
    with pytest.raises(InputError, match=r"fewer than 2 trials .* codes 4\."):
        choose_trials(codes[:-1], 2, Path())
    found = module(things("raw")).describe()["subjects"]["sub-01"]
    assert found["sessions"] == 4
    assert found["trials_left_out"] == {"target": 8, "surplus": 8}
    assert (found["train_trials"] + found["val_trials"], found["test_trials"]) == (80, 32)


def test_test_recordings_do_not_enter_the_whitening(things, copy):
    root = copy("raw")
    for path in root.rglob("raw_eeg_test.npy"):
        rewrite(path, lambda content: content["raw_eeg_data"][:-1].__imul__(9))
    np.testing.assert_array_equal(
        epochs(module(root))[:20], epochs(module(things("raw")))[:20]
    )


def test_a_renamed_training_file_is_found_and_missing_sessions_are_named(things, copy):
    root = copy("raw")
    for path in list(root.rglob("raw_eeg_training.npy")):
        path.rename(path.with_name("raw_eeg_train.npy"))
    np.testing.assert_array_equal(epochs(module(root)), epochs(module(things("raw"))))
    for session in (2, 3, 4):
        shutil.rmtree(root / f"raw_data/sub-01/ses-0{session}")
    with pytest.raises(
        InputError, match=r"10 more: training_images/0000.*missing sessions"
    ):
        module(root).prepare_data()


def test_a_session_that_lacks_an_image_or_repeats_its_test_file_is_refused(copy):
    root = copy("raw")
    session = root / "raw_data/sub-01/ses-02"

    def drop_image(content):
        stim = content["raw_eeg_data"][-1]
        stim[stim == 3] = 0

    rewrite(session / "raw_eeg_test.npy", drop_image)
    with pytest.raises(
        InputError, match=r"new_2_01s.* the 8 of.*ses-02/raw_eeg_test.npy \(6 "
    ):
        module(root).prepare_data()
    shutil.copy(session / "raw_eeg_test.npy", session / "raw_eeg_training.npy")
    with pytest.raises(InputError, match="same recording"):
        module(root).prepare_data()


def test_nan_is_blamed_on_its_own_file(copy):
    path = next(copy("nice").rglob("*_test.npy"))
    rewrite(path, lambda content: content["preprocessed_eeg_data"][1].fill(np.nan))
    with pytest.raises(InputError, match=r"_test\.npy: the responses have nan in row 8"):
        module(path.parents[2]).prepare_data()


def test_rows_pair_with_sorted_paths_and_stray_files_are_ignored(things, copy):
    root = copy("nice")
    (root / "Image_set/image_metadata.npy").unlink()
    folder = root / "Image_set/training_images/00001_thing_0"
    for stray in (".DS_Store", "._thing_0_01s.jpg", "Thumbs.db"):
        (folder / stray).touch()
    shutil.copytree(shutil.move(folder, root / "moved"), folder)  # now the newest folder
    tables = (module(each).selection.tables["sub-01"] for each in (root, things("nice")))
    assert next(tables).images == next(tables).images
    (folder / "thing_0_03s.jpg").unlink()
    with pytest.raises(InputError, match=r"trials for 20 images.*only 19 train images"):
        module(root).prepare_data()


def test_the_metadata_and_ubps_own_names_decide_the_pairing(things, copy):
    expected = epochs(module(things("nice")))[-4:]
    nice, ubp = copy("nice"), copy("ubp")

    def reverse(*keys):
        return lambda content: content.update({key: content[key][::-1] for key in keys})

    rewrite(
        nice / "Image_set/image_metadata.npy",
        reverse("test_img_concepts", "test_img_files"),
    )
    np.testing.assert_array_equal(epochs(module(nice))[-4:], expected[::-1])
    rewrite(next(ubp.rglob("test.pt")), reverse("eeg", "img"))
    np.testing.assert_allclose(epochs(module(ubp))[-4:], expected, atol=5e-3)


def test_a_test_concept_is_removed_from_training_and_reported(tmp_path):
    simulation = things_layouts.SimulatedThingsEEG(
        (1,), concepts=4, test_images=3, test_repeats=1
    )
    things_layouts.write_things_eeg(simulation, tmp_path, "neurobridge")
    (tmp_path / "image_set/image_metadata.npy").unlink()
    folder = tmp_path / "image_set/train_images/00002_thing_1"
    folder.rename(folder.with_name("00002_new_0"))
    data = module(tmp_path)
    assert data.describe()["subjects"]["sub-01"]["test_concepts_removed_from_training"] == [
        "new_0"
    ]
    trained = [
        data.image_names[i] for i in data.without_validation().rows("train")[0].image
    ]
    assert len(trained) == 30
    assert not any("new_0" in name for name in trained)


def test_the_subjects_folder_may_be_the_root_and_the_images_may_lie_elsewhere(
    copy, tmp_path
):
    inner = copy("ubp") / "Preprocessed_data_250Hz_whiten"
    assert module(inner).simulated
    shutil.move(inner.with_name("Image_set"), tmp_path / "pictures")
    with pytest.raises(InputError, match=r"--data\.images"):
        module(inner).prepare_data()
    assert module(inner, images=tmp_path / "pictures").shapes.response == (17, 250)


def test_ubps_variant_in_volts_is_z_scored(copy):
    root = copy("ubp")
    for path in root.rglob("*.pt"):
        rewrite(path, lambda content: content["eeg"].__imul__(1e-5))
    assert module(root, average=False).rows("train")[0].responses.std() == pytest.approx(
        1, abs=0.01
    )


def test_mixes_of_layouts_are_refused(things, copy):
    def refused(message):
        with pytest.raises(InputError, match=f"mixes layouts: {message}"):
            module(root).prepare_data()

    root, nice = copy("official"), next(things("nice").glob("*/sub-01"))
    subjects = root / "preprocessed_data"
    shutil.copytree(nice, subjects / "sub-02")
    refused(r".*official data, 17 channels at 100 Hz.*NICE/ATM data, 63 channels at 250 Hz")
    (subjects / "sub-02").rename(subjects / "sub-01__63_channels")
    refused("both")
    shutil.rmtree(subjects / "sub-01__63_channels")
    shutil.copy(nice / "preprocessed_eeg_test.npy", subjects / "sub-01")
    refused(r".*training\.npy holds official.*test\.npy holds NICE")
    shutil.copytree(things("raw") / "raw_data", root / "raw_data")
    refused("raw THINGS-EEG2, preprocessed THINGS-EEG2")


@pytest.mark.parametrize("layout", ["raw", "official", "nice", "ubp", "neurobridge"])
def test_a_truncated_or_missing_file_is_named_and_leaves_no_draft(copy, cache, layout):
    root = copy(layout)
    path = max(p for p in root.rglob("*test.*") if "sub-01" in p.parts)
    path.write_bytes(path.read_bytes()[:-1000])
    with pytest.raises(InputError, match=f"{path} cannot be read"):
        module(root).prepare_data()
    assert not list(cache.rglob("*partial*"))
    path.unlink()
    with pytest.raises(InputError, match=f"missing: {path}"):
        module(root).prepare_data()
