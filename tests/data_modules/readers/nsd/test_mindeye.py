"""MindEye's samples, written without the simulator."""

import shutil
import tarfile

import numpy as np
import pytest
from PIL import Image

from data_modules import InputError
from data_modules.readers import recognise
from data_modules.readers.nsd import base as nsd
from data_modules.readers.nsd.mindeye import MindEye


@pytest.fixture(autouse=True)
def small_releases(monkeypatch):
    monkeypatch.setitem(nsd.RELEASES, 37, (3, 3))
    monkeypatch.setitem(nsd.RELEASES, 40, (4, 4))


def write(root, train=(13, 4), val=(5,), test=(7, 2, 9), subject=1, packed=True, rows=3):
    """A value is its image's id plus a quarter for each repeat. Image 13 was seen once."""
    for side, ids in {"train": train, "val": val, "test": test}.items():
        (folder := root / side / f"subj0{subject}").mkdir(parents=True)
        for n, i in enumerate(ids, 300):
            stem = folder / f"sample{n:09d}"
            voxels = i + np.arange(rows)[:, None] / 4 + np.zeros(2)
            np.save(f"{stem}.nsdgeneral.npy", voxels.astype("f2"))
            np.save(f"{stem}.num_uniques.npy", [1 if i == 13 else 3])
            np.save(f"{stem}.coco73k.npy", [i])
            np.save(f"{stem}.trial.npy", [n])
            np.save(f"{stem}.wholebrain_3d.npy", np.zeros((3, 2, 2, 2)))
            Image.new("RGB", (4, 4), (i, i, i)).save(f"{stem}.png")
        if packed:
            with tarfile.open(root / side / f"{side}_subj0{subject}_0.tar", "w") as archive:
                archive.add(folder, ".")
            shutil.rmtree(folder)
    return root


@pytest.mark.parametrize("packed", [True, False])
@pytest.mark.parametrize("test", [(7, 2, 9), (2, 7, 9)])
def test_real_rows_are_paired_by_coco73k_and_not_scaled(tmp_path, packed, test):
    assert recognise(write(tmp_path, test=test, packed=packed)) is MindEye
    reader = MindEye(tmp_path)
    trials, (responses,) = reader.trials("sub-01"), reader.responses("sub-01")
    ids = [*np.repeat([2, 4, 5, 7, 9], 3), 13]
    assert trials.images == [f"{i:05d}" for i in ids]
    assert trials.splits == ["test" if i in test else "train" for i in ids]
    assert (responses[:, 0] - ids).tolist() == [0, 0.25, 0.5] * 5 + [0]
    assert np.max(reader.images.load("00013")) == 13
    assert reader.describe("sub-01")["release"] == "37 sessions"


def test_releases_with_the_same_file_names_are_told_apart(tmp_path):
    early = MindEye(write(tmp_path / "webdataset_avg_split"))
    late = MindEye(write(tmp_path / "webdataset_avg_new", val=(5, 6), test=(7, 2, 9, 8)))
    assert [len(each.responses("sub-01")[0]) for each in (early, late)] == [16, 22]
    assert [each.describe("sub-01")["sessions"] for each in (early, late)] == [37, 40]
    with pytest.raises(InputError, match=r"mixes releases: .*avg_new, .*avg_split"):
        MindEye(tmp_path)


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        ({"test": (7, 2, 9, 8)}, "3 training and 4 test images, but a release has 3 and 3"),
        ({"val": (4,)}, r"mixes releases: both .*train_subj01_0\.tar and .* image 00004"),
    ],
)
def test_a_mixture_of_releases_is_refused(tmp_path, ids, message):
    with pytest.raises(InputError, match=message):
        MindEye(write(tmp_path, **ids)).trials("sub-01")


def test_subjects_from_different_releases_are_refused(tmp_path):
    reader = MindEye(write(write(tmp_path), (20, 21), (22, 23), (7, 2, 9, 8), subject=2))
    reader.trials("sub-01")
    with pytest.raises(InputError, match="sub-01 has 37 sessions, sub-02 has 40"):
        reader.trials("sub-02")


def test_unknown_counts_are_reported_and_must_agree_with_the_metadata(tmp_path, messages):
    write(tmp_path, train=(4,), test=(7,))
    assert MindEye(tmp_path).describe("sub-01")["release"] == "unknown"
    assert any("no known release" in text for text in messages)
    (tmp_path / "metadata_subj01.json").write_text('{"totals": {"train": 2, "val": 1}}')
    with pytest.raises(InputError, match=r"2 training .* counts 3 for training"):
        MindEye(tmp_path).trials("sub-01")


def test_another_shape_of_sample_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"shape \(1, 2\)\. Expected floats .* \(3, 2\)"):
        MindEye(write(tmp_path, rows=1)).responses("sub-01")


def test_a_tar_that_stops_between_samples_is_refused(tmp_path):
    path = write(tmp_path) / "test/test_subj01_0.tar"
    with tarfile.open(path) as archive:
        second = archive.getmember("./sample000000301.coco73k.npy").offset
    path.write_bytes(path.read_bytes()[:second])
    with pytest.raises(InputError, match=r"test_subj01_0\.tar cannot be read .*cut short"):
        MindEye(tmp_path).trials("sub-01")


def test_a_tar_is_listed_again_only_after_a_change(cache, tmp_path, monkeypatch):
    monkeypatch.setattr("data_modules.digests._SETTLED", -1)
    first = MindEye(root := write(tmp_path / "first")).samples("sub-01")
    with monkeypatch.context() as patch:
        patch.delattr(tarfile, "open")
        assert MindEye(root).samples("sub-01") == first
    other = write(tmp_path / "other", val=(6,))
    (other / "val/val_subj01_0.tar").replace(root / "val/val_subj01_0.tar")
    moved = MindEye(root.rename(tmp_path / "moved"))
    assert moved.responses("sub-01")[0][::3, 0].tolist() == [2, 4, 6, 7, 9, 13]
