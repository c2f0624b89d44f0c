"""A finished run on another machine: new responses, and any folder of images."""

import csv
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from data_modules import InputError
from hypbrena import Decoder
from hypbrena.cli import main
from hypbrena.search import best_matches
from tests.helpers import TINY, TINY_BRENA, TINY_LABELS, read_results, write_plain
from tests.recordings import write_stream

PIXELS = ["--data.backbone=pixels", "--trainer.max_epochs=1", "--trainer.accelerator=cpu"]
NARROW = [*PIXELS, "--model.encoder.width=16"]


def stored(run, subject="sub-01"):
    with np.load(run / "scores" / f"{subject}.npz") as file:
        return file["scores"], file["images"].tolist()


def retrieve(run, responses, *options):
    out = run.parent / "found.csv"
    main(["retrieve", str(run), f"--responses={responses}", f"--out={out}", *options])
    with out.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def elsewhere(run, root, subject, cache):
    """The run, the subject's files and the test images, with all else deleted."""
    there = root.parent / "another machine"
    gallery = there / "galería"
    gallery.mkdir(parents=True)
    for name in stored(run, subject)[1]:
        shutil.copy(next(root.rglob(name)), gallery)
    (gallery / ".DS_Store").write_bytes(b"\0")
    moved = shutil.move(run, there / "run"), shutil.move(root / subject, there / "new")
    shutil.rmtree(root)
    shutil.rmtree(cache)
    return *moved, gallery


@pytest.mark.parametrize(
    "base",
    [
        pytest.param([*TINY, "--refit=true"], id="hypbrain"),
        pytest.param([*TINY_BRENA, "--data.grid=2", "--data.tokens=[0,2,3]"], id="brena"),
        pytest.param(["--config=ridge", *PIXELS], id="ridge"),
        pytest.param(["--config=ubp", *NARROW], id="ubp"),
        pytest.param(
            ["--config=mindeye", *NARROW, "--model.encoder.hidden=16"], id="mindeye"
        ),
    ],
)
def test_the_test_responses_get_the_runs_own_scores(
    fit, nsd_plain, tmp_path, cache, capsys, monkeypatch, base
):
    monkeypatch.setattr("hypbrena.decoder._ROWS", 7)
    root = shutil.copytree(nsd_plain, tmp_path / "data")
    run = fit(root, tmp_path / "run", base=base)
    run, new, gallery = elsewhere(run, root, "sub-02", cache)
    scores, images = stored(run, "sub-02")
    options = [f"--gallery={gallery}", "--subject=2", f"--trials={new / 'trials.csv'}"]
    rows = retrieve(run, new / "responses.npy", *options, "--split=test", "--top=999")
    found = np.full_like(scores, np.nan)
    for row in rows:
        found[images.index(row["response"]), images.index(row["image"])] = row["score"]
    np.testing.assert_allclose(found, scores, atol=1e-4)
    own = read_results(run)["subjects"]["sub-02"]
    ranks = np.array([int(row["rank_of_shown"]) for row in rows if row["rank"] == "1"])
    assert np.mean(ranks == 1) == pytest.approx(own["brain_to_image_top1"])
    said = capsys.readouterr().out
    assert f"two-way {100 * own['two_way']:.1f} %" in said
    assert "not test scores" not in said
    assert {row["data"] for row in rows} == {"simulated"}
    assert Image.open(run.parent / "found.png").height > 1000


def test_so_does_a_continuous_recording(fit, tmp_path, cache):
    write_stream(root := tmp_path / "data", images=30)
    run = fit(root, tmp_path / "run", base=TINY_BRENA)
    run, new, gallery = elsewhere(run, root, "sub-01", cache)
    decoder = Decoder(run)
    responses = decoder.embed_responses(new, split="test")
    scores = decoder.scores(responses, decoder.embed_images(gallery))
    np.testing.assert_allclose(scores.cpu(), stored(run)[0], atol=1e-4)


@pytest.fixture(scope="module")
def small(fit, tmp_path_factory):
    root = write_plain(tmp_path_factory.mktemp("small") / "data")
    return fit(root, root.parent / "run"), root


@pytest.fixture
def run(small, tmp_path):
    return shutil.copytree(small[0], tmp_path / "run")


