"""The tutorial's commands and the Python examples, run as printed but for fewer epochs."""

import csv
import json
import re
import shlex
from pathlib import Path

import pytest
import torch

from data_modules import backbones
from data_modules.readers import layouts
from hypbrena.cli import main
from hypbrena.tasks import Retrieval

DOCS = Path(__file__).parents[1] / "docs"
SHORTER = ["--trainer.max_epochs=5"]


def blocks(page, language):
    text = (DOCS / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def followed(tmp_path_factory):
    """The folder in which the tutorial was followed, as the working directory."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("tutorial"))
        for block in blocks("tutorial.md", "sh"):
            program, *arguments = shlex.split(block)
            assert program == "hypbrena"
            main([*arguments, *SHORTER] if "hypbrain-small" in arguments else arguments)
        yield folder


def test_the_tutorial_ends_in_ranked_images_and_the_python_examples_go_on_from_there(
    followed, tmp_path, monkeypatch
):
    with (followed / "runs/a/retrieved/sub-01.csv").open() as file:
        best = [row for row in csv.DictReader(file) if row["rank"] == "1"]
    hits = sum(row["image"] == row["response"] for row in best)
    assert hits / len(best) > 10 / len(list((followed / "my-data/images").iterdir()))
    assert (followed / "runs/a/retrieved/sub-01.png").exists()

    names = {}
    for block in blocks("python.md", "python"):
        exec(block, names)
    assert names["scores"].shape[1] == len(list((followed / "my-data/images").iterdir()))
    assert names["trainer"].callback_metrics["test/two_way"] > 0.6
    brain, image, *_ = names["embedded"]
    own = names["task"].embedded["sub-01"]
    torch.testing.assert_close([brain, image], [x[: len(brain)] for x in own[:2]])

    (tmp_path / "planted.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    checkpoint = torch.load(names["best"].best_model_path, weights_only=True)
    checkpoint["hyper_parameters"] = {
        "_instantiator": "lightning.pytorch.cli.instantiate_module",
        "encoder": {"class_path": "planted.Encoder"},
    }
    torch.save(checkpoint, tmp_path / "planted.ckpt")
    Retrieval.load_from_checkpoint(tmp_path / "planted.ckpt")
    assert not (tmp_path / "ran").exists()


def test_the_examples_of_an_encoder_a_layout_and_a_backbone_train_together(
    nsd_plain, fit, tmp_path, monkeypatch
):
    (tmp_path / "examples.py").write_text("\n".join(blocks("extending.md", "python")))
    monkeypatch.syspath_prepend(tmp_path)
    import examples

    monkeypatch.setattr(layouts, "LAYOUTS", (*layouts.LAYOUTS, examples.MyLab))
    monkeypatch.setitem(backbones.NAMED, "colours", examples.Colours())
    (betas := tmp_path / "lab/betas").mkdir(parents=True)
    (tmp_path / "lab/pictures").symlink_to(nsd_plain / "images")
    (betas / "sub-01.npy").symlink_to(nsd_plain / "sub-01/responses.npy")
    with (nsd_plain / "sub-01/trials.csv").open() as file:
        images = [row["image"] for row in csv.DictReader(file)]
    (betas / "sub-01.txt").write_text("\n".join(images))
    options = ["--model.encoder=examples.OneMap", "--data.backbone=colours"]
    base = ["--config=hypbrain-small", "--trainer.max_epochs=3"]
    run = fit(betas.parent, tmp_path / "run", *options, base=base)
    assert json.loads((run / "results.json").read_text())["mean"]["two_way"] > 0.65
