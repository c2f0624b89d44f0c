"""What is asked for, and what the user is shown first."""

import subprocess
import sys

import pytest

from data_modules.downloads import nsd, things_eeg


def names(plan):
    return [item.path.split("/")[-1] for item in plan.items]


def test_each_subject_gets_the_sessions_they_have():
    kinds = [item.kind for item in nsd.plan([1, 3, 8]).items]
    assert [kinds.count(f"betas of subj0{n}") for n in (1, 2, 3, 8)] == [40, 0, 32, 30]
    kinds = [item.kind for item in nsd.plan([1, 8], sessions=37).items]
    assert [kinds.count(f"betas of subj0{n}") for n in (1, 8)] == [37, 30]


def test_other_regions_come_with_their_names():
    added = set(names(nsd.plan([2], rois=True))) - set(names(nsd.plan([2])))
    assert {"streams.nii.gz", "streams.mgz.ctab"} <= added
    assert len(added) == 2 * len(nsd.ROIS)


def test_things_eeg_is_the_images_and_a_file_a_subject():
    images = ["image_metadata.npy", "test_images", "training_images"]
    assert names(things_eeg.plan([2, 10])) == [*images, "sub-02", "sub-10"]


@pytest.mark.parametrize(
    ("dataset", "total", "terms"),
    [("nsd", "57.3 GB", "forms.gle"), ("things-eeg", "13.3 GB", "research only")],
)
def test_nothing_is_requested_until_the_terms_are_accepted(
    download, mirror, root, capsys, dataset, total, terms
):
    with pytest.raises(SystemExit, match="2"):
        download(dataset, accept=False)
    shown = capsys.readouterr()
    assert total in shown.out
    assert terms in shown.out
    assert "--accept-terms" in shown.err
    assert not mirror.requests
    assert not root.exists()


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--subjects=9", "--subjects is '9'. Set it to numbers from 1 to 8"),
        ("--sessions=0", "--sessions is 0"),
        ("--mirror=folder", "starts with http://"),
    ],
)
def test_bad_options_are_refused(download, mirror, root, refusal, option, message):
    assert message in refusal(download, "nsd", option)
    assert not mirror.requests
    assert not root.exists()


def test_the_command_line_loads_nothing_heavy():
    code = "import sys, hypbrena.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True, timeout=60)
    assert not {"h5py", "numpy", "requests", "torch"} & set(loaded.split())
