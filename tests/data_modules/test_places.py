from pathlib import Path

import pytest

from data_modules.backbones import NAMED, find_backbone
from data_modules.places import anchored, unplaced


@pytest.mark.parametrize(
    "kind",
    ["file:", "blip2:", "blur:janus-pro:", "timm:local-dir:", "projected:open_clip:RN50/"],
)
@pytest.mark.parametrize("place", ["w.pt", "a/b:c", "~/w", "/w"])
def test_a_place_is_made_absolute_or_left_out(kind, place):
    whole = f"{kind}{Path.cwd() / Path(place).expanduser()}"
    assert anchored(kind + place) == anchored(whole) == whole
    assert unplaced(kind + place) == unplaced(whole) == unplaced(kind) == kind


def test_other_names_stay():
    others = ["timm:resnet18.a1_in1k", "timm:hf-hub:a/b", "open_clip:RN50/openai"]
    for name in [*NAMED, *others, "projected:clip-b16"]:
        for each in (name, f"blur:{name}"):
            assert anchored(each) == unplaced(each) == each


def test_a_folder_named_like_a_tag_is_not_taken_for_weights(tmp_path, monkeypatch):
    (tmp_path / "openai").mkdir()
    (tmp_path / "openai/notes.txt").touch()
    monkeypatch.chdir(tmp_path)
    assert find_backbone("clip-l14").identity()["weights"] == "openai"


@pytest.mark.parametrize("prefix", ["blur:", "projected:"])
def test_a_prefix_makes_another_backbone(prefix):
    plain, other = find_backbone("clip-b16"), find_backbone(f"{prefix}clip-b16")
    for one, another in ((plain, other), (other, plain)):
        recorded = one.identity() | {"layer": -1, "grid": 4}
        assert one.stands_in_for(recorded)
        assert not another.stands_in_for(recorded)


def test_a_blurred_resamplers_tokens_have_no_place_in_the_image():
    assert find_backbone("blur:clip-b16").on_a_grid
    assert not find_backbone("blur:ip-adapter-plus").on_a_grid
