"""One simulated recording in each layout of NSD."""

import functools
import shutil

import h5py
import numpy as np
import pytest

from data_modules import InputError, NSDDataModule
from data_modules import nsd as nsd_module
from data_modules.readers import recognise
from data_modules.readers.nsd import base as nsd_reader
from data_modules.readers.nsd.paths import DESIGN, TABLE
from data_modules.readers.nsd.rois import find_region
from data_modules.simulators.nsd import SimulatedNSD
from hypbrena.cli import main

SIMULATION = SimulatedNSD(subjects=(3, 8), sessions=2, trials=65, signal=4)
NAMES = {
    "raw": "raw NSD",
    "raw-hdf5": "raw NSD",
    "mindeye": "MindEye",
    "mindeye-unpacked": "MindEye",
    "mindeye2": "MindEye2",
    "algonauts": "Algonauts 2023",
}
SHOWN = SIMULATION.shown(8)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    @functools.cache
    def root(layout):
        folder = tmp_path_factory.mktemp(layout)
        options = ["--subjects=3,8", "--sessions=2", "--trials=65", "--signal=4"]
        main(["simulate", "nsd", str(folder), f"--layout={layout}", *options])
        return folder

    return root


@pytest.fixture
def copy(written, tmp_path):
    return lambda layout: shutil.copytree(written(layout), tmp_path / layout)


def opened(root, **options):
    return NSDDataModule(root, **options).open_layout()


def read(reader):
    ids = np.array(list(map(int, reader.trials("sub-08").images)))
    return ids, reader.responses("sub-08")[0]


def expected(layout):
    betas = SIMULATION.betas(8, SHOWN) / 300
    if layout.startswith("raw"):
        return betas
    return np.vstack([(x - x.mean(0)) / x.std(0) for x in np.split(betas, 2)])


@pytest.mark.parametrize("layout", NAMES)
def test_each_layout_gives_the_same_voxels_for_the_same_images(written, layout):
    root = written(layout)
    before = sorted(root.rglob("*"))
    reader = opened(root)
    assert (reader.name, reader.dataset, reader.simulated) == (NAMES[layout], "nsd", True)
    assert (reader.normalised is None) == layout.startswith("raw")
    assert reader.subjects() == ["sub-03", "sub-08"]
    assert reader.missing(reader.subjects()) == []

    (ids, responses), truth = read(reader), expected(layout)
    trials, shared = reader.trials("sub-08"), SIMULATION.design()["sharedix"] - 1
    assert trials.images == [f"{i:05d}" for i in ids]
    assert trials.splits == ["test" if i in shared else "train" for i in ids]
    assert set(ids) == set(SHOWN)
    assert len(set(reader.images.identities(trials.images))) == len(set(ids))
    for i in set(ids):
        rows = truth[i == SHOWN]
        rows = rows.mean(0, keepdims=True) if layout == "algonauts" else rows
        np.testing.assert_allclose(responses[ids == i], rows, atol=2e-3)
        error = np.abs(reader.images.load(f"{i:05d}") - SIMULATION.image(i).astype(int))
        assert error.mean() <= (3 if reader.name == "MindEye" else 0)
    assert sorted(root.rglob("*")) == before


@pytest.mark.parametrize(
    ("options", "in_place"),
    [({}, True), ({"compression": "gzip"}, False), ({"dtype": ">f4"}, False)],
)
def test_mindeye2s_betas_are_copied_only_if_they_cannot_be_mapped(
    copy, cache, options, in_place
):
    (path,) = (root := copy("mindeye2")).glob("betas_all_subj08*")
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("betas", data=expected("mindeye2").astype("f4"), **options)
    np.testing.assert_array_equal(read(opened(root))[1], expected("mindeye2").astype("f4"))
    assert (cache / "betas").exists() != in_place


@pytest.mark.parametrize("layout", NAMES)
def test_the_papers_sessions_run_on_a_shorter_recording(written, layout):
    whole, paper = (
        NSDDataModule(written(layout), backbone="pixels", sessions=n) for n in (None, 37)
    )
    assert paper.fingerprint == whole.fingerprint
    assert next(iter(paper.train_dataloader())).responses.shape[1:] == (18_000,)


