import os
import sys

import pytest

from data_modules.errors import InputError
from hypbrena.studies import slurm
from hypbrena.studies.comparison import MEAN, compare
from hypbrena.studies.folder import Study
from hypbrena.studies.job import Job
from tests.helpers import read_results

NEW = "subjects: new\noptions: {data.subjects: 1}\ngrid: {data.train_fraction: [0.5, 1]}"


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """Slurm's commands as scripts, with the submissions and the queue in files."""
    (folder := tmp_path / "bin").mkdir()
    scripts = {
        "sbatch": 'cat "$1" >> "$HERE/submitted"; echo Submitted batch job 41',
        "squeue": 'cat "$HERE/queue"',
        "sinfo": "echo gpu:4",
        "srun": "exit 1",
    }
    for name, script in scripts.items():
        (folder / name).write_text(f'#!/bin/sh\nHERE=$(dirname "$0")\n{script}\n')
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    return folder


def test_new_subjects_through_submitits_local_executor(study):
    found = Study.read(study(NEW, "--keep=none", "--slurm", "cluster=local"))
    (part,) = found.parts
    assert (part.numeric, part.rows[0].levels) == (
        "data.train_fraction",
        {part.numeric: 0.5},
    )
    assert len(list(found.path.glob("slurm/*_result.pkl"))) == 1
    (base,) = map(read_results, found.path.glob("runs/base*/*"))
    assert list(base["subjects"]) == ["sub-02", "sub-05"]
    kept = [(path.parents[1].name, path.name) for path in found.path.rglob("*.ckpt")]
    assert kept == [("without-sub-01-seed0", "best.ckpt")]
    comparison = compare(found, part)
    assert comparison.subjects == ["sub-01"]
    for row, line in zip(part.rows, comparison.lines, strict=False):
        scores = read_results(row.runs[0])["subjects"]
        assert scores["sub-02"] == base["subjects"]["sub-02"]
        assert line.scores["two_way"][MEAN].value == scores["sub-01"]["two_way"]


def test_only_runs_that_are_not_queued_are_submitted(study, cluster, capsys):
    def submit():
        (cluster / "submitted").write_text("")
        options = ["partition=long", "time=1-02:00:00", "cpus-per-task=3", "exclusive"]
        study("subjects: each", "--trainer.accelerator=auto", "--slurm", *options)
        return (cluster / "submitted").read_text()

    script = submit()
    for flag in (
        "array=0-2",
        "partition=long",
        "time=1560",
        "gpus-per-node=1",
        "exclusive",
    ):
        assert f"#SBATCH --{flag}" in script
    (cluster / "queue").write_text("41_0\n41_1\n41_2\n7\n")
    assert not submit()
    (cluster / "queue").write_text("41_1\n")
    assert "--array=0-1" in submit()
    assert capsys.readouterr().out.count("Slurm has 3 of the runs") == 3


def test_a_refusal_by_slurm_is_a_message(study, cluster, refusal):
    (cluster / "sbatch").write_text("#!/bin/sh\necho 'invalid partition' >&2; exit 1\n")
    assert "invalid partition" in refusal(study, "subjects: [1]", "--slurm")


def test_a_base_and_its_runs_share_a_task(tmp_path):
    a, b, done = (Job(tmp_path, name, []) for name in ("a", "b", "done"))
    a1, b1, c1, c2 = (Job(tmp_path, "top", [], base=x) for x in (a, b, done, done))
    assert slurm.bundles([a, a1, b, c1, b1, c2], 3) == [[a, a1, c2], [b, b1], [c1]]


@pytest.mark.parametrize(
    "item", ["time=soon", "tasks=0", "nodes=2", "mem=1\nls", "cluster=x"]
)
def test_faulty_options_are_refused(item):
    with pytest.raises(InputError, match="--slurm has"):
        slurm.slurm_options([item])


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "submitit", None)
    with pytest.raises(InputError, match=r'\[slurm\].* pip install "submitit>=[\d.]+"$'):
        slurm.slurm_options([])
