import hashlib
import os
import time

import pytest

from data_modules import digests
from data_modules.digests import file_digest, file_digests
from data_modules.images import Stored, StoredImages


def test_a_remembered_digest_follows_the_content_even_at_the_same_date(
    cache, tmp_path, monkeypatch
):
    monkeypatch.setattr(digests, "_LARGE", 0)
    monkeypatch.setattr(digests, "_SETTLED", -1)
    path = tmp_path / "file"
    for content in (b"one", b"two"):
        time.sleep(0.02)
        path.write_bytes(content)
        os.utime(path, (0, 0))
        assert file_digest(path) == hashlib.sha256(content).hexdigest()


def test_a_large_file_that_is_rewritten_within_one_tick_of_a_coarse_clock(
    cache, tmp_path, monkeypatch
):
    state = 3, 1, (now := time.time_ns()), now
    monkeypatch.setattr(digests, "_LARGE", 0)
    monkeypatch.setattr(digests, "_state", lambda _: state)
    for content in (b"one", b"two"):
        (tmp_path / "file").write_bytes(content)
        assert file_digest(tmp_path / "file") == hashlib.sha256(content).hexdigest()


@pytest.fixture
def many(cache, tmp_path, monkeypatch):
    """Files enough to be remembered together, and the list of those that get read."""
    monkeypatch.setattr(digests, "_MANY", 2)
    paths, read = [tmp_path / str(i) for i in range(5)], []
    for path in paths:
        path.write_text(path.name)
    monkeypatch.setattr(digests, "file_digest", lambda p: read.append(p) or file_digest(p))
    return paths, read


def test_many_files_are_read_again_only_after_a_change(many, monkeypatch):
    monkeypatch.setattr(digests, "_SETTLED", -1)
    paths, read = many
    assert file_digests(paths) == file_digests(paths) == list(map(file_digest, paths))
    assert len(read) == len(paths)
    before = paths[3].stat()
    time.sleep(0.02)
    paths[3].write_text("x")
    os.utime(paths[3], ns=(before.st_atime_ns, before.st_mtime_ns))
    for some in (paths, paths[::-1]):
        assert file_digests(some) == list(map(file_digest, some))


def test_files_that_have_just_changed_are_not_remembered(many, monkeypatch):
    monkeypatch.setattr(digests, "_SETTLED", 1000)
    paths, read = many
    assert file_digests(paths) == file_digests(paths) == list(map(file_digest, paths))
    assert len(read) == 2 * len(paths)


def test_members_of_one_archive_are_remembered_apart(cache, tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "_MANY", 2)
    monkeypatch.setattr(digests, "_SETTLED", -1)
    (path := tmp_path / "archive").write_bytes(b"abcd")
    images = StoredImages(tmp_path)
    images.add({name: Stored(path, "same", i, 1) for i, name in enumerate("abcd")})
    for names in ("ab", "cd", "ab"):
        expected = [hashlib.sha256(name.encode()).hexdigest() for name in names]
        assert images.identities(names) == expected
