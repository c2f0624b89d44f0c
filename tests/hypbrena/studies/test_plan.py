import pytest
import torch

from data_modules.backbones import NAMED
from data_modules.errors import InputError
from hypbrena.studies import dry_run
from hypbrena.studies.parsing import experiment
from hypbrena.studies.subject_groups import groups

PRESENT = ["sub-01", "sub-02", "sub-05"]


def configs(plan):
    return [experiment(job.options).config for job in plan.jobs]


def test_subjects_make_runs():
    def made(mode, wanted=None):
        return [
            "".join(s[-1] for s in g.subjects) + "/" + "".join(s[-1] for s in g.others)
            for g in groups(mode, wanted, PRESENT)
        ]

    assert made("together") == ["125/"]
    assert (made("everyone", 5), made("everyone", "1,2")) == (["5/12"], ["12/"])
    assert made("each", "1,5") == ["1/", "5/"]
    assert made("leave-one-out") == ["1/25", "2/15", "5/12"]
    assert made("new", "1,2") == ["1/2", "2/1"]
    assert made("new", 2) == ["2/15"]
    assert made(["1", ["2", "5"]], "1,2") == ["1/", "2/"]
    for faulty, expected in ((["1", "1,2"], "each once"), ("every", "Write together")):
        with pytest.raises(InputError, match=expected):
            made(faulty)


def test_equal_settings_share_their_runs(planned):
    text = """
    seeds: [0, 1]
    subjects: [1, 2]
    config: brena
    grid: {k: {default: {}, seven: {model.objective.top_k: 7}}}
    rows: {ridge: {config: ridge}}
    """
    plan = planned(text)
    default, seven, ridge = plan.study.parts[0].rows
    assert default.runs == seven.runs
    assert (len(default.runs), len(ridge.runs), len(plan.jobs)) == (4, 2, 6)


def test_later_options_win_and_a_replaced_level_says_so(planned, tmp_path):
    (small := tmp_path / "small.yaml").write_text("data: {grid: 1, layer: 3, n_way: 4}")
    text = """
    config: hypbrain
    options: {data: {grid: 2, layer: 2, n_way: 2, repeats: 2}}
    grid: {depth: {deep: {data.layer: 9, data.n_way: 9}}}
    """
    plan = planned(text, ("config", str(small)), ("data.n_way", "5"))
    (config,) = configs(plan)
    assert [config.data[k] for k in ("repeats", "grid", "layer", "n_way")] == [2, 1, 9, 5]
    assert plan.study.parts[0].rows[0].label == "deep [n_way=5]"


def test_names_show_what_has_replaced_a_presets_lines(planned):
    text = """
    grid:
      method: {c1: {config: hypbrain-c1}, flat: {config: eucbrain}, GA: {config: nice-ga}}
      model.lr: [1e-3, 2e-3]
    """
    pairs = [("config", "hypbrain-small"), ("model.space.curvature", "0.5")]
    (part,) = planned(text, *pairs, ("model.lr", "0.001")).study.parts
    assert [row.label for row in part.rows[::2]] == [
        "c1 [curvature=0.5], lr 1e-3",
        "flat [width=64, hidden=128], lr 1e-3",
        "GA, lr 1e-3",
    ]
    assert part.rows[-1].label == "GA, lr 2e-3 [lr=0.001]"
    assert part.numeric is None
    assert "model.lr" in part.replaced


def test_other_models_get_the_first_ones_data_and_targets(planned, tmp_path):
    (tmp_path / "own.yaml").write_text("extends: ridge\ndata: {sessions: 1}")
    text = """
    config: hypbrain-small
    grid:
      targets: {pixels: {data.backbone: pixels}, usual: {}}
      method: {ours: {}, NICE: {config: nice}}
    rows:
      UBP: {config: ubp}
      own: {config: own.yaml, data.backbone: clip-b16}
    """
    plan = planned(text)
    assert [(c.data.backbone, c.data.sessions, c.data.channels) for c in configs(plan)] == [
        *[("pixels", None, None)] * 2,
        *[("dinov2-small", None, None)] * 2,
        ("blur:pixels", None, None),
        ("clip-b16", 1, None),
    ]
    assert plan.study.parts[0].notes == [
        "Data or targets differ from the reference row's: data.grid is 0, not 4, for "
        "pixels, NICE / usual, NICE / UBP / own; data.backbone is blur:pixels, not pixels, "
        "for UBP; data.backbone is clip-b16, not pixels, for own; data.sessions is 1, "
        "not null, for own."
    ]


