import nibabel
import numpy as np
import pytest

from data_modules import BrainDataModule, InputError, Preparer
from data_modules.readers.plain.layout import Plain

AFFINE = np.array([[2.0, 0, 0, -4], [0, 3, 0, 1], [0, 0, 2.5, 7], [0, 0, 0, 1]])
MASK = np.random.default_rng(0).random((3, 4, 5)) < 0.4
BETAS = np.random.default_rng(1).normal(size=(3, 4, 5, 80))
TURN = [[2, -1], [0, 1], [1, -1]]


def save(path, values, affine=AFFINE, turn=None, tr=None):
    image = nibabel.Nifti1Image(np.asarray(values, float), affine)
    if tr:
        image.header.set_zooms((2, 3, 2.5, tr))
    nibabel.save(image.as_reoriented(turn) if turn else image, path)
    return path


@pytest.fixture
def folder(plain):
    (plain / "sub-01/responses.npy").unlink()
    save(plain / "sub-01/betas.nii.gz", BETAS)
    save(plain / "sub-01/mask.nii.gz", MASK)
    return plain / "sub-01"


def responses(folder):
    return np.concatenate(BrainDataModule(folder.parent).selection.responses("sub-01"))


@pytest.mark.parametrize("turn", [None, TURN, [[0, -1], [1, 1], [2, 1]]])
def test_betas_are_masked_in_whatever_orientation_the_mask_has(folder, turn):
    save(folder / "mask.nii.gz", np.where(MASK, 3, np.nan), turn=turn)
    (folder / "._betas.nii.gz").touch()
    np.testing.assert_array_equal(responses(folder), BETAS[MASK].T)


def test_each_run_may_have_its_file_and_all_subjects_one_mask(folder):
    (folder / "betas.nii.gz").unlink()
    (folder / "mask.nii.gz").rename(folder.parent / "brain.nii.gz")
    save(folder / "run-2_betas.nii", BETAS[..., :30])
    save(folder / "run-10_betas.nii", BETAS[..., 30:], turn=TURN)
    header, *rows = (folder / "trials.csv").read_text().split()
    with pytest.raises(InputError, match=r"line 2 could belong to run-2.*column 'file'"):
        responses(folder)
    rows = [f"{row},{2 if i < 30 else 10}" for i, row in enumerate(rows)]
    (folder / "trials.csv").write_text("\n".join([f"{header},run", *rows]))
    np.testing.assert_array_equal(responses(folder), BETAS[MASK].T)
    assert len(set(Plain(folder.parent).trials("sub-01").runs)) == 2


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("mask", {"values": MASK[:2]}, "another grid.*2 × 4 × 5.*resample_to_img"),
        ("mask", {"values": MASK, "affine": AFFINE + np.eye(4, k=3)}, "another grid"),
        ("mask", {"values": 0 * MASK}, "from 0 to 0"),
        ("mask", {"values": 0.7 * MASK}, "Threshold"),
        ("mask2", {"values": MASK}, "need one mask"),
        ("betas", {"values": BETAS[..., :70]}, "70 volumes.*80 trials.*GLMsingle"),
        ("betas", {"values": 900 + 9 * BETAS, "tr": 2}, "BOLD time series.*GLMsingle"),
        ("betas", {"values": BETAS[..., 0]}, "only single volumes"),
    ],
)
def test_what_is_not_betas_with_their_mask_is_refused(folder, name, content, message):
    save(folder / f"{name}.nii.gz", **content)
    with pytest.raises(InputError, match=message):
        responses(folder)


def test_a_bold_file_a_cut_file_and_a_second_kind_are_refused(folder):
    whole = (folder / "betas.nii.gz").read_bytes()
    np.save(folder / "betas.npy", BETAS[MASK].T)
    with pytest.raises(InputError, match=r"arrays \(betas.npy\) and NIfTI betas"):
        responses(folder)
    (folder / "betas.npy").unlink()
    (folder / "betas.nii.gz").write_bytes(whole[:-4])
    with pytest.raises(InputError, match="cannot be read as a NIfTI"):
        responses(folder)
    (folder / "betas.nii.gz").unlink()
    (folder / "sub-01_task-x_bold.nii.gz").write_bytes(whole)
    with pytest.raises(InputError, match=r"BOLD.*GLMsingle or nilearn"):
        responses(folder)


def test_new_betas_need_the_runs_grid_in_any_orientation_but_no_mask(folder, tmp_path):
    data = BrainDataModule(folder.parent)
    data.export(1, tmp_path / "run")
    (folder / "mask.nii.gz").unlink()
    preparer, new = Preparer.load(tmp_path / "run"), tmp_path / "new.nii"
    rows, _ = preparer.read(save(new, BETAS, turn=TURN), folder / "trials.csv", "test")
    np.testing.assert_array_equal(rows, data.rows("test")[0].responses)
    np.testing.assert_array_equal(
        preparer.read(save(new, BETAS[..., 7]))[0], preparer.prepare(BETAS[MASK][:, 7])[0]
    )
    with pytest.raises(InputError, match="another grid than the mask"):
        preparer.read(save(new, BETAS, 2 * AFFINE))


def test_a_named_mask_wins_wherever_it_is_and_an_unnamed_one_must_be_binary(folder):
    mask = (folder / "mask.nii.gz").rename(folder.parent / "V1_roi.nii.gz")
    save(folder / "example_func.nii.gz", np.arange(60).reshape(MASK.shape) + 200)
    save(folder / "mean_masked.nii.gz", 700 * BETAS[..., 0].round())
    other = save(folder / "brain.nii.gz", ~MASK)
    np.testing.assert_array_equal(responses(folder), BETAS[MASK].T)
    assert (
        Plain(folder.parent).describe("sub-01")["source"].endswith("inside V1_roi.nii.gz")
    )
    mask.unlink()
    np.testing.assert_array_equal(responses(folder), BETAS[~MASK].T)
    other.unlink()
    with pytest.raises(InputError, match=r"nothing that is binary.*only example_func"):
        responses(folder)


def test_afnis_five_axes_are_read_and_true_ones_refused(folder):
    save(folder / "betas.nii.gz", BETAS[:, :, :, None])
    np.testing.assert_array_equal(responses(folder), BETAS[MASK].T)
    save(folder / "betas.nii.gz", BETAS.reshape(3, 4, 5, 2, 40))
    with pytest.raises(
        InputError, match=r"\(3, 4, 5, 2, 40\)\. Expected.*\(x, y, z, trials"
    ):
        responses(folder)
