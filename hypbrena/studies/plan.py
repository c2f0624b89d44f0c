"""From a study's rows to its runs, each distinct one once."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from data_modules.cache import digest
from data_modules.errors import InputError, listed
from hypbrena.extras import require
from hypbrena.studies import published
from hypbrena.studies.command_line import CommandLine, flags
from hypbrena.studies.folder import Part, Study
from hypbrena.studies.job import Job
from hypbrena.studies.parsing import experiment, unspoken
from hypbrena.studies.parts import describe
from hypbrena.studies.row_folders import RowFolders, Where
from hypbrena.studies.row_settings import Resolver, Setting
from hypbrena.studies.spec import Level, PartSpec, Spec, check_count, label
from hypbrena.studies.subject_groups import Group, groups
from hypbrena.tasks import Ridge

_NEW_ONLY = {"freeze": True, "data.train_fraction": 1.0, "refit": False}
"""Options that apply to a new subject's run alone, and their values in its base run."""

_WHO = ("data.root", "data.subjects", "data.held_out", "data.inherited", "base")


class Plan(NamedTuple):
    """The study's index, and its runs. A base run comes before those on top of it."""

    study: Study
    jobs: list[Job]


def plan(spec: Spec, given: CommandLine, folder: Path, keep: str = "all") -> Plan:
    """Check every row's options, and name the runs. Nothing is written."""
    planner = _Planner(spec, given, folder, keep)
    with unspoken():
        parts = [planner.part(part) for part in spec.parts]
    if unused := planner.resolver.unused():
        raise InputError(
            f"No model in this study has the option {listed(unused)}. `hypbrena fit "
            "--help` tells how to list a model's options."
        )
    shown = [f"--config={Path(name).name}" for name in given.names]
    shown += flags({k: v for k, v in given.flags.items() if k not in _UNTOLD})
    notes = [f"Run with {' '.join(shown)}, where a model takes them."] if shown else []
    study = Study(folder, spec.title, parts, spec.description, spec.tuning, notes)
    return Plan(study, list(planner.jobs.values()))


_UNTOLD = ("data.root", "data.images", "data.annotations", "trainer.accelerator", "trust")


