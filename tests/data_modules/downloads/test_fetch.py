"""Downloading simulated data from a loopback mirror, and what can go wrong on the way."""

import errno
import io
import os
import shutil
import zipfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import rich
from rich.console import Console

from data_modules.downloads.destination import Destination
from data_modules.readers import recognise

DESIGN = "nsddata/experiments/nsd/nsd_expdesign.mat"
TABLE = "nsddata/experiments/nsd/nsd_stim_info_merged.csv"
MASK = "nsddata/ppdata/subj01/func1pt8mm/roi/nsdgeneral.nii.gz"
BETAS = "nsddata_betas/ppdata/subj01/func1pt8mm/betas_fithrf_GLMdenoise_RR"
FIRST, SECOND = (f"{BETAS}/betas_session0{n}.nii.gz" for n in (1, 2))
STIMULI = "nsddata_stimuli/stimuli/nsd/nsd_stimuli.hdf5"
COCO = "annotations/annotations_trainval2017.zip"
LABELS = [f"annotations/instances_{side}2017.json" for side in ("train", "val")]


def tree(folder, inside=""):
    """The content of each visible file, by its path from `folder`."""
    files = (path for path in (folder / inside).rglob("*") if path.is_file())
    named = {path.relative_to(folder).as_posix(): path for path in files}
    return {name: path.read_bytes() for name, path in named.items() if name[0] != "."}


def assert_read_alike(root, original):
    ours, theirs = (recognise(folder)(folder) for folder in (root, original))
    assert type(ours) is type(theirs)
    assert ours.subjects() == ["sub-01"]
    assert ours.trials("sub-01").images == theirs.trials("sub-01").images
    np.testing.assert_equal(ours.responses("sub-01"), theirs.responses("sub-01"))


def free_space(monkeypatch, size):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=size))


@pytest.fixture
def get_nsd(download, mirror, nsd):
    mirror.files |= tree(nsd)
    labels = {name: mirror.files.pop(name) for name in LABELS}
    mirror.files[COCO] = mirror.zipped(labels | {"annotations/captions_val2017.json": "{}"})
    return partial(download, "nsd", "--sessions=2")


@pytest.fixture
def get_things(download, mirror, things):
    images = things("raw") / "image_set"
    files = {"image_metadata.npy": (images / "image_metadata.npy").read_bytes()}
    for name in "training_images", "test_images":
        files[f"{name}.zip"] = mirror.zipped(tree(images, name))
    mirror.list_on_osf("y63gw", "osfstorage", files)

    def run(layout):
        project, provider, folder = {
            "raw": ("crxs4", "googledrive", "raw_data"),
            "official": ("anp5v", "osfstorage", "preprocessed_data"),
        }[layout]
        packed = mirror.zipped(tree(things(layout) / folder, "sub-01"), zipfile.ZIP_STORED)
        mirror.list_on_osf(project, provider, {"sub-01.zip": packed, "sub-02.zip": b"PK"})
        download("things-eeg", f"--layout={layout}")

    return run


@pytest.mark.parametrize("checksums", [True, False])
def test_the_fewest_files_of_nsd_are_fetched_and_read(
    get_nsd, mirror, root, nsd, checksums, capsys
):
    mirror.checksums = checksums
    get_nsd()
    assert ("checksum for nsd_stimuli.hdf5. " in "".join(capsys.readouterr())) != checksums
    plain, original = {DESIGN, TABLE, MASK, FIRST, SECOND, STIMULI}, tree(nsd)
    assert {path for _, path in mirror.requests} == {*plain, COCO}
    assert tree(root) == {name: original[name] for name in [*plain, *LABELS]}
    assert not list(root.rglob("*.part"))
    assert_read_alike(root, nsd)


@pytest.mark.parametrize("layout", ["raw", "official"])
def test_things_eeg_is_fetched_and_read(get_things, mirror, root, things, layout):
    get_things(layout)
    assert not any("sub-02" in path for _, path in mirror.requests)
    assert_read_alike(root, things(layout))


