import shutil

import h5py
import nibabel
import numpy as np
import pytest
from scipy.io import savemat

from data_modules import InputError, NSDDataModule
from data_modules.readers.base import SPLITS
from data_modules.readers.nsd import paths
from data_modules.readers.nsd.base import Options
from data_modules.readers.nsd.raw import RawNSD

BETAS = "nsddata_betas/ppdata/subj01/func1pt8mm/betas_fithrf_GLMdenoise_RR"
MASK = "nsddata/ppdata/subj01/func1pt8mm/roi/nsdgeneral.nii.gz"
DESIGN = "nsddata/experiments/nsd/nsd_expdesign.mat"
STIMULI = "nsddata_stimuli/stimuli/nsd/nsd_stimuli.hdf5"


def place(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def save(path, volume):
    nibabel.Nifti1Image(volume, np.eye(4)).to_filename(place(path))


@pytest.fixture
def small(tmp_path):
    """Written without the simulator. A beta spells its trial, X, Y and Z."""
    x, y, z, t = np.indices((2, 3, 4, 3))
    save(
        tmp_path / BETAS / "betas_session01.nii.gz",
        (1000 * t + 100 * x + 10 * y + z).astype("i2"),
    )
    mask = np.full((2, 3, 4), -1.0)
    mask[0, 0, :2], mask[1, 0, 0], mask[0, 2, 1], mask[0, 0, 3] = 0, 1, 1, 1
    save(tmp_path / MASK, mask)
    design = {
        "masterordering": [[2, 1, 3, 1, 2, 3]],
        "subjectim": [[5, 3, 2]],
        "sharedix": [[5]],
    }
    savemat(place(tmp_path / DESIGN), design)
    with h5py.File(place(tmp_path / STIMULI), "w") as file:
        file["imgBrick"] = np.arange(5, dtype="u1").reshape(5, 1, 1, 1) * np.ones(
            (1, 4, 4, 3), "u1"
        )
    return tmp_path


@pytest.fixture
def copy(nsd, tmp_path):
    return shutil.copytree(nsd, tmp_path / "nsd")


def test_voxels_above_zero_come_in_c_order_in_percent(small, messages):
    (betas,) = RawNSD(small).responses("sub-01")
    expected = np.array([3, 21, 100]) + 1000 * np.arange(3)[:, None]
    np.testing.assert_allclose(betas, expected / 300, rtol=1e-6)
    assert any("3 voxels, where NSD has 15,724" in text for text in messages)


def test_ids_count_from_zero_and_the_design_is_cut_to_the_sessions_held(small):
    reader = RawNSD(small)
    trials = reader.trials("sub-01")
    assert trials.images == ["00002", "00004", "00001"]
    assert trials.splits == ["train", "test", "train"]
    assert [np.max(reader.images.load(name)) for name in ("00004", "00001", "00004")] == [
        4,
        1,
        4,
    ]
    assert not reader.simulated


def test_a_behaviour_table_must_agree_with_the_design(small):
    table = place(small / "nsddata/ppdata/subj01/behav/responses.tsv")
    table.write_text("SUBJECT\t73KID\tRT\n1\t3\tNaN\n1\t5\t1\n1\t2\t1\n1\t5\t1\n")
    assert len(RawNSD(small).trials("sub-01").images) == 3
    table.write_text(table.read_text().replace("1\t2\t1", "1\t1\t1"))
    with pytest.raises(InputError, match=r"line 4: 73KID is 1, but .* gives 2"):
        RawNSD(small).trials("sub-01")


def test_all_missing_files_are_named_at_once(copy):
    gone = [DESIGN, STIMULI, MASK, f"{BETAS}/betas_session01.nii.gz"]
    for name in gone:
        (copy / name).unlink()
    with pytest.raises(InputError) as error:
        NSDDataModule(copy, backbone="pixels").prepare_data()
    assert all(name in str(error.value) for name in gone)


def test_stimuli_may_lie_elsewhere_and_other_subjects_may_be_incomplete(copy, tmp_path):
    (copy / STIMULI).rename(tmp_path / "nsd_stimuli.hdf5")
    (copy / MASK).unlink()
    for images in (tmp_path, tmp_path / "nsd_stimuli.hdf5"):
        data = NSDDataModule(copy, subjects=2, images=images, backbone="pixels")
        assert data.shapes.subjects == ("sub-02",)


def test_another_beta_version_is_used_and_recorded(copy):
    (copy / BETAS).rename((copy / BETAS).with_name("betas_fithrf"))
    found = NSDDataModule(copy, subjects=1).describe()
    assert found["subjects"]["sub-01"]["betas"] == "betas_fithrf"


def test_a_version_with_more_sessions_is_not_passed_over_in_silence(copy, messages):
    shutil.copytree(copy / BETAS, (copy / BETAS).with_name("betas_fithrf"))
    assert len(RawNSD(copy).response_files("sub-01")) == 2
    assert not messages
    (copy / BETAS / "betas_session02.nii.gz").unlink()
    assert len(RawNSD(copy).response_files("sub-01")) == 1
    assert "ends at session 1, though betas_fithrf has 2" in messages[-1]


def test_subjects_with_different_beta_versions_are_named_apart(copy):
    (copy / BETAS).rename((copy / BETAS).with_name("betas_fithrf"))
    assert RawNSD(copy).describe("sub-02")["betas"] == paths.VERSIONS[0]


@pytest.mark.parametrize("name", [f"{BETAS}/betas_session02.nii.gz", MASK, DESIGN, STIMULI])
@pytest.mark.parametrize("keep", [0, 0.6])
def test_a_truncated_file_is_named_and_leaves_no_draft(copy, cache, name, keep):
    content = (copy / name).read_bytes()
    (copy / name).write_bytes(content[: int(keep * len(content))])
    with pytest.raises(InputError, match=f"{name} cannot be read"):
        NSDDataModule(copy, backbone="pixels").prepare_data()
    assert not list(cache.rglob("*partial*"))


def test_a_wrong_checksum_is_noticed(copy):
    path = copy / BETAS / "betas_session02.nii.gz"
    content = bytearray(path.read_bytes())
    content[-6] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match="CRC"):
        RawNSD(copy).responses("sub-01")