def test_a_small_preset_leaves_each_row_its_model(planned):
    text = """
    config: hypbrain
    grid: {config: [hypbrain-mlp, mindeye, ridge]}
    """
    pairs = [("config", "hypbrain-small"), ("model.space", "Lorentz"), ("model.lr", "0.5")]
    ours, mindeye, ridge = configs(planned(text, *pairs))
    encoder = ours.model.init_args.encoder.init_args
    assert (encoder.width, encoder.attention) == (64, False)
    assert mindeye.model.init_args.space.class_path.endswith("Flat")
    assert (mindeye.model.init_args.lr, mindeye.model.init_args.weight_decay) == (0.5, 0.01)
    assert ridge.model.class_path.endswith("Ridge")
    assert ridge.data.backbone == ours.data.backbone == "dinov2-small"


def test_names_stay_inside_the_folder_and_apart(planned, tmp_path):
    plan = planned("rows: {../A: {data.grid: 1}, a: {data.grid: 2}, 脳: {data.grid: 3}}")
    names = [job.run.path.relative_to(tmp_path / "out").parts[1] for job in plan.jobs]
    assert names == ["a", "a-2", "row"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("grid: {model.encoder.widht: [1]}", "No model in this study has the option"),
        ("grid: {data.batch_size: [2, 1]}", "row 'batch_size 1'"),
        ("options: {data.gird: 1}", "data.gird"),
        ("config: hypbrian", "not a preset"),
        ("subjects: [3]", "Unknown subject"),
        ("options: {seed_everything: 1}", "--seeds"),
        ("options: {trainer.devices: auto}", "number of devices"),
        ("tuning: true\noptions: {test: true}", "validation only"),
        ("grid: {config: [hypbrain, hypbrain-labels]}", "separate `parts`"),
        ("published: mine", "No published table"),
        (f"subjects: each\nseeds: {list(range(4000))}", "limit is 10,000"),
    ],
    ids=lambda text: text[:30],
)
def test_faulty_options_are_refused_before_any_run(
    study, refusal, tmp_path, text, expected
):
    assert expected in refusal(study, text)
    assert not (tmp_path / "out").exists()


def test_a_dry_run_writes_nothing_and_foresees_the_disk(study, capsys, cache):
    def megabytes(words, after):
        number, unit = words.partition(after)[2].split()[:2]
        assert unit == "MB"
        return float(number)

    text, wide = "subjects: [1]\nseeds: [0, 1]", "--data.voxels=5000"
    out = study(text, wide, "--dry-run")
    said = " ".join(capsys.readouterr().out.split())
    assert "MB mine/sub-01-seed1" in said
    assert not out.exists()
    study(text, wide)
    for found, files in (
        # While a checkpoint is written, the two before it are there too.
        ("need about", [*out.rglob("*.ckpt"), *2 * [next(out.rglob("last.ckpt"))]]),
        ("take about", cache.rglob("*.npy")),
    ):
        taken = sum(file.stat().st_size for file in files) / 1e6
        assert megabytes(said, found) == pytest.approx(taken, rel=0.15)


@pytest.mark.parametrize("name", ["clip-b32", "dino-b16", "dinov2-small", "dinov2-base"])
def test_backbones_outputs_are_their_libraries(name):
    import open_clip
    import timm

    backbone, (_, side, width) = NAMED[name], dry_run.OUTPUTS[name]
    if name.startswith("clip"):
        config = open_clip.get_model_config(backbone.name.partition("/")[0])["vision_cfg"]
        assert (config["image_size"] // config["patch_size"], config["width"]) == (
            side,
            width,
        )
    else:
        with torch.device("meta"):
            network = timm.create_model(backbone.name, img_size=224)
        assert (network.patch_embed.grid_size[0], network.embed_dim) == (side, width)