def test_unnamed_responses_any_gallery_and_names_that_stay_text(small, run, tmp_path):
    (gallery := tmp_path / "new/inside").mkdir(parents=True)
    for i, name in enumerate(["../=1+1.png", "$x^$ é.PNG", "b.png"]):
        shutil.copy(small[1] / f"images/0{i}.png", gallery / name)
    np.save(tmp_path / "new.npy", np.random.default_rng(0).normal(size=(2, 6)))
    rows = retrieve(run, tmp_path / "new.npy", f"--gallery={gallery.parent}")
    assert [row["response"] for row in rows] == 3 * ["row 1"] + 3 * ["row 2"]
    names = {"'=1+1.png", "inside/$x^$ é.PNG", "inside/b.png"}
    assert {row["image"] for row in rows} == names
    assert {row["rank_of_shown"] for row in rows} == {""}


def test_earlier_answers_are_kept_and_training_images_are_pointed_out(
    small, run, capsys, refusal
):
    root = small[1]
    command = ["retrieve", str(run), f"--responses={root / 'sub-01'}"]
    command += [f"--gallery={root / 'images'}"]
    main(command)
    main(command)
    assert "30 of those images were used in training" in capsys.readouterr().out
    written = sorted(path.name for path in (run / "retrieved").iterdir())
    assert written == ["sub-01-2.csv", "sub-01-2.png", "sub-01.csv", "sub-01.png"]
    assert "exists already" in refusal(main, [*command, f"--out={run / 'metrics.csv'}"])


def test_from_python_arrays_and_lists_of_files_give_the_same(small):
    run, root = small
    scores, images = stored(run)
    trials = np.load(root / "sub-01/responses.npy")[[*range(30, 40), *range(70, 80)]]
    decoder, files = Decoder(run), [root / "images" / name for name in images]
    responses = decoder.embed_responses(trials, images=2 * images, sessions=[1] * 20)
    found = decoder.scores(responses, decoder.embed_images(files))
    np.testing.assert_allclose(found.cpu(), scores, atol=1e-5)
    best = [each.matches[0][0] for each in decoder.rank(responses, files, top=1)]
    assert best == [str(files[i]) for i in scores.argmax(1)]
    ranks = [each.rank_of_shown for each in decoder.rank(responses, files)]
    assert ranks == (scores >= scores.diagonal()[:, None]).sum(1).tolist()
    with pytest.raises(InputError, match="given as Embeddings"):
        decoder.rank(responses, responses)
    with pytest.raises(InputError, match="A file takes"):
        decoder.embed_responses(trials, split="test")


def test_a_label_run_ranks_labels(fit, plain, tmp_path, refusal):
    run = fit(plain, tmp_path / "run", base=TINY_LABELS)
    new = plain / "sub-01"
    assert "no gallery" in refusal(retrieve, run, new, f"--gallery={plain / 'images'}")
    rows = retrieve(run, new, "--split=test", "--top=1")
    logits = [float(row["logit"]) for row in rows]
    np.testing.assert_allclose(logits, stored(run)[0].max(1), atol=1e-5)


def test_own_features_serve_a_new_gallery(fit, plain, tmp_path, refusal):
    random, names = np.random.default_rng(0), [f"{i:02d}.png" for i in range(40)]
    features = {name: random.normal(size=(2, 5)) for name in names}
    np.savez(tmp_path / "own.npz", **features)
    run = fit(plain, tmp_path / "run", f"--data.backbone=file:{tmp_path / 'own.npz'}")
    (tmp_path / "own.npz").unlink()
    options = [f"--gallery={plain / 'images'}", f"--backbone=file:{tmp_path / 'new.npz'}"]
    np.savez(tmp_path / "new.npz", **{name: x[0] for name, x in features.items()})
    assert "had (2, 5)" in refusal(retrieve, run, plain / "sub-01", *options)
    np.savez(tmp_path / "new.npz", **features, other=np.ones((2, 5)))
    rows = retrieve(run, plain / "sub-01", *options, "--split=test", "--top=40")
    right = [float(row["score"]) for row in rows if row["image"] == row["response"]]
    np.testing.assert_allclose(right, stored(run)[0].diagonal(), atol=1e-5)


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ("--subject=3", "the run has sub-01"),
        ("--gallery=nowhere", "nowhere is not a folder"),
        ("--gallery={root}/sub-01", "holds no image"),
        ("--responses={root}/labels.csv", "labels.csv"),
        ("--backbone=clip-b32", "not the one that the run was trained with"),
        ("--top=0", "--top is 0"),
    ],
)
def test_bad_input(small, run, refusal, option, expected):
    root = small[1]
    options = [f"--gallery={root / 'images'}", option.format(root=root)]
    assert expected in refusal(retrieve, run, root / "sub-01", *options)


