import shutil

import numpy as np
import pytest
import torch
from sklearn.preprocessing import StandardScaler

from data_modules import BrainDataModule, InputError, NSDDataModule, ThingsEEGDataModule
from data_modules.datasets import datamodule_for
from data_modules.simulators.nsd import SimulatedNSD
from tests.helpers import assert_identical, write_plain


def test_training_has_single_trials_and_evaluation_has_means(plain):
    data = BrainDataModule(plain, backbone="pixels")
    raw, shown = np.load(plain / "sub-01/responses.npy"), np.tile(np.arange(40), 2)
    sides = np.array([data.selection.split[f"{i:02d}.png"] for i in shown])
    scores = StandardScaler().fit(raw[sides == "train"]).transform(raw)
    (train,) = data.rows("train").values()
    np.testing.assert_allclose(train.responses, scores[sides == "train"], atol=1e-6)
    assert train.image.tolist() == shown[sides == "train"].tolist()
    for side, loader in (("val", data.val_dataloader()), ("test", data.test_dataloader())):
        (batch,) = loader
        assert batch.image.tolist() == np.flatnonzero(sides[:40] == side).tolist()
        means = (scores[:40] + scores[40:]) / 2
        np.testing.assert_allclose(batch.responses, means[batch.image], atol=1e-6)


def test_nsd_has_its_own_defaults_and_both_layouts_give_the_same_batches(nsd, nsd_plain):
    assert (datamodule_for(nsd), datamodule_for(nsd_plain)) == (
        NSDDataModule,
        BrainDataModule,
    )
    data = NSDDataModule(nsd, backbone="pixels")
    assert (data.shapes.response, data.n_way) == ((18_000,), 300)
    raw, plain = (BrainDataModule(root, backbone="pixels") for root in (nsd, nsd_plain))
    assert raw.shapes == plain.shapes
    assert_identical(raw.features, plain.features)
    assert_identical(
        raw.without_validation().rows("test"), plain.without_validation().rows("test")
    )


def test_subjects_are_upsampled_to_the_largest_and_never_down(tmp_path):
    root = write_plain(tmp_path, [("sub-01", 4), ("sub-02", 7)])
    assert [
        rows.responses.shape[1] for rows in BrainDataModule(root).rows("val").values()
    ] == [7, 7]
    with pytest.raises(InputError, match="would discard data"):
        BrainDataModule(root, voxels=5).prepare_data()


def test_channels_and_times_are_kept_and_must_agree(tmp_path):
    root = write_plain(tmp_path, [("sub-01", 3, 5), ("sub-02", 5, 3)])
    assert BrainDataModule(root, subjects=1, backbone="pixels").shapes.response == (3, 5)
    with pytest.raises(InputError, match=r"sub-01 \(3, 5\), sub-02 \(5, 3\)"):
        BrainDataModule(root).prepare_data()


def test_an_images_split_does_not_depend_on_the_subjects_chosen(tmp_path):
    root = write_plain(tmp_path, [("sub-01", 4), ("sub-02", 4)], images=100, split=False)
    (root / "sub-02/trials.csv").write_text(
        "image\n" + "".join(f"{i}.png\n" for i in range(30, 90))
    )
    together = BrainDataModule(root).selection.split
    for subject in (1, 2):
        assert (
            BrainDataModule(root, subjects=subject).selection.split.items()
            <= together.items()
        )


def test_a_leak_through_a_subject_who_is_not_chosen_is_refused(tmp_path):
    root = write_plain(tmp_path, [("sub-01", 4), ("sub-02", 4)])
    (root / "sub-02/trials.csv").write_text("image,split\n39.png,train\n")
    with pytest.raises(InputError, match=r"39\.png.*both sides"):
        BrainDataModule(root, subjects=1).prepare_data()


def test_a_copy_under_another_name_is_the_same_image(plain):
    shutil.copy(plain / "images/31.png", plain / "images/32.png")
    assert BrainDataModule(plain).selection.counts("sub-01")["test_images"] == 9
    shutil.copy(plain / "images/00.png", plain / "images/39.png")
    with pytest.raises(InputError, match="same content"):
        BrainDataModule(plain).prepare_data()


def test_too_few_images_are_refused(tmp_path):
    with pytest.raises(InputError, match="1 training, 8 validation and 10 test"):
        BrainDataModule(write_plain(tmp_path, images=19)).prepare_data()


def test_the_fingerprint_follows_the_content_and_not_the_place(plain, tmp_path):
    first = BrainDataModule(plain).fingerprint
    moved = shutil.copytree(plain, tmp_path / "moved")
    assert BrainDataModule(moved).fingerprint == first
    np.save(moved / "sub-01/responses.npy", np.ones((80, 6)))
    assert BrainDataModule(moved).fingerprint != first
    assert not BrainDataModule(moved).rows("train")[0].responses.any()
    assert BrainDataModule(plain, split_seed=1).fingerprint != first


def test_a_second_use_prepares_nothing(nsd, cache):
    NSDDataModule(nsd, backbone="pixels").prepare_data()
    before = {path: path.stat().st_mtime_ns for path in cache.rglob("*")}
    batch = next(iter(NSDDataModule(nsd, backbone="pixels").train_dataloader()))
    assert (batch.responses.shape, batch.targets.dtype) == ((32, 18_000), torch.float16)
    assert {path: path.stat().st_mtime_ns for path in cache.rglob("*")} == before


def test_normalisations_differ_as_named_and_are_recorded(tmp_path):
    root = write_plain(tmp_path, [("sub-01", 1)], images=60)
    table = (root / "sub-01/trials.csv").read_text().splitlines()
    rows = [f"{row},{1 + i // 60}" for i, row in enumerate(table[1:])]
    (root / "sub-01/trials.csv").write_text("\n".join(["image,split,session", *rows]))
    np.save(
        root / "sub-01/responses.npy", np.add.outer([0.0, 10], [0, 2] * 30).reshape(-1, 1)
    )
    expected = {
        "session": [-1, 1],
        "pooled": np.array([-6, -4, 4, 6]) / 26**0.5,
        "none": [0, 2, 10, 12],
    }
    for name, values in expected.items():
        data = BrainDataModule(root, normalisation=name).without_validation()
        np.testing.assert_allclose(
            data.rows("train")[0].responses.unique(), values, rtol=1e-6
        )
        assert data.describe()["normalisation"].startswith(
            {"session": "z-scores by", "pooled": "z-scores over"}.get(name, name)
        )


def test_a_smaller_share_of_the_training_images_lies_inside_a_larger(plain):
    def images(side, share):
        return set(
            BrainDataModule(plain, train_fraction=share).rows(side)[0].image.tolist()
        )

    assert images("train", 0.2) < images("train", 0.5) < images("train", 1)
    assert len(images("train", 0.5)) == 11
    assert images("val", 0.2) == images("val", 1)


def test_options_that_a_public_layout_cannot_follow_are_named(things, tmp_path, messages):
    ThingsEEGDataModule(things("nice")).rows("test")
    assert not messages
    ThingsEEGDataModule(things("nice"), normalisation="none", sessions=2).rows("test")
    SimulatedNSD(subjects=(1,), sessions=1, trials=150).write(tmp_path, "algonauts")
    NSDDataModule(tmp_path, test_repeats=1).open_layout()
    expected = "used whole", "this data is whitened", "only the means of repeats"
    assert all(part in text for part, text in zip(expected, messages, strict=True))
