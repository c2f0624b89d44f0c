import pickle
import shutil
import unicodedata

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from data_modules import BrainDataModule, InputError
from data_modules.backbones.stored import StoredFeatures

NAMES = [f"{i:02d}.png" for i in range(40)]
FEATURES = np.random.default_rng(0).integers(-99, 99, (40, 3, 5)).astype("f4")


def saved(path, changes=()):
    arrays = dict(zip(NAMES[::-1], FEATURES[::-1], strict=True)) | dict(changes)
    np.savez(path, **{key: value for key, value in arrays.items() if value is not None})
    return path


def tokens(path, names=NAMES):
    return np.load(StoredFeatures(path).ready(names) / "tokens.npy")


def test_each_image_gets_its_own_tokens_and_equal_weights(plain, tmp_path):
    backbone = f"file:{saved(tmp_path / 'mine.npz')}"
    data = BrainDataModule(plain, backbone=backbone, grid=4, tokens=[0, 2])
    np.testing.assert_array_equal(data.features, FEATURES[:, [0, 2]])
    np.testing.assert_allclose(data.targets.weights, 0.5)
    with pytest.raises(InputError, match="has no layers"):
        BrainDataModule(plain, backbone=backbone, layer=3).prepare_data()


def test_safetensors_in_bfloat16_with_one_token(tmp_path):
    rows = torch.from_numpy(FEATURES[:, 0]).bfloat16()
    arrays = {name: row.clone() for name, row in zip(NAMES, rows, strict=True)}
    save_file(arrays, tmp_path / "a.safetensors")
    np.testing.assert_array_equal(tokens(tmp_path / "a.safetensors"), FEATURES[:, :1])


def test_keys_are_matched_like_image_names(tmp_path):
    keys = [
        "stimuli/A.PNG",
        "images\\cats\\b.png",
        unicodedata.normalize("NFD", "./é 1.png"),
    ]
    np.savez(tmp_path / "a.npz", **dict(zip(keys, FEATURES.astype(">f8"), strict=False)))
    found = tokens(tmp_path / "a.npz", ["a.png", "cats/b.png", "\u00e9 1.png"])
    np.testing.assert_array_equal(found, FEATURES[:3])


def test_the_identity_is_the_content(tmp_path):
    path = saved(tmp_path / "a.npz")
    first = StoredFeatures(path).identity()
    assert StoredFeatures(shutil.copy(path, tmp_path / "b.npz")).identity() == first
    np.testing.assert_array_equal(tokens(path, NAMES[::-1])[::-1], tokens(path))
    saved(path, {"00.png": np.ones((3, 5))})
    assert StoredFeatures(path).identity() != first
    assert (tokens(path)[0] == 1).all()


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (None, r"no features for 07\.png"),
        (np.ones((4, 5)), r"'07\.png' has the shape \(4, 5\), but '00\.png' has \(3, 5\)"),
        (np.ones((1, 3, 5)), r"shape \(1, 3, 5\)\. Expected"),
        (np.full((3, 5), "1"), "holds <U1"),
        (np.where(np.eye(3, 5), np.nan, 1), "NaN or infinite"),
        (np.full((3, 5), -1e5), "float16"),
        (np.full((3, 5), 1e-9), "float16"),
    ],
)
def test_faulty_features_are_named(tmp_path, array, message):
    with pytest.raises(InputError, match=message):
        tokens(saved(tmp_path / "a.npz", {"07.png": array}))


def test_other_files_are_refused_and_pickles_are_not_run(tmp_path, trap):
    saved(tmp_path / "objects.npz", {"00.png": np.array([trap])})
    (tmp_path / "pickle.npz").write_bytes(pickle.dumps(trap))
    np.save(tmp_path / "rows.npy", FEATURES)
    for name in ("objects.npz", "pickle.npz", "rows.npy", "absent.npz"):
        with pytest.raises(InputError, match=rf"{name}.*under each image's name"):
            tokens(tmp_path / name)
    assert not trap.path.exists()