@given(st.integers(1, 30), st.integers(1, 30), st.integers(1, 40), st.integers(0, 99))
def test_searching_in_parts_is_sorting_the_whole(columns, size, top, seed):
    random = np.random.default_rng(seed)
    scores = random.integers(0, 9, (4, columns)).astype(float)
    own = random.integers(-1, columns, 4)
    right = scores[range(4), own]
    parts = torch.tensor(scores).split(size, 1)
    best, where, ranks = best_matches(parts, top, torch.tensor(own), torch.tensor(right))
    np.testing.assert_equal(best.numpy(), -np.sort(-scores)[:, :top])
    np.testing.assert_equal(np.take_along_axis(scores, where.numpy(), 1), best.numpy())
    np.testing.assert_equal(ranks.numpy(), (scores >= right[:, None]).sum(1) * (own >= 0))


def test_a_table_may_name_the_gallerys_folder(fit, plain, tmp_path):
    run, table = fit(plain, tmp_path / "run"), tmp_path / "trials.csv"
    table.write_text("\n".join(["image", *2 * [f"images/{i:02d}.png" for i in range(40)]]))
    options = [f"--gallery={plain / 'images'}", f"--trials={table}"]
    rows = retrieve(run, plain / "sub-01/responses.npy", *options)
    assert all(row["rank_of_shown"] for row in rows)


def test_a_name_that_is_not_utf8_is_written_with_escapes(fit, plain, tmp_path):
    run, gallery = fit(plain, tmp_path / "run"), tmp_path / "gallery"
    gallery.mkdir()
    shutil.copy(plain / "images/00.png", gallery / os.fsdecode(b"caf\xe9.png"))
    rows = retrieve(run, plain / "sub-01/responses.npy", f"--gallery={gallery}")
    assert {row["image"] for row in rows} == {"caf\\udce9.png"}


def test_a_backbone_is_named_as_it_was_for_training(fit, plain, tmp_path):
    options = ["--config=ubp", "--data.backbone=pixels", "--trainer.max_epochs=1"]
    run = fit(plain, tmp_path / "run", base=options)
    options = [f"--gallery={plain / 'images'}", "--backbone=pixels", "--split=test"]
    rows = retrieve(run, plain / "sub-01", *options, "--top=40")
    right = [float(row["score"]) for row in rows if row["image"] == row["response"]]
    np.testing.assert_allclose(right, stored(run)[0].diagonal(), atol=1e-5)


def test_a_gallery_of_other_images_in_folders_is_captioned_and_not_scored(
    fit, plain, tmp_path, capsys, monkeypatch
):
    run, captions = fit(plain, tmp_path / "run"), []
    (folder := tmp_path / "gallery/a folder with a long name").mkdir(parents=True)
    for name in ("dog.png", "cat.png"):
        Image.new("RGB", (8, 8), len(name) * ord(name[0])).save(folder / name)
    monkeypatch.setattr(
        "PIL.ImageDraw.ImageDraw.text", lambda _, xy, text, *a, **k: captions.append(text)
    )
    retrieve(run, plain / "sub-01", f"--gallery={folder.parent}", "--subject=1")
    assert "none of the images shown, such as 00.png" in capsys.readouterr().out
    assert {"dog.png", "cat.png", "00.png"} < {text.split("\n")[0] for text in captions}


def test_copies_of_an_image_are_one_candidate_under_either_name(
    fit, plain, tmp_path, monkeypatch
):
    monkeypatch.setattr("hypbrena.decoder._ROWS", 3)
    images, table = plain / "images", plain / "sub-01/trials.csv"
    for i in range(30, 40):
        shutil.copy(images / f"{i}.png", images / f"{i}b.png")
    table.write_text(table.read_text().replace(".png,test", "b.png,test", 10))
    run = fit(plain, tmp_path / "run", base=["--config=ridge", *PIXELS])
    decoder, (scores, _) = Decoder(run), stored(run)
    responses = decoder.embed_responses(plain / "sub-01", split="test")
    for pattern in ("3*.png", "3?b.png"):
        found = decoder.rank(responses, sorted(images.glob(pattern)), top=99)
        ranks = (scores >= scores.diagonal()[:, None]).sum(1)
        assert [each.rank_of_shown for each in found] == ranks.tolist()
        best = [int(Path(name).name[:2]) - 30 for name, _ in found[0].matches]
        assert best == (-scores[0]).argsort().tolist()
