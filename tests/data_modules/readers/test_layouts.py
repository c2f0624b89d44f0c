"""What the readers of voxels give, and how a layout is recognised."""

import shutil

import numpy as np
import pytest

from data_modules import InputError
from data_modules.readers import recognise
from data_modules.readers.nsd.raw import RawNSD
from data_modules.readers.plain.layout import Plain

FIXTURES = {"raw NSD": "nsd", "plain": "nsd_plain"}


@pytest.mark.parametrize("layout", [Plain, RawNSD])
def test_each_voxel_layout_gives_the_recording_that_was_simulated(
    layout, simulation, request
):
    root = request.getfixturevalue(FIXTURES[layout.name])
    before = sorted(root.rglob("*"))
    assert recognise(root) is layout
    reader, design = layout(root), simulation.design()
    assert reader.simulated
    assert reader.subjects() == ["sub-01", "sub-02"]
    assert reader.missing(reader.subjects()) == []

    slots = design["masterordering"][0].astype(int)
    ids = design["subjectim"][1, slots - 1] - 1
    trials = reader.trials("sub-02")
    assert [int(name[:5]) for name in trials.images] == ids.tolist()
    shared = design["sharedix"].size
    assert trials.splits == ["test" if slot <= shared else "train" for slot in slots]
    assert trials.sessions == ["1"] * 300 + ["2"] * 300
    expected = simulation.betas(2, ids) / 300
    np.testing.assert_allclose(reader.responses("sub-02")[0], expected, rtol=1e-6)
    np.testing.assert_array_equal(
        reader.images.load(trials.images[5]), simulation.image(ids[5])
    )
    assert len(set(reader.images.identities(trials.images))) == len(set(ids))
    assert sorted(root.rglob("*")) == before


def test_an_unknown_folder_is_told_what_was_expected(tmp_path):
    with pytest.raises(InputError, match="is not a folder"):
        recognise(tmp_path / "typo")
    (tmp_path / "notes.txt").touch()
    with pytest.raises(InputError, match=r"holds notes\.txt.*trials\.csv.*nsddata/"):
        recognise(tmp_path)


def test_a_mix_of_layouts_is_refused(nsd, plain):
    shutil.copytree(nsd / "nsddata_betas", plain / "nsddata_betas")
    with pytest.raises(InputError, match="mixes layouts: plain, raw NSD"):
        recognise(plain)


def test_nsds_tables_mean_raw_nsd_only_when_they_are_alone(plain, tmp_path):
    (plain / "nsddata").mkdir()
    assert recognise(plain) is Plain
    (tmp_path / "alone/nsddata").mkdir(parents=True)
    with pytest.raises(InputError, match=r"no subject's responses.*betas_session01"):
        recognise(tmp_path / "alone")(tmp_path / "alone").subjects()


def test_an_empty_folder_is_told_the_files_of_each_nsd_layout(tmp_path):
    signs = r"nothing.*betas_session01.*train_subj01_0\.tar.*betas_all.*training_split"
    with pytest.raises(InputError, match=signs):
        recognise(tmp_path)
