"""THINGS-EEG2's recordings and images, from its authors' projects on OSF."""

from collections.abc import Sequence

from data_modules.downloads.plan import GB, KB, MB, Item, Plan

SUBJECTS = range(1, 11)

TERMS = (
    "The recordings are under CC BY 4.0: cite doi:10.1016/j.neuroimage.2022.119754. "
    "See https://osf.io/3jk45/",
    "The images are for research only. They may not be used commercially or passed on, "
    "even if altered. Read their terms at https://osf.io/y63gw/",
)

_RAW = "https://files.osf.io/v1/resources/crxs4/providers/googledrive/"
_OFFICIAL = "https://files.de-1.osf.io/v1/resources/anp5v/providers/osfstorage/"
_IMAGES = "https://files.de-1.osf.io/v1/resources/y63gw/providers/osfstorage/"

_LAYOUTS = {
    "raw": (_RAW, "raw_data", 12.6 * GB, 1.5),
    "official": (_OFFICIAL, "preprocessed_data", 1.07 * GB, 1.1),
}
"""Each layout's listing, its folder, a subject's size, and the growth on unpacking."""


def plan(subjects: Sequence[int], layout: str = "raw") -> Plan:
    """The images, and the subjects' recordings: `raw`, or the `official` epochs."""
    metadata = "image_metadata.npy"
    items = [Item("images", _IMAGES, f"image_set/{metadata}", 657 * KB, metadata)]
    for name, size in ("test_images", 8.1 * MB), ("training_images", 655 * MB):
        items.append(Item("images", _IMAGES, f"image_set/{name}", size, f"{name}.zip", 1.1))
    url, folder, size, growth = _LAYOUTS[layout]
    for name in (f"sub-{number:02d}" for number in subjects):
        kind = f"{layout} EEG of {name}"
        items.append(Item(kind, url, f"{folder}/{name}", size, f"{name}.zip", growth))
    name = f"{folder.removesuffix('_data')} THINGS-EEG2"
    return Plan(items, TERMS, name, ("Preprocessed_data_250Hz",))
