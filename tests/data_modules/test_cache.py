import hashlib
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from data_modules import cache as caching
from data_modules.cache import cached, file_digest, file_digests
from data_modules.images import Stored, StoredImages


@pytest.fixture
def build():
    def write(folder):
        write.calls += 1
        time.sleep(0.05)
        (folder / "content").write_text("whole")

    write.calls = 0
    return write


def test_an_entry_is_built_once_for_each_key_even_by_several_at_a_time(cache, build):
    with ThreadPoolExecutor(4) as pool:
        entries = set(pool.map(lambda n: cached("kind", {"n": n % 2}, build), range(8)))
    assert build.calls == len(entries) == 2
    assert all(entry.is_relative_to(cache) for entry in entries)


def test_a_build_that_fails_leaves_nothing(cache, build):
    def interrupted(folder):
        build(folder)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("kind", {}, interrupted)
    assert not [path for path in (cache / "kind").iterdir() if path.suffix != ".lock"]


@pytest.mark.parametrize("name", ["content", "about.json"])
def test_a_damaged_entry_is_built_again(cache, build, name):
    (cached("kind", {}, build) / name).write_text("")
    assert (cached("kind", {}, build) / "content").read_text() == "whole"
    assert build.calls == 2


def test_an_entry_that_was_changed_in_place_is_built_again(cache, build):
    (cached("kind", {}, build) / "content").write_text("whale")
    assert (cached("kind", {}, build) / "content").read_text() == "whole"


@pytest.mark.parametrize("has_crcs", [True, False])
def test_a_copied_entry_is_checked_at_most_once(cache, build, monkeypatch, has_crcs):
    about = cached("kind", {}, build) / "about.json"
    if not has_crcs:
        about.write_text(about.read_text().replace('"crcs"', '"unknown"'))
    os.utime(about, (0, 0))
    time.sleep(0.02)
    cached("kind", {}, build)
    monkeypatch.delattr(caching, "_crc")
    cached("kind", {}, build)
    assert build.calls == 1


def test_a_remembered_digest_follows_the_content_even_at_the_same_date(
    cache, tmp_path, monkeypatch
):
    monkeypatch.setattr(caching, "_LARGE", 0)
    path = tmp_path / "file"
    for content in (b"one", b"two"):
        time.sleep(0.02)
        path.write_bytes(content)
        os.utime(path, (0, 0))
        assert file_digest(path) == hashlib.sha256(content).hexdigest()


@pytest.fixture
def many(cache, tmp_path, monkeypatch):
    """Files enough to be remembered together, and the list of those that get read."""
    monkeypatch.setattr(caching, "_MANY", 2)
    paths, read = [tmp_path / str(i) for i in range(5)], []
    for path in paths:
        path.write_text(path.name)
    monkeypatch.setattr(caching, "file_digest", lambda p: read.append(p) or file_digest(p))
    return paths, read


def test_many_files_are_read_again_only_after_a_change(many, monkeypatch):
    monkeypatch.setattr(caching, "_SETTLED", -1)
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
    monkeypatch.setattr(caching, "_SETTLED", 1000)
    paths, read = many
    assert file_digests(paths) == file_digests(paths) == list(map(file_digest, paths))
    assert len(read) == 2 * len(paths)


def test_members_of_one_archive_are_remembered_apart(cache, tmp_path, monkeypatch):
    monkeypatch.setattr(caching, "_MANY", 2)
    monkeypatch.setattr(caching, "_SETTLED", -1)
    (path := tmp_path / "archive").write_bytes(b"abcd")
    images = StoredImages(tmp_path)
    images.add({name: Stored(path, "same", i, 1) for i, name in enumerate("abcd")})
    for names in ("ab", "cd", "ab"):
        expected = [hashlib.sha256(name.encode()).hexdigest() for name in names]
        assert images.identities(names) == expected