def test_layouts_are_not_mixed(get_things, root, refusal):
    get_things("official")
    assert "another layout" in refusal(get_things, "raw")
    assert not (root / "raw_data").exists()


@pytest.mark.parametrize("layout", ["official", "raw"])
@pytest.mark.parametrize("held", ["nice", "ubp"])
def test_nor_with_those_of_other_publishers(
    get_things, get_nsd, mirror, root, things, refusal, held, layout
):
    get_things(layout)
    get_things(layout)
    shutil.rmtree(root)
    shutil.copytree(things(held), root)
    mirror.requests.clear()
    assert "another layout" in refusal(get_things, layout)
    assert "another layout" in refusal(get_nsd)
    assert not mirror.requests


def test_a_second_run_asks_for_nothing(get_nsd, mirror):
    get_nsd()
    mirror.requests.clear()
    get_nsd()
    assert not mirror.requests


def test_only_what_is_missing_is_fetched_again(get_nsd, mirror, root):
    get_nsd()
    before = tree(root)
    for name in before:
        os.utime(root / name, (0, 0))
    (root / SECOND).unlink()
    mirror.sent.clear()
    get_nsd()
    assert list(mirror.sent) == [SECOND]
    (root / LABELS[0]).unlink()
    get_nsd()
    assert tree(root) == before


@pytest.mark.parametrize("ranges", [True, False])
def test_a_cut_off_file_is_continued_by_the_next_run(
    get_nsd, mirror, root, refusal, ranges
):
    whole, mirror.ranges = mirror.files[FIRST], ranges
    mirror.cuts[FIRST] = [1000, 0, 0] if ranges else [1000] * 3
    assert "continues where it stopped" in refusal(get_nsd)
    assert not (root / FIRST).exists()
    mirror.sent.clear()
    get_nsd()
    assert mirror.sent[FIRST] == [len(whole) - 1000 * ranges]
    assert (root / FIRST).read_bytes() == whole


def test_a_bad_connection_is_tried_as_long_as_bytes_come(get_nsd, mirror, root):
    mirror.busy, mirror.cuts[FIRST] = 2, [1000] * 8
    get_nsd()
    assert sum(mirror.sent[FIRST]) == len(mirror.files[FIRST])
    assert (root / FIRST).read_bytes() == mirror.files[FIRST]


def test_a_file_that_changed_on_the_server_starts_afresh(get_nsd, mirror, root, refusal):
    mirror.cuts[TABLE] = [100, 0, 0]
    refusal(get_nsd)
    mirror.files[TABLE] = mirror.files[TABLE].upper()
    get_nsd()
    assert (root / TABLE).read_bytes() == mirror.files[TABLE]
    assert not list(root.rglob("*.part"))


@pytest.mark.parametrize(
    ("path", "checksums", "message"),
    [
        (TABLE, True, "has the MD5"),
        (STIMULI, True, "has the MD5"),
        (FIRST, False, "cannot be read as a .gz file"),
        (COCO, False, "cannot be unpacked"),
    ],
)
def test_a_corrupt_file_is_never_taken_for_done(
    get_nsd, mirror, root, nsd, refusal, path, checksums, message
):
    mirror.checksums = checksums
    mirror.damage(path)
    for _ in range(2):
        assert message in refusal(get_nsd)
        assert not (root / path.removesuffix("/annotations_trainval2017.zip")).exists()
    mirror.damaged.clear()
    get_nsd()
    assert tree(root).items() <= tree(nsd).items()
    assert (root / STIMULI).exists()


@pytest.mark.parametrize("path", [DESIGN, TABLE, FIRST, STIMULI, COCO])
def test_a_web_page_is_not_taken_for_the_file(get_nsd, mirror, root, refusal, path):
    mirror.checksums, mirror.files[path] = False, b"<html>Please sign in</html>"
    assert f"{path} cannot be" in refusal(get_nsd)
    assert not (root / path).exists()


def test_osf_hashes_are_checked(get_things, mirror, root, refusal):
    mirror.damage("v1/resources/y63gw/providers/osfstorage/id-image_metadata.npy")
    assert "has the SHA256" in refusal(get_things, "official")
    assert not tree(root)