def test_a_mask_on_another_grid_or_a_short_session_is_refused(copy):
    path = copy / BETAS / "betas_session02.nii.gz"
    save(path, np.asarray(nibabel.load(path).dataobj)[..., :-1])
    with pytest.raises(InputError, match=r"session02.*299\)\. Expected 300 trials"):
        RawNSD(copy).trials("sub-01")
    save(copy / MASK, np.ones((2, 2, 2)))
    with pytest.raises(InputError, match=r"session01.*grid \(2, 2, 2\)"):
        RawNSD(copy).trials("sub-01")


def with_rois(root, *rois):
    reader = RawNSD(root)
    reader.options = Options(rois=rois)
    return reader


@pytest.fixture
def visual(small):
    """V1v at (0, 0, 3), V1d at (1, 2, 2), outside nsdgeneral, and hV4 at (1, 0, 0)."""
    labels = np.zeros((2, 3, 4))
    labels[0, 0, 3], labels[1, 2, 2], labels[1, 0, 0], labels[1, 1, 1] = 1, 2, 7, -1
    save((small / MASK).with_name("prf-visualrois.nii.gz"), labels)
    return small


@pytest.mark.parametrize(("suffix", "header"), [("hdf5", 0), ("mat", 512)])
def test_hdf5_betas_give_the_same_columns_with_their_places(visual, suffix, header):
    (expected,) = RawNSD(visual).responses("sub-01")
    path = visual / BETAS / "betas_session01.nii.gz"
    other = path.with_name(f"betas_session01.{suffix}")
    with h5py.File(other, "w", userblock_size=header) as file:
        file["betas"] = np.asarray(nibabel.load(path).dataobj).T
    path.unlink()
    np.testing.assert_array_equal(RawNSD(visual).responses("sub-01")[0], expected)
    coordinates, rois = RawNSD(visual).columns("sub-01")
    assert coordinates.tolist() == [[0, 0, 3], [0, 2, 1], [1, 0, 0]]
    assert rois["prf-visualrois:V1"].tolist() == [True, False, False]
    assert rois["prf-visualrois:hV4"].tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("rois", "voxels", "counts"),
    [
        (["V1"], [3, 122], {"prf-visualrois:V1": 2}),
        (["v1d"], [122], {"prf-visualrois:V1d": 1}),
        (["V4", "V1v"], [3, 100], {"prf-visualrois:V1v": 1, "prf-visualrois:hV4": 1}),
        (["prf-visualrois"], [3, 100, 122], {"prf-visualrois": 3}),
        (
            ["nsdgeneral", "V1"],
            [3, 21, 100, 122],
            {"nsdgeneral": 3, "prf-visualrois:V1": 2},
        ),
    ],
)
def test_regions_are_whole_and_counted(visual, rois, voxels, counts):
    reader = with_rois(visual, *rois)
    np.testing.assert_allclose(300 * reader.responses("sub-01")[0][0], voxels, rtol=1e-6)
    about = reader.describe("sub-01")
    assert (about["rois"], about["rois_within"]) == (counts, None)


def test_other_files_labels_come_from_their_colour_tables(visual):
    for atlas in ("HCP_MMP1", "mine"):
        labels = np.zeros((2, 3, 4))
        labels[0, 1, 0], labels[0, 1, 1] = 1, 2
        save((visual / MASK).with_name(f"{atlas}.nii.gz"), labels)
        table = place(visual / f"nsddata/freesurfer/subj01/label/{atlas}.mgz.ctab")
        table.write_text("# names\n0 Unknown\n1 V1 255 0 0 0\n\n2\tMST\n")
    assert with_rois(visual, "V1").settings("sub-01") == ["prf-visualrois:V1"]
    assert with_rois(visual, "hcp_mmp1:V1").columns("sub-01")[0].tolist() == [[0, 1, 0]]
    with pytest.raises(InputError, match="could mean HCP_MMP1:MST, mine:MST"):
        with_rois(visual, "MST").mask("sub-01")


def test_a_region_that_is_unknown_empty_or_not_downloaded_is_refused(visual):
    with pytest.raises(InputError, match=r"no such region.*V1v.*FFA-1"):
        with_rois(visual, "V9").mask("sub-01")
    with pytest.raises(InputError, match="no voxel in prf-visualrois:V2"):
        with_rois(visual, "V2").mask("sub-01")
    with pytest.raises(InputError, match=r"missing: .*roi/floc-bodies\.nii\.gz"):
        NSDDataModule(visual, roi="EBA").describe()


def test_sessions_beyond_those_chosen_are_not_needed(copy):
    (copy / BETAS / "betas_session02.nii.gz").write_bytes(b"half a download")
    found = NSDDataModule(copy, subjects=1, sessions=1).describe()["subjects"]["sub-01"]
    assert (found["sessions"], sum(found[f"{s}_trials"] for s in SPLITS)) == (1, 300)
