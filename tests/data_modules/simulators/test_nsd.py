import h5py
import nibabel
import numpy as np
import pytest
from scipy.io import loadmat

from data_modules import InputError
from data_modules.simulators.nsd import SimulatedNSD


def test_the_files_have_nsds_keys_and_types(nsd):
    design = loadmat(nsd / "nsddata/experiments/nsd/nsd_expdesign.mat")
    order, ids, shared = (design[k] for k in ("masterordering", "subjectim", "sharedix"))
    assert (order.dtype, ids.dtype, shared.dtype) == (np.uint16, np.int32, np.int32)
    assert np.bincount(order[0]).tolist() == [0] + [3] * 200
    assert (ids[:, :60] == shared).all()
    assert np.unique(ids[:, 60:]).size == 8 * 140
    with h5py.File(nsd / "nsddata_stimuli/stimuli/nsd/nsd_stimuli.hdf5") as file:
        assert (file["imgBrick"].shape, file["imgBrick"].dtype) == (
            (ids.max(), 32, 32, 3),
            "u1",
        )
    betas = nibabel.load(next(nsd.rglob("subj01/**/betas_session02.nii.gz")))
    mask = nibabel.load(next(nsd.rglob("subj01/**/nsdgeneral.nii.gz")))
    assert (betas.shape, betas.get_data_dtype()) == ((*mask.shape, 300), np.int16)
    assert np.unique(mask.dataobj).tolist() == [-1, 0, 1]


def test_without_signal_the_betas_do_not_depend_on_the_images():
    first, second = np.arange(30), np.arange(30, 60)
    silent, loud = (SimulatedNSD(sessions=1, trials=30, signal=signal) for signal in (0, 1))
    assert np.array_equal(silent.betas(1, first), silent.betas(1, second))
    assert not np.array_equal(loud.betas(1, first), loud.betas(1, second))


def test_a_folder_with_files_is_never_written_to(tmp_path):
    (tmp_path / "mine.txt").write_text("keep")
    with pytest.raises(InputError, match="already holds files"):
        SimulatedNSD().write(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]
