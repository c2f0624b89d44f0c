"""Whether a study may go on in its folder, given what is there already."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from data_modules.backbones import find_backbone
from data_modules.errors import InputError
from data_modules.places import is_local
from hypbrena.runs.folder import Run
from hypbrena.studies.folder import Study, is_study
from hypbrena.studies.job import Job
from hypbrena.studies.parsing import experiment, first_fold, unspoken

_WHO = ("data.subjects", "data.held_out", "data.inherited")


def check_folder(study: Study) -> None:
    """Refuse a folder that holds another study, or anything else."""
    if is_study(study.path):
        if (title := Study.read(study.path).title) != study.title:
            raise InputError(
                f"{study.path} holds the study '{title}'. Give --out a new folder."
            )
    elif study.path.is_file() or any(study.path.glob("[!.]*")):
        raise InputError(
            f"{study.path} holds files, and is not a study. Give --out a new folder."
        )


@unspoken()
def check_runs(jobs: Sequence[Job]) -> None:
    """Refuse a row's folder if any run in it was made with other options or data.

    That includes seeds and subjects that are not asked for now, as a later table would
    average them with the new ones.
    """
    rows: dict[Path, dict[str, Job]] = defaultdict(dict)
    for each in jobs:
        rows[each.run.path.parent][Path(each.unseeded).name] = each
    by_subjects: dict[str, dict[str, Any]] = {}
    current: set[str | None] = set()
    for folder, groups in rows.items():
        settings, backbone, options = None, None, next(iter(groups.values())).options
        for path in sorted(folder.glob("*-seed*/run.json")):
            run = Run(path.parent)
            group, _, seed = run.path.name.rpartition("-seed")
            if not seed.isdecimal():
                continue
            job = groups[group].with_seed(int(seed)) if group in groups else None
            if job and (not job.base or job.base.finished):
                # Parsing and fingerprints are slow: once a row, and once for the same data.
                data = run.read(run.identity)["fingerprint"].get("the data")
                if not settings or job.subjects not in by_subjects or data not in current:
                    settings = by_subjects[job.subjects] = _checked(job)
                    current.add(data)
                who = by_subjects[job.subjects]
            else:
                who = run.settings()
            settings = settings or experiment(options).settings()
            expected = {k: v for k, v in settings.items() if not k.startswith(_WHO)}
            expected |= {k: v for k, v in who.items() if k.startswith(_WHO)}
            run.check_settings(expected | {"seed_everything": int(seed)})
            # Settings leave out where a backbone's files are, and so which they are.
            if is_local(settings["data.backbone"]) and run.results.exists():
                backbone = backbone or find_backbone(experiment(options).data.backbone)
                if run.backbone() != backbone.identity():
                    raise InputError(
                        f"{run.path} was made with other files for its backbone. Restore "
                        "them, or give --out a new folder."
                    )


def _checked(job: Job) -> dict[str, Any]:
    """The job's settings, once its run has been found to have them and its data."""
    parsed = experiment(job.arguments)
    job.run.check_settings(settings := parsed.settings())
    fingerprint = first_fold(parsed, job.arguments).fingerprint()
    try:
        job.run.check_fingerprint(fingerprint)
    except InputError as error:
        raise InputError(
            f"{error} If you move that run's folder away, the study makes it again."
        ) from None
    return settings
