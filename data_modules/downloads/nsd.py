"""The fewest files of the Natural Scenes Dataset, in its authors' tree."""

from collections.abc import Iterator, Sequence

from data_modules.downloads.plan import GB, KB, MB, Item, Plan
from data_modules.errors import check_range
from data_modules.readers.nsd import paths
from data_modules.readers.nsd.rois import GENERAL, STANDARD

SESSIONS = {1: 40, 2: 40, 3: 32, 4: 30, 5: 40, 6: 32, 7: 40, 8: 30}
"""How many sessions each subject completed."""

ROIS = (*STANDARD, "Kastner2015", "HCP_MMP1")

TERMS = (
    "NSD is for research and education only. Neither it nor any part of it may be sold or "
    "passed on. Publications must cite doi:10.1038/s41593-021-00962-x and acknowledge NSF "
    "IIS-1822683 and IIS-1822929.",
    "Read its terms at https://cvnlab.slite.page/p/IB6BSeW_7o/Terms-and-Conditions and "
    "fill in its access form at https://forms.gle/xue2bCdM9LaFNMeb7",
    "The labels are COCO's, under the terms at https://cocodataset.org",
)

_LABELS = Item(
    "COCO's labels",
    paths.COCO_ADDRESS,
    "annotations",
    250 * MB,
    unpacks_to=2,
    members=("instances_train2017.json", "instances_val2017.json"),
)


def _item(kind: str, path: str, size: float) -> Item:
    return Item(kind, f"{paths.ADDRESS}/{path}", path, size)


def _subject(number: int, sessions: int, rois: bool) -> Iterator[Item]:
    yield _item("regions", paths.ROI.format(number, GENERAL), 100 * KB)
    for roi in ROIS if rois else ():
        yield _item("regions", paths.ROI.format(number, roi), 100 * KB)
        yield _item("regions", paths.LABELS.format(number, roi), KB)
    betas = f"{paths.BETAS.format(number)}/{paths.VERSIONS[0]}"
    for session in range(1, min(sessions, SESSIONS[number]) + 1):
        path = f"{betas}/{paths.SESSION.format(session)}"
        yield _item(f"betas of subj{number:02d}", path, 435 * MB)


def plan(subjects: Sequence[int], sessions: int = 40, rois: bool = False) -> Plan:
    """The subjects' first `sessions` sessions, or all of a subject who has fewer."""
    check_range("--sessions", sessions, 1, max(SESSIONS.values()))
    items = [
        _item("design and image table", paths.DESIGN, 260 * KB),
        _item("design and image table", paths.TABLE, 11 * MB),
        _LABELS,
        *(item for number in subjects for item in _subject(number, sessions, rois)),
        # Last, so that a first download cannot be trained on while sessions are missing.
        _item("images", paths.STIMULI, 39.6 * GB),
    ]
    return Plan(items, TERMS, "raw NSD")
