import hashlib
import pickle

import numpy as np
import pytest
import torch

from data_modules import InputError, digests, pickles
from data_modules.pickles import Pickled, load_dict

CONTENT = {
    "x": np.arange(6.0).reshape(2, 3),
    "names": np.array(["a", "é"]),
    "n": np.int64(3),
}


def numpy_1(path, content):
    old = pickle.dumps(content, protocol=3).replace(b"numpy._core", b"numpy.core")
    path.write_bytes(old)


WRITERS = {
    "numpy.save": lambda path, content: np.save(path, content),
    "protocol 2": lambda path, content: path.write_bytes(pickle.dumps(content, 2)),
    "protocol 4": lambda path, content: path.write_bytes(pickle.dumps(content, 4)),
    "protocol 5": lambda path, content: path.write_bytes(pickle.dumps(content, 5)),
    "NumPy 1": numpy_1,
    "torch.save": lambda path, content: torch.save(content, path, pickle_protocol=5),
}
every_form = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)


@every_form
def test_arrays_and_plain_values_load(tmp_path, write):
    write(tmp_path / "a.npy", CONTENT)
    np.testing.assert_equal(load_dict(tmp_path / "a.npy", ("x",)), CONTENT)
    with pytest.raises(InputError, match=r"a\.npy .*it has no y"):
        load_dict(tmp_path / "a.npy", ("x", "y"))


@every_form
def test_a_foreign_function_is_named_and_not_called(tmp_path, write, trap):
    write(tmp_path / "a.npy", CONTENT | {"extra": trap})
    with pytest.raises(InputError, match=r"a\.npy names _?io\.open"):
        load_dict(tmp_path / "a.npy", ("x",))
    assert not trap.path.exists()


@every_form
@pytest.mark.parametrize("keep", [0, 0.1, 0.9])
def test_a_truncated_file_is_named(tmp_path, write, keep):
    write(path := tmp_path / "a.npy", CONTENT)
    path.write_bytes(path.read_bytes()[: int(keep * path.stat().st_size)])
    with pytest.raises(InputError, match=r"a\.npy cannot be read.*cut short"):
        load_dict(path, ("x",))


def test_a_large_file_is_loaded_unasked_only_while_it_is_first_digested(
    cache, tmp_path, monkeypatch
):
    loads = []
    monkeypatch.setattr(digests, "_LARGE", 0)
    monkeypatch.setattr(digests, "_SETTLED", -1)
    monkeypatch.setattr(pickles, "load_dict", lambda *a: loads.append(a) or load_dict(*a))
    (path := tmp_path / "file").write_bytes(pickle.dumps(CONTENT))
    new, known = Pickled(path, ("x",)), Pickled(path, ("x",))
    assert new.digest == known.digest == hashlib.sha256(path.read_bytes()).hexdigest()
    assert new.load()["n"] == 3
    assert len(loads) == 1
    assert known.load()["n"] == 3


def test_an_array_of_several_pieces_comes_whole_from_a_zip_file(tmp_path):
    content = {"x": np.arange(300_001.0), "after": "it"}
    WRITERS["torch.save"](tmp_path / "a.pt", content)
    np.testing.assert_equal(load_dict(tmp_path / "a.pt", ("x",)), content)
