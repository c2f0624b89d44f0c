import shutil

import h5py
import nibabel
import numpy as np
import pytest
from scipy.io import savemat

from data_modules import InputError, NSDDataModule
from data_modules.readers import nsd_raw
from data_modules.readers.nsd_raw import RawNSD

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


def test_subjects_with_different_beta_versions_are_named_apart(copy):
    (copy / BETAS).rename((copy / BETAS).with_name("betas_fithrf"))
    assert RawNSD(copy).describe("sub-02")["betas"] == nsd_raw.VERSIONS[0]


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