def test_a_missing_file_is_found_before_any_is_fetched(get_nsd, mirror, refusal):
    assert "betas_session03.nii.gz answers 404" in refusal(get_nsd, "--sessions=3")
    assert not mirror.sent


def test_osf_listings_that_do_not_fit(get_things, download, mirror, refusal):
    mirror.list_on_osf("crxs4", "googledrive", {"README": b"Moved"})
    assert "lists README. Expected sub-01.zip" in refusal(download, "things-eeg")
    mirror.files["v1/resources/crxs4/providers/googledrive/"] = b"<html>"
    assert "OSF's list of files" in refusal(download, "things-eeg")


def test_too_little_space_stops_it_at_the_start(get_nsd, mirror, refusal, monkeypatch):
    plain = (DESIGN, TABLE, MASK, FIRST, SECOND, STIMULI)
    # Every file would fit, if none had to be unpacked.
    free_space(monkeypatch, sum(len(mirror.files[name]) for name in (*plain, COCO)))
    assert "Make room" in refusal(get_nsd)
    assert not mirror.sent


def test_a_zip_file_waits_for_room_to_unpack(get_nsd, mirror, root, refusal, monkeypatch):
    mirror.files[COCO] = mirror.zipped(dict.fromkeys(LABELS, bytes(10**7)))
    free_space(monkeypatch, 15 * 10**6)
    assert "15.0 MB free, but 20.0 MB" in refusal(get_nsd)
    free_space(monkeypatch, 10**9)
    get_nsd()
    assert len(mirror.sent[COCO]) == 1
    assert (root / LABELS[1]).stat().st_size == 10**7


@pytest.mark.parametrize("name", [STIMULI, LABELS[1]])
@pytest.mark.parametrize("change", [lambda content: content[:-1], bytes.swapcase])
def test_a_different_file_is_never_overwritten(get_nsd, root, refusal, name, change):
    get_nsd()
    (root / name).write_bytes(changed := change((root / name).read_bytes()))
    os.utime(root / name, (0, 0))
    assert f"{root / name} is already there" in refusal(get_nsd)
    assert (root / name).read_bytes() == changed


def test_files_that_came_another_way_are_kept(get_nsd, mirror, root, nsd):
    shutil.copytree(nsd, root)
    get_nsd()
    assert list(mirror.sent) == [COCO]
    assert tree(root) == tree(nsd)


@pytest.mark.parametrize(
    "name", ["../../out", "annotations/../../out", "..\\..\\out", None]
)
def test_no_member_leaves_the_folder(get_nsd, mirror, root, tmp_path, refusal, name):
    members = dict.fromkeys([*LABELS, name or str(tmp_path / "out")], "{}")
    mirror.files[COCO] = mirror.zipped(members)
    assert "would lie outside" in refusal(get_nsd)
    assert list(tmp_path.iterdir()) == [root]
    assert set(tree(root)) == {DESIGN, TABLE}


def test_a_zip_file_must_have_the_labels(get_nsd, mirror, refusal):
    mirror.files[COCO] = mirror.zipped({LABELS[0]: "{}"})
    assert "lacks instances_val2017.json" in refusal(get_nsd)


def test_one_download_at_a_time(get_nsd, mirror, root, refusal):
    with Destination(root).locked():
        assert "Another download" in refusal(get_nsd)
    assert not mirror.requests


def test_files_reach_a_folder_on_another_disk(get_nsd, root, nsd, monkeypatch):
    def rename(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    monkeypatch.setattr(Path, "rename", rename)
    get_nsd()
    assert not list(root.rglob("*.part*"))
    assert_read_alike(root, nsd)


def test_a_terminal_shows_progress(get_nsd, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    console = Console(file=io.StringIO(), force_terminal=True, force_interactive=True)
    monkeypatch.setattr(rich, "_console", console)
    get_nsd()
    assert "Unpacking" in console.file.getvalue()
    assert f"[7/7] {STIMULI}" in console.file.getvalue()
