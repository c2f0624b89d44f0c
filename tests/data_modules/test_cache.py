import hashlib
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from data_modules import cache as caching
from data_modules.cache import cached, file_digest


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
