import pytest

from data_modules import BrainDataModule, InputError
from hypbrena.fitting.configs import arrange, check_yaml, presets
from hypbrena.fitting.experiment import Experiment


def test_yaml_as_people_type_it(plain, tmp_path):
    root = plain.rename(tmp_path / "mes données")
    text = (
        "\ufeff# A title\n\nmodel :\n    lr:   2e-4  \n\ndata.subjects: 01\n"
        f"data:\n  root: {root}\n"
    )
    (tmp_path / "à moi.yaml").write_text(text, encoding="utf-8", newline="\r\n")
    arguments = arrange(["--config", str(tmp_path / "à moi.yaml")])
    experiment = Experiment(arguments.argv, BrainDataModule)
    assert experiment.new_task().lr == 0.0002
    assert list(experiment.data.selection.tables) == ["sub-01"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model.lr: 1\nmodel: {lr: 2}", "line 2: model.lr is set twice"),
        ("model:\n  lr: 1\n  init_args: {lr: 2}", "line 3: .*lr is set twice"),
        ("data: 3", "line 1: data must hold settings"),
        ("trainer:\n- max_epochs: 1", "line 1: trainer must hold settings"),
        ("Data:\n  root: a", "line 1: Data has capitals. Write data"),
        ("data:\n  Root: a", "line 2: data.Root has capitals. Write data.root"),
        ("data:\n  root:a", "line 2: 'root:a' is not a setting"),
        ("model:\n  lr = 1", "line 2: 'lr = 1' is not a setting"),
        ("model:\n\u00a0\u00a0lr: 1", "line 2 has no-break spaces"),
        ("model:\n  lr:\u00a01", "line 2 has no-break spaces"),
        ("My run\nmodel:\n  lr: 1", "start a title or a comment with #"),
        pytest.param("#" * 1_000_001, "the limit is 1,000,000", id="large"),
        pytest.param("a: " + "[" * 600, "cannot be read as YAML", id="deep"),
    ],
)
def test_a_slip_gets_its_cause_named(tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=message):
        check_yaml(tmp_path / "a.yaml")


def test_lists_of_classes_and_their_own_arguments_are_no_slips(tmp_path):
    (tmp_path / "a.yaml").write_text(
        "trainer: {callbacks: [{class_path: A}, {class_path: B}]}\n"
        "model: {encoder: {init_args: {F1: 8}}}"
    )
    assert check_yaml(tmp_path / "a.yaml")["model.encoder.init_args.F1"] == "8"
    assert all(map(check_yaml, presets().values()))


@pytest.mark.parametrize("null", ["null", "~", "NULL"])
def test_null_names_nothing(null, tmp_path):
    file = tmp_path / "a.yaml"
    file.write_text(f"extends: {null}\nbase: {null}\ndata: {{root: {null}}}")
    assert arrange([f"--config={file}", "--data.root=x"]).base is None
    with pytest.raises(InputError, match="No data was named"):
        arrange([f"--config={file}"])
