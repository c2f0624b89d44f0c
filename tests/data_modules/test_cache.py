import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from data_modules import cache as caching
from data_modules.cache import cached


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
    monkeypatch.delattr(caching, "file_crc")
    cached("kind", {}, build)
    assert build.calls == 1


@pytest.mark.parametrize("about", ["{}", "[]", '{"sizes": {}, "crcs": {"content": 1}}'])
def test_an_entry_with_a_malformed_record_is_built_again(cache, build, about):
    (cached("kind", {}, build) / "about.json").write_text(about)
    assert not list(caching.entries("kind", {}))
    cached("kind", {}, build)
    assert build.calls == 2