class _Planner:
    def __init__(self, spec: Spec, given: CommandLine, folder: Path, keep: str) -> None:
        self.spec, self.folder, self.keep = spec, folder, keep
        self.resolver = Resolver(spec.path.parent, given)
        self.jobs: dict[str, Job] = {}
        self.present: dict[str, list[str]] = {}
        self.count = 0
        self.folders = RowFolders(folder)
        for part in spec.parts:
            for levels in part.rows:
                self.folders.keep_base(*self._names(part, levels))

    def _names(self, part: PartSpec, levels: Sequence[Level]) -> tuple[Where, Where]:
        """What a row's folder is named after, and that of any base runs."""
        title = [part.title] if self.spec.parts[1:] else []
        shared = [x for x in levels if not set(x.options) <= {*_NEW_ONLY, "subjects"}]
        return [*title, label(levels)], [*title, f"base {label(shared)}"]

    def part(self, part: PartSpec) -> Part:
        if part.published:
            published.table(part.published)
        settings: dict[str, Setting] = {}
        made = []
        for levels in part.rows:
            try:
                setting = settings[label(levels)] = self._setting(part, levels, settings)
                made.append(self._row(setting, *self._names(part, levels)))
            except InputError as error:
                raise InputError(
                    f"{self.spec.path}, row '{label(levels)}': {error}"
                ) from None
        return describe(part, list(settings.values()), made, self.resolver)

    def _setting(
        self, part: PartSpec, levels: Sequence[Level], earlier: Mapping[str, Setting]
    ) -> Setting:
        own = earlier.get(label(_first_model(levels, part.rows[0])))
        first = next(iter(earlier.values()), None)
        setting = self.resolver.setting(part.options, levels, first, own)
        if first and first.resolved["data.labels"] != setting.resolved["data.labels"]:
            raise InputError(
                "Retrieval and labels share no score. Put them in separate `parts`."
            )
        return setting

    def _row(
        self, setting: Setting, where: Where, of_base: Where
    ) -> tuple[list[Path], list[str]]:
        """The folders of a row's runs, and the subjects whom they score."""
        if self.spec.tuning:
            if "test" in setting.used and setting.resolved["test"]:
                raise InputError("A tuning study sees validation only. Leave out `test`.")
            setting = setting.but({"test": False})
        resolved = setting.resolved
        if resolved["wandb"]:
            require("wandb", "--wandb", "wandb")
        if (root := resolved["data.root"]) not in self.present:
            self.present[root] = experiment(setting.arguments).data.open_layout().subjects()
        found = groups(setting.subjects, resolved["data.subjects"], self.present[root])
        # Ridge is solved in closed form, so a seed changes nothing.
        solved = resolve_name(resolved["model.class_path"]) is Ridge
        seeds = [0] if solved else self.spec.seeds
        self.count += len(found) * len(seeds)
        check_count(self.count)
        base = None
        if setting.subjects == "new":
            setting = _widened(setting, found)
            base = setting.but(_NEW_ONLY)._replace(subjects="each")
        runs = []
        for group in found:
            for seed in seeds:
                before = None
                if base:
                    others = Group(f"without-{group.name}", group.others)
                    before = self._job(base, of_base, others, seed)
                    before.keep = "best" if self.keep == "none" else self.keep
                job = self._job(setting, where, group, seed, before)
                runs.append(job.run.path)
        # `held_out` and `base` among the options make a run score fewer than it has.
        whole = setting.subjects in ("leave-one-out", "new") or not (
            resolved["data.held_out"] or resolved["base"]
        )
        return runs, [subject for group in found for subject in group.subjects] * whole

    def _job(
        self,
        setting: Setting,
        where: Where,
        group: Group,
        seed: int,
        base: Job | None = None,
    ) -> Job:
        own: dict[str, Any] = {"data.subjects": list(group.subjects)}
        if setting.subjects in ("everyone", "leave-one-out") and group.others:
            own["data.subjects"] = sorted(group.subjects + group.others)
        if setting.subjects == "leave-one-out":
            own["data.held_out"] = list(group.subjects)
        options = setting.but(own | {"seed_everything": seed})
        key = digest([options.resolved, base and base.name])
        if key not in self.jobs:
            row = digest([where, setting.resolved, setting.subjects])
            name = f"{self.folders.name(where, row)}/{group.name}-seed{seed}"
            hardware = _devices(setting.resolved)
            who = [options.resolved[k] for k in _WHO], base and base.subjects
            self.jobs[key] = Job(
                self.folder,
                name,
                options.arguments,
                *hardware,
                base,
                self.keep,
                digest(who),
            )
        return self.jobs[key]


def _first_model(levels: Sequence[Level], first: Sequence[Level]) -> Sequence[Level]:
    """The row that has the first row's presets, and these levels on the other axes."""
    if not levels[0].axis:
        return first
    return [
        theirs if "config" in {**own.options, **theirs.options} else own
        for own, theirs in zip(levels, first, strict=True)
    ]


def _widened(setting: Setting, found: Sequence[Group]) -> Setting:
    """With as many voxels as the largest subject has, as a base run fixes their number."""
    everyone = sorted({*found[0].subjects, *found[0].others})
    if setting.resolved["data.voxels"]:
        return setting
    shape = experiment(setting.but({"data.subjects": everyone}).arguments).data.recipe.shape
    return setting if shape[1:] else setting.but({"data.voxels": shape[0]})


def _devices(resolved: dict[str, Any]) -> tuple[int, bool]:
    """How many devices a run takes, and whether they must be CPUs."""
    devices, on_cpu = resolved["trainer.devices"], resolved["trainer.accelerator"] == "cpu"
    if resolved["trainer.num_nodes"] != 1 or not str(devices).isdigit() or not int(devices):
        raise InputError(
            f"A study places each run on one node, on devices that it chooses, but "
            f"--trainer.devices is {devices} and --trainer.num_nodes is "
            f"{resolved['trainer.num_nodes']}. Give the number of devices for each run."
        )
    alone = not resolve_name(resolved["model.class_path"]).distributable
    return 1 if alone else int(devices), on_cpu
