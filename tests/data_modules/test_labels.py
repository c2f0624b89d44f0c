import json
import shutil

import numpy as np
import pytest

from data_modules import BrainDataModule, InputError
from data_modules.labels import read_labels
from data_modules.readers import recognise


def labels(root, images, annotations=None):
    names, present = read_labels(recognise(root)(root), images, annotations)
    return [[names[i] for i in np.flatnonzero(row)] for row in present]


@pytest.fixture
def coco(tmp_path):
    """NSD id 5 is COCO's 900, and COCO has an image 5 too."""
    folder = tmp_path / "coco"
    folder.mkdir()
    (folder / "nsd_stim_info_merged.csv").write_text(
        ',cocoId,cocoSplit,cropBox,nsdId\n0,5,val2017,"(0, 0, 0.1, 0.1)",4\n'
        '1,900,train2017,"(0, 0, 0, 0)",5\n2,901,train2017,"(0, 0, 0, 0)",6\n'
    )
    categories = [{"id": 90, "name": "toothbrush"}, {"id": 1, "name": "person"}]
    for split, images, found in (
        ("train", [900, 901], [(900, 90)] * 2),
        ("val", [5], [(5, 1)]),
    ):
        content = {
            "images": [{"id": image} for image in images],
            "annotations": [
                {"image_id": i, "category_id": c, "segmentation": []} for i, c in found
            ],
            "categories": categories,
        }
        (folder / f"instances_{split}2017.json").write_text(json.dumps(content))
    return folder


def test_an_nsd_id_goes_through_the_table_to_its_coco_id(nsd, coco):
    assert labels(nsd, ["00005", "00004", "00006"], coco) == [
        ["toothbrush"],
        ["person"],
        [],
    ]
    assert read_labels(recognise(nsd)(nsd), ["00005"], coco).names == [
        "person",
        "toothbrush",
    ]


def test_a_missing_file_or_image_is_named_and_never_gives_an_empty_row(nsd, coco, tmp_path):
    root = shutil.copytree(
        nsd, tmp_path / "nsd", ignore=shutil.ignore_patterns("*.csv", "*2017.json")
    )
    with pytest.raises(InputError, match=r"lacks the NSD ids 00007"):
        labels(root, ["00007"], coco)
    path = coco / "instances_train2017.json"
    path.write_text(path.read_text().replace("901", "902"))
    with pytest.raises(InputError, match=r"train2017\.json lacks the COCO image 901"):
        labels(root, ["00005"], coco)
    (coco / "instances_val2017.json").unlink()
    with pytest.raises(
        InputError, match=r"instances_val2017\.json.*annotations_trainval2017\.zip"
    ):
        labels(root, ["00005"], coco)
    with pytest.raises(InputError, match=r"https://.*nsd_stim_info_merged\.csv"):
        labels(root, ["00005"])


def test_simulated_nsd_has_80_labels_and_the_plain_layout_the_same_ones(nsd, nsd_plain):
    raw, plain = (
        BrainDataModule(root, backbone="pixels", labels=True) for root in (nsd, nsd_plain)
    )
    assert (len(raw.shapes.labels), raw.shapes.tokens) == (80, 17)
    expected = [sorted(each) for each in labels(nsd, raw.image_names)]
    assert labels(nsd_plain, plain.image_names) == expected
    batch = next(iter(raw.train_dataloader()))
    assert batch.labels.tolist() == raw.label_table.present[batch.image].tolist()


def test_a_table_as_people_type_it(plain):
    text = "\ufeffMy labels\r\nImage;Labels\r\n00.PNG;Hot  dog | cat|\r\n"
    text += "01.png;\r\n\r\n00.png;ant\r\n"
    (plain / "labels.csv").write_bytes(text.encode())
    assert labels(plain, ["00.png", "01.png"]) == [["ant", "cat", "hot dog"], []]
    (plain / "labels.csv").write_bytes("image,labels\n00.png,caf\u00e9|cafe\u0301".encode())
    assert labels(plain, ["00.png"]) == [["caf\u00e9"]]
    with pytest.raises(InputError, match=r"no row for 02\.png"):
        labels(plain, ["02.png"])
    (plain / "labels.csv").unlink()
    with pytest.raises(InputError, match=r"labels\.csv is missing"):
        labels(plain, ["00.png"])


def test_cells_that_would_become_a_false_label_are_refused(plain):
    def read(first, second):
        text = f'image,labels\n00.png,"{first}"\n01.png,"{second}"'
        (plain / "labels.csv").write_text(text)
        return labels(plain, ["00.png", "01.png"])

    assert read("tench, Tinca", "cat") == [["tench, tinca"], ["cat"]]
    for cell in ("cat, dog", "dog;Cat"):
        with pytest.raises(InputError, match=r"line 3: .* several labels\. Join them by"):
            read("cat", cell)
    with pytest.raises(InputError, match="line 2: 'na' would count as a label"):
        read("NA", "cat")


def test_the_table_may_lie_below_the_given_folder_as_in_the_download(nsd, coco):
    (below := coco / "nsddata/experiments/nsd").mkdir(parents=True)
    shutil.move(coco / "nsd_stim_info_merged.csv", below)
    assert labels(nsd, ["00005"], coco) == [["toothbrush"]]


def test_one_mended_cell_does_not_excuse_the_others(plain):
    def read(*cells):
        rows = (f'{i:02d}.png,"{cell}"' for i, cell in enumerate(cells))
        (plain / "labels.csv").write_text("\n".join(["image,labels", *rows]))
        return labels(plain, ["01.png"])

    with pytest.raises(InputError, match=r"line 3: 'dog, bird' .* also line 4\."):
        read("cat|dog", "dog, bird", "bird, cat")
    assert read("maillot|cat", "maillot, tank suit") == [["maillot, tank suit"]]
