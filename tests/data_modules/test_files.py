import os

import pytest

from data_modules.files import atomic, with_folder


@pytest.mark.parametrize("names", [["."], ["a", "deeper/b"]], ids=["file", "folder"])
def test_every_file_is_on_the_disk_before_it_gets_its_name(tmp_path, monkeypatch, names):
    path, synced = tmp_path / "whole", {}

    def note(descriptor):
        synced[os.fstat(descriptor).st_ino] = path.exists()

    monkeypatch.setattr(os, "fsync", note)
    with atomic(path) as draft:
        for name in names:
            with_folder(draft / name).write_text(name)
    assert synced == {(path / name).stat().st_ino: False for name in names}
