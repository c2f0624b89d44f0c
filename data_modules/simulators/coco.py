"""Labels for simulated pictures, as NSD's table and COCO's annotations hold them."""

import csv
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from data_modules.files import with_folder, write_json, write_text
from data_modules.readers.nsd.paths import TABLE

_SKIPPED = (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)
_CATEGORIES = [number for number in range(1, 91) if number not in _SKIPPED]


def labels_of(picture: np.ndarray) -> list[int]:
    """The COCO category ids of a picture: each stands for a strong colour in one place.

    Each of the last 32 never occurs, as rare categories do not in a small sample.
    """
    cells = picture.reshape(4, len(picture) // 4, 4, -1, 3).mean((1, 3)).ravel()
    return [_CATEGORIES[i] for i in np.flatnonzero(cells > 190)]


def write_coco(
    root: Path, count: int, shared: Iterable[int], picture: Callable[[int], np.ndarray]
) -> None:
    """Write NSD's table and `annotations/` for the NSD ids below `count`."""
    categories = [
        {"id": number, "name": f"thing {number}", "supercategory": f"kind {i % 12}"}
        for i, number in enumerate(_CATEGORIES)
    ]
    # A COCO id is also some other image's NSD id, so mixing them up gives wrong labels.
    rows = [
        (i, int(count) - 1 - i, "train2017" if i % 7 else "val2017") for i in range(count)
    ]
    for split in ("train2017", "val2017"):
        own = [(nsd_id, coco_id) for nsd_id, coco_id, side in rows if side == split]
        content = {
            "images": [{"id": coco_id, "width": 640, "height": 480} for _, coco_id in own],
            "annotations": [
                {"image_id": coco_id, "category_id": number, "bbox": [0, 0, 640, 480]}
                for nsd_id, coco_id in own
                for number in labels_of(picture(nsd_id))
            ],
            "categories": categories,
        }
        write_json(root / "annotations" / f"instances_{split}.json", content)
    test = set(shared)
    with with_folder(root / TABLE).open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["", "cocoId", "cocoSplit", "cropBox", "nsdId", "shared1000"])
        writer.writerows(
            [i, n, side, (0, 0, 0.125, 0.125), i, i in test] for i, n, side in rows
        )


def write_label_table(
    path: Path, ids: Iterable[int], picture: Callable[[int], np.ndarray]
) -> None:
    """Write the same labels as the plain layout's `labels.csv`."""
    rows = [
        f"{i:05d}.png," + "|".join(f"thing {number}" for number in labels_of(picture(i)))
        for i in ids
    ]
    write_text(path, "\n".join(["image,labels", *rows]) + "\n")
