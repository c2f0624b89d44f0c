"""`fit --base`: adding subjects to a finished run, whose options and split must hold."""

import json
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from data_modules import BrainDataModule
from data_modules.errors import InputError, listed
from hypbrena.fitting.stored import stored_options
from hypbrena.runs.checkpoints import read_checkpoint
from hypbrena.runs.folder import Run

_KEPT = ("model.class_path", "model.encoder", "model.space", "data.")
_FREE = (
    "dropout",
    "subjects",
    "inherited",
    "train_fraction",
    "batch_size",
    "n_way",
    "voxels",
)
"""A run on top of a base keeps the settings that start with `_KEPT`, but for these."""


def on_top_of(base: Path, argv: list[str], trust: bool) -> list[str]:
    """`fit`'s arguments for adding subjects to the run `base`, whose options come first."""
    run = Run(base)
    if run.outcome()["protocol"]["refit"]:
        raise InputError(
            f"{base} was refitted on its validation images, which new subjects need "
            "unseen. Name a run without --refit."
        )
    options = stored_options(run, trust)
    data = options["data"]
    if data["held_out"]:
        raise InputError(
            f"{base} holds a subject out. Name a run that trained on all of its own."
        )
    inherited = (data["inherited"] or {}) | dict.fromkeys(
        data["subjects"], data["train_fraction"]
    )
    data |= {"subjects": None, "inherited": None, "train_fraction": 1}
    fixed = {"--data.inherited": json.dumps(inherited)}
    response = read_checkpoint(run.best())["shapes"]["response"]
    fixed |= {"--data.voxels": str(response[0])} if len(response) == 1 else {}
    words = [part for word in argv for part in word.split("=", 1)]
    for flag, value in dict(pairwise(words)).items():
        if flag in fixed and value not in (fixed[flag], "null"):
            raise InputError(
                f"{flag} is {value}, but the weights of {base} need {fixed[flag]}. Leave "
                "it out, or train the base run again with that."
            )
    flags = [f"{flag}={value}" for flag, value in fixed.items()]
    return [f"--config={json.dumps(options)}", *argv, *flags, f"--base={base.absolute()}"]


def check_base(base: Path, settings: dict[str, Any], data: BrainDataModule) -> None:
    """Refuse a run whose model, data or split the base run's weights do not fit."""
    run = Run(base)
    for key, value in run.settings().items():
        if key.startswith(_KEPT) and not key.endswith(_FREE) and settings.get(key) != value:
            raise InputError(
                f"{base} has {key} {value}, not {settings.get(key)}. Keep that."
            )
    theirs = run.split()
    if moved := [
        n for n, side in data.selection.split.items() if theirs.get(n, side) != side
    ]:
        raise InputError(
            f"{listed(moved, 3)} are on another side of the split than in {base}, "
            "which would leak. Either its subjects' tables have changed, or its split cuts "
            "through the new subjects' runs or leaves them too few images. Restore the "
            "tables, fit the base again with only its own and the new subjects in the "
            "data, or fit the new subjects without --base."
        )
    used, found = run.read(run.results)["data"], data.describe()
    changed = ["the backbone"] if used["backbone"] != found["backbone"] else []
    for name, subject in used["subjects"].items():
        changed += [name] * (
            subject["fingerprint"] != found["subjects"][name]["fingerprint"]
        )
    if changed:
        raise InputError(
            f"The files of {listed(changed)} are not those that {base} was trained on. "
            "Restore them, or train the base run again."
        )
    # The subjects' fingerprints have only the images' names.
    own = stored_options(run, trust=True)["data"]
    earlier = replace(
        data, **{key: own[key] for key in ("subjects", "inherited", "train_fraction")}
    )
    earlier.kept_split = run.drawn()
    run.check_fingerprint({"the data": earlier.fingerprint})
