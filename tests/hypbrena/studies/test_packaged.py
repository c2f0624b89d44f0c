import csv

import pytest

from data_modules.simulators.things_eeg import SimulatedThingsEEG
from data_modules.simulators.things_layouts import write_things_eeg
from hypbrena.cli import main
from hypbrena.studies.folder import Study
from hypbrena.studies.spec import packaged
from tests.helpers import read_results


@pytest.fixture(scope="module")
def eeg(tmp_path_factory):
    simulation = SimulatedThingsEEG((1, 2), concepts=2, test_images=6, test_repeats=2)
    write_things_eeg(simulation, root := tmp_path_factory.mktemp("eeg"), "nice")
    return root


@pytest.mark.usefixtures("unsized")
@pytest.mark.parametrize("name", packaged())
def test_each_runs_to_its_tables(name, fmri, eeg, tmp_path, reports, monkeypatch):
    # No table needs what a run keeps for its figures.
    monkeypatch.setattr("hypbrena.report.publish.gather", lambda *_: None)
    small = ["--data.backbone=pixels", "--trainer.max_epochs=1", "--model.encoder.hidden=8"]
    small += [f"--data.grid={4 if name == 'brena-sub-features' else 0}"]
    if name.startswith("brena"):
        small += [f"--data.root={eeg}", "--data.window=0,0.04"]
    else:
        small += [f"--data.root={fmri}", "--config=hypbrain-small"]
    if name in ("brena-within", "brena-leave-one-out"):
        # The baselines' convolutions need longer epochs.
        small += ["--data.window=0,0.4"]
    if not name.startswith("brena") or "--data.window=0,0.4" in small:
        small += ["--model.encoder.width=16"]
    if name == "hypbrain-new-subjects":
        # Its rows then share their runs, as the backbones' do.
        small += ["--data.train_fraction=0.25"]
    chosen = ["--seeds=0", "--data.subjects=1", "--trainer.accelerator=cpu"]
    main(["study", name, *small, *chosen, f"--out={tmp_path}"])

    study = Study.read(tmp_path)
    records = list(csv.DictReader((tmp_path / "tables.csv").open(encoding="utf-8")))
    means = {
        (r["table"], r["row"], r["metric"]): r for r in records if r["subject"] == "mean"
    }
    for part in study.parts:
        for row in part.rows:
            (outcome,) = map(read_results, row.runs)
            for metric, score in outcome["subjects"]["sub-01"].items():
                record = means[part.title, row.label, metric]
                assert float(record["mean"]) == pytest.approx(score, abs=1e-5)
    assert {(r["source"], r["data"]) for r in records} == {
        ("measured", "simulated"),
        ("chance", "simulated"),
    }
    for file, start in (("tables.md", "## "), ("tables.tex", r"\caption")):
        lines = (tmp_path / file).read_text(encoding="utf-8").splitlines()
        titles = [line for line in lines if line.startswith(start)]
        assert len(titles) >= len(study.parts)
        assert all("simulated data" in title for title in titles)
    assert reports == [tmp_path]
