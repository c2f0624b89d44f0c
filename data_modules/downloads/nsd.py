"""The fewest files of the Natural Scenes Dataset, in its authors' tree."""

from collections.abc import Iterator, Sequence

from data_modules.downloads.plan import GB, KB, MB, Item, Plan
from data_modules.errors import check_range

SESSIONS = {1: 40, 2: 40, 3: 32, 4: 30, 5: 40, 6: 32, 7: 40, 8: 30}
"""How many sessions each subject completed."""

ROIS = (
    "prf-visualrois",
    "streams",
    "floc-faces",
    "floc-bodies",
    "floc-places",
    "floc-words",
    "Kastner2015",
    "HCP_MMP1",
)

TERMS = (
    "NSD is for research and education only. Neither it nor any part of it may be sold or "
    "passed on. Publications must cite doi:10.1038/s41593-021-00962-x and acknowledge NSF "
    "IIS-1822683 and IIS-1822929.",
    "Read its terms at https://cvnlab.slite.page/p/IB6BSeW_7o/Terms-and-Conditions and "
    "fill in its access form at https://forms.gle/xue2bCdM9LaFNMeb7",
    "The labels are COCO's, under the terms at https://cocodataset.org",
)

_BUCKET = "https://natural-scenes-dataset.s3.amazonaws.com"
_LABELS = Item(
    "COCO's labels",
    "http://images.cocodataset.org/annotations/annotations_trainval2017.zip",
    "annotations",
    250 * MB,
    unpacks_to=2,
    members=("instances_train2017.json", "instances_val2017.json"),
)


def _item(kind: str, path: str, size: float) -> Item:
    return Item(kind, f"{_BUCKET}/{path}", path, size)


def _subject(number: int, sessions: int, rois: bool) -> Iterator[Item]:
    name = f"subj{number:02d}"
    masks = f"nsddata/ppdata/{name}/func1pt8mm/roi"
    yield _item("regions", f"{masks}/nsdgeneral.nii.gz", 100 * KB)
    for roi in ROIS if rois else ():
        yield _item("regions", f"{masks}/{roi}.nii.gz", 100 * KB)
        yield _item("regions", f"nsddata/freesurfer/{name}/label/{roi}.mgz.ctab", KB)
    betas = f"nsddata_betas/ppdata/{name}/func1pt8mm/betas_fithrf_GLMdenoise_RR"
    for session in range(1, min(sessions, SESSIONS[number]) + 1):
        path = f"{betas}/betas_session{session:02d}.nii.gz"
        yield _item(f"betas of {name}", path, 435 * MB)


def plan(subjects: Sequence[int], sessions: int = 40, rois: bool = False) -> Plan:
    """The subjects' first `sessions` sessions, or all of a subject who has fewer."""
    check_range("--sessions", sessions, 1, max(SESSIONS.values()))
    tables = "nsddata/experiments/nsd"
    items = [
        _item("design and image table", f"{tables}/nsd_expdesign.mat", 260 * KB),
        _item("design and image table", f"{tables}/nsd_stim_info_merged.csv", 11 * MB),
        _LABELS,
        *(item for number in subjects for item in _subject(number, sessions, rois)),
        # Last, so that a first download cannot be trained on while sessions are missing.
        _item("images", "nsddata_stimuli/stimuli/nsd/nsd_stimuli.hdf5", 39.6 * GB),
    ]
    return Plan(items, TERMS)
