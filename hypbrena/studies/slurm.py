"""Submitting a study's runs to Slurm as a job array, through submitit."""

import getpass
import json
import re
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from data_modules.errors import InputError, reading
from data_modules.files import write_json
from hypbrena import terminal
from hypbrena.extras import require
from hypbrena.runs.folder import check_format
from hypbrena.studies.folder import FORMAT
from hypbrena.studies.job import Job

_DEFAULTS = {"cluster": "slurm", "time": "240", "tasks": "100", "parallel": "100"}
_REQUEUES = 20
_FIXED = ("array", "nodes", "ntasks", "ntasks_per_node", "signal", "output", "error")


def slurm_options(typed: Sequence[str]) -> dict[str, Any]:
    """From `NAME=VALUE` items: ours, with their defaults, and any of sbatch's."""
    require("submitit", "--slurm", "slurm")
    options: dict[str, Any] = dict(_DEFAULTS)
    for item in typed:
        if not (found := re.fullmatch(r"([a-z][a-z_-]*)(?:=(.+))?", item)):
            raise InputError(
                f"--slurm has '{item}'. Write NAME=VALUE, as in partition=gpu."
            )
        options[found[1].replace("-", "_")] = found[2] or True
    for name in options.keys() & set(_FIXED):
        raise InputError(f"--slurm has {name}, which the study sets itself. Leave it out.")
    for name in ("tasks", "parallel"):
        if not re.fullmatch(r"[1-9][0-9]*", str(options[name])):
            raise InputError(f"--slurm has {name}={options[name]}. Give a number from 1.")
        options[name] = int(options[name])
    if options["cluster"] not in ("slurm", "local"):
        raise InputError(f"--slurm has cluster={options['cluster']}. Write slurm or local.")
    return options | {"time": _minutes(str(options["time"]))}


def _minutes(time: str) -> int:
    found = re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):\d\d|(\d+)", time)
    days, hours, *minutes = (int(n or 0) for n in found.groups()) if found else (0, 0)
    if (total := 1440 * days + 60 * hours + sum(minutes)) < 2:
        raise InputError(
            f"--slurm has time={time}. Give at least 2 minutes, as in 90, 12:00:00 or "
            "2-00:00:00."
        )
    return total


def bundles(jobs: Sequence[Job], most: int) -> list[list[Job]]:
    """The runs of each of at most `most` tasks. A run stays behind its unfinished base."""
    chains: dict[Job, list[Job]] = defaultdict(list)
    for job in jobs:
        chains[job.base if job.base in chains and job.base else job].append(job)
    found = list(chains.values())
    return [
        [job for own in found[i::most] for job in own] for i in range(min(most, len(found)))
    ]


class _Task:
    """One task of the array. At its time limit it is queued again, and resumes."""

    def __call__(self, jobs: Sequence[Job]) -> None:
        terminal.calm()
        for job in jobs:
            job.carry_out()

    def checkpoint(self, jobs: Sequence[Job]) -> Any:
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, jobs)


def _ask(*command: str) -> str:
    answer = subprocess.run(command, capture_output=True, text=True, check=False)
    if answer.returncode:
        raise InputError(
            f"{command[0]} failed ({' '.join(answer.stderr.split())}). Repeat the command "
            "once Slurm answers."
        )
    return answer.stdout


def _submitted(folder: Path) -> dict[str, list[str]]:
    """The names of each task's runs."""
    if not (path := folder / "slurm" / "tasks.json").exists():
        return {}
    with reading(path, "a study's list of tasks", "Delete it, once its tasks have ended."):
        stored = json.loads(path.read_bytes())
        check_format(path, stored["format"], FORMAT)
        return dict(stored["tasks"])


def queued(folder: Path) -> set[str]:
    """The names of the study's runs whose tasks wait or run."""
    if not (tasks := _submitted(folder)) or not shutil.which("squeue"):
        return set()
    alive = _ask(
        "squeue", "--noheader", "--array", "--format=%i", f"--user={getpass.getuser()}"
    )
    return {name for task in alive.split() for name in tasks.get(task, ())}


def _executor(folder: Path, job: Job, options: dict[str, Any]) -> Any:
    import submitit

    if options["cluster"] == "local":
        local = submitit.LocalExecutor(folder)
        local.update_parameters(timeout_min=options["time"])
        return local
    if not (shutil.which("sbatch") and shutil.which("srun")):
        raise InputError(
            "--slurm needs sbatch and srun, which this machine lacks. Run the command on "
            "the cluster's login node, or leave --slurm out."
        )
    theirs = {k: v for k, v in options.items() if k not in _DEFAULTS}
    gpus_named = any(name.startswith(("gres", "gpus")) for name in theirs)
    if not (job.on_cpu or gpus_named) and "gpu" in _ask(
        "sinfo", "--noheader", "--format=%G"
    ):
        theirs["gpus_per_node"] = job.devices
    executor = submitit.SlurmExecutor(folder, max_num_timeout=_REQUEUES)
    executor.update_parameters(
        job_name="hypbrena",
        time=options["time"],
        ntasks_per_node=1,
        array_parallelism=options["parallel"],
        stderr_to_stdout=True,
        additional_parameters=theirs,
        # Since Slurm 22.05, srun no longer takes this over from sbatch.
        srun_args=[f"--cpus-per-task={n}" for n in [theirs.get("cpus_per_task")] if n],
    )
    return executor


def submit(jobs: Sequence[Job], options: dict[str, Any]) -> None:
    """One array for each kind of hardware. With `cluster=local`, wait for its end."""
    from submitit.core.utils import FailedJobError

    study = jobs[0].study
    for kind in sorted({(job.devices, job.on_cpu) for job in jobs}):
        alike = [job for job in jobs if (job.devices, job.on_cpu) == kind]
        tasks = bundles(alike, options["tasks"])
        try:
            executor = _executor(study / "slurm", alike[0], options)
            array = executor.map_array(_Task(), tasks)
        except FailedJobError as error:
            raise InputError(
                f"Slurm refused the job ({' '.join(str(error).split())}). Set what it "
                "names after --slurm, as in partition=gpu time=60."
            ) from None
        if options["cluster"] == "local":
            for task in array:
                task.wait()
            continue
        names = {
            t.job_id: [job.name for job in own] for t, own in zip(array, tasks, strict=True)
        }
        content = {"format": FORMAT, "tasks": _submitted(study) | names}
        write_json(study / "slurm" / "tasks.json", content)
        terminal.say(
            f"Submitted job {array[0].job_id.partition('_')[0]} (tasks: {len(tasks):,}, "
            f"runs: {len(alike):,})."
        )