@pytest.mark.parametrize("layout", ["raw", "raw-hdf5", "mindeye", "mindeye2"])
def test_only_the_first_sessions_are_used_where_they_are_known(written, layout):
    options = {"sessions": 1, "annotations": written("raw")}
    read(opened(written(layout)))  # Its cache entry must not be mistaken for this one's.
    ids, responses = read(opened(written(layout), **options))
    assert sorted(ids) == sorted(SHOWN[:65])
    truth = expected(layout)[SHOWN[:65].argsort(kind="stable")]
    np.testing.assert_allclose(responses[ids.argsort(kind="stable")], truth, atol=2e-3)


@pytest.mark.parametrize(
    ("layout", "design", "seen", "said"),
    [
        ("mindeye", False, 65, "with all their repeats"),
        ("algonauts", True, 65, "with any later repeats"),
        ("algonauts", False, 130, "all its images are used"),
    ],
)
def test_one_line_says_what_is_used_where_sessions_are_unknown(
    written, messages, layout, design, seen, said
):
    annotations = written("raw") / DESIGN if design else None
    reader = opened(written(layout), sessions=1, annotations=annotations)
    messages.clear()
    reader.trials("sub-03")
    ids, responses = read(reader)
    assert (set(ids), len(responses)) == (set(SHOWN[:seen]), len(ids))
    assert [said in text for text in messages] == [True]


@pytest.mark.parametrize("layout", ["raw", "raw-hdf5", "mindeye2", "algonauts"])
def test_a_union_of_regions_is_the_same_columns_in_each_layout(written, layout):
    general = SIMULATION.mask(8) > 0
    labels = SIMULATION.atlases(8)["prf-visualrois"]
    wanted = np.isin(labels, [1, 2, 7])
    whole, part = (opened(written(layout), roi=roi) for roi in ("nsdgeneral", "V1, hV4"))
    counted = labels if layout.startswith("raw") else labels[general]
    counts = [np.isin(counted, [1, 2]).sum(), (counted == 7).sum()]
    assert list(part.describe("sub-08")["rois"].values()) == counts
    inside = part.columns("sub-08").rois["nsdgeneral"]
    np.testing.assert_array_equal(
        read(part)[1][:, inside], read(whole)[1][:, wanted[general]]
    )


def test_regions_decide_the_fingerprint_whatever_their_spelling(written):
    first, same, other = (
        NSDDataModule(written("mindeye2"), backbone="pixels", roi=roi).fingerprint
        for roi in ("V1,V2", ["v2", "V1"], "V1,V3")
    )
    assert first == same != other


def test_a_layout_without_regions_refuses_them(written, copy):
    for layout in ("mindeye", "plain"):
        with pytest.raises(InputError, match=r"--data\.roi is V1, but .* no region"):
            NSDDataModule(written(layout), roi="V1").describe()
    ((root := copy("mindeye2")) / "brain_region_masks.hdf5").unlink()
    assert opened(root).settings("sub-08") == ["nsdgeneral"]
    with pytest.raises(InputError, match=r"brain_region_masks\.hdf5 is missing"):
        NSDDataModule(root, roi="V1").describe()


def test_the_default_size_grows_to_the_data_but_another_is_refused(written, monkeypatch):
    monkeypatch.setattr(nsd_module, "VOXELS", 100)
    largest = max((SIMULATION.mask(n) > 0).sum() for n in (3, 8))
    assert NSDDataModule(written("algonauts"), voxels=100).recipe.shape == (largest,)
    with pytest.raises(InputError, match="would discard data"):
        NSDDataModule(written("algonauts"), voxels=101).make_recipe()


@pytest.mark.parametrize("other", ["raw", "mindeye", "algonauts"])
def test_a_mix_of_layouts_is_refused(written, copy, other):
    root = shutil.copytree(written(other), copy("mindeye2"), dirs_exist_ok=True)
    with pytest.raises(InputError, match=f"mixes layouts: .*{NAMES[other]}"):
        recognise(root)


FILES = [
    ("raw-hdf5", "subj08/**/betas_session01.hdf5"),
    ("mindeye", "val_subj08_0.tar"),
    ("mindeye-unpacked", "train/subj08/sample000000003.nsdgeneral.npy"),
    ("mindeye-unpacked", "test/subj08/sample000000003.coco73k.npy"),
    ("mindeye2", "subj08/train/0.tar"),
    ("mindeye2", "betas_all_subj08_fp32_renorm.hdf5"),
    ("mindeye2", "coco_images_224_float16.hdf5"),
    ("algonauts", "subj08/**/rh_training_fmri.npy"),
]


@pytest.mark.parametrize(("layout", "pattern"), FILES)
@pytest.mark.parametrize("keep", [0, 0.5])
def test_a_truncated_file_is_named(copy, layout, pattern, keep):
    (path,) = (root := copy(layout)).rglob(pattern)
    path.write_bytes(path.read_bytes()[: int(keep * path.stat().st_size)])
    with pytest.raises(InputError, match=f"{path.name} cannot be read"):
        NSDDataModule(root, backbone="pixels").prepare_data()


@pytest.mark.parametrize(("layout", "pattern"), [f for f in FILES if "_all_" not in f[1]])
def test_a_missing_file_is_named(copy, layout, pattern):
    (path,) = (root := copy(layout)).rglob(pattern)
    path.unlink()
    with pytest.raises(InputError, match=f"(missing:|lacks) .*{path.stem}"):
        NSDDataModule(root, backbone="pixels").prepare_data()


def test_mindeye2_uses_the_early_test_trials_if_it_has_no_others(copy):
    shutil.rmtree((root := copy("mindeye2")) / "wds/subj08/new_test")
    trials = opened(root).trials("sub-08")
    held = set(zip(trials.splits, trials.sessions, strict=True))
    assert held == {("train", "1"), ("train", "2"), ("test", "1")}


def test_mindeye2_refuses_trials_that_do_not_fit(copy):
    tars = (root := copy("mindeye2")) / "wds"
    shutil.copy(tars / "subj08/train/0.tar", tars / "subj08/train/1.tar")
    with pytest.raises(InputError, match="a different one of the 130 rows"):
        opened(root).trials("sub-08")
    shutil.copy(tars / "subj03/train/1.tar", tars / "subj08/train/1.tar")
    with pytest.raises(InputError, match=r"1\.tar has trials that are not subject 8's"):
        opened(root).trials("sub-08")


def test_algonauts_finds_its_test_set_wherever_the_design_or_table_is(
    written, copy, tmp_path
):
    splits = opened(root := copy("algonauts")).trials("sub-08").splits
    table = (root / TABLE).rename(root / "nsd_stim_info_merged.csv")
    assert opened(root).trials("sub-08").splits == splits
    table = table.rename(tmp_path / table.name)
    for place in (table, tmp_path, written("raw") / DESIGN):
        assert opened(root, annotations=place).trials("sub-08").splits == splits
    with pytest.raises(InputError, match=r"neither nsd_expdesign.*https://.*annotations"):
        opened(root).trials("sub-08")


def test_algonauts_needs_an_image_for_each_row(copy):
    next((root := copy("algonauts")).glob("subj08/**/train-0002_*")).unlink()
    with pytest.raises(InputError, match=r"44 rows, but .* 43 images .*lacking: 2\)"):
        opened(root).trials("sub-08")


def test_algonauts_columns_are_vertices_of_fsaverage(written):
    coordinates = opened(written("algonauts")).columns("sub-08").coordinates
    assert coordinates[:, 1].tolist() == np.flatnonzero(SIMULATION.mask(8) > 0).tolist()
    assert (coordinates[0, 0], coordinates[-1, 0]) == (0, 1)


def test_algonauts_label_names_cannot_run_code(copy, trap):
    root = copy("algonauts")
    np.save(root / "subj08/roi_masks/mapping_streams.npy", np.array({1: trap}, object))
    with pytest.raises(InputError, match="would run that code"):
        opened(root, roi="early").mask("sub-08")
    assert not trap.path.exists()


def test_algonauts_release_within_the_sessions_is_used_silently(
    copy, monkeypatch, messages
):
    monkeypatch.setitem(nsd_reader.RELEASES, 27, (31, 13))
    ((root := copy("algonauts")) / "simulated.json").unlink()
    about = opened(root, sessions=27).describe("sub-08")
    assert (about["release"], about["sessions"]) == ("27 sessions", 27)
    assert not [text for text in messages if "session" in text]


def test_v4_stays_the_standard_region_beside_an_atlas_that_has_a_v4():
    regions = dict.fromkeys(["nsdgeneral", "prf-visualrois:hV4", "HCP_MMP1:V4"])
    assert find_region("V4", regions, "here") == "prf-visualrois:hV4"
