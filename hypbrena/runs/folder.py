"""The run folder: its files, its versions, and who may write to it."""

import json
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from data_modules.errors import InputError, listed, reading
from data_modules.files import write_json, write_text
from data_modules.places import unplaced
from data_modules.splits import VERSION

FORMAT = 1
"""The version of the folder's layout, and of its JSON, YAML and NumPy files."""

_FREE = ("trainer.devices", "trainer.num_nodes", "graph", "data.split_version")
"""Settings that may differ in the job that resumes a run, if its fingerprint does not."""


def check_format(path: Path, found: object, known: int = FORMAT) -> None:
    """Refuse a stored file of a version that this release does not know."""
    if found != known:
        raise InputError(
            f"{path} has the format {found}, but this release of hypbrena reads format "
            f"{known}. If a later release wrote it, upgrade."
        )


class Run:
    """A run's folder. It is finished once `results.json` is there."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.identity = path / "run.json"
        self.config = path / "config.yaml"
        self.splits = path / "splits.json"
        self.metrics = path / "metrics.csv"
        self.checkpoints = path / "checkpoints"
        self.refit = self.checkpoints / "refit"
        self.folds = path / "folds"
        self.results = path / "results.json"
        self.report = path / "report.html"
        self.statistics = path / "statistics"
        self.tracking = path / "wandb.json"

    @property
    def name(self) -> str:
        """The folder's name; for a fold, with that of the run that it belongs to."""
        parts = self.path.resolve().parts
        return "/".join(parts[-3:] if parts[-2:-1] == ("folds",) else parts[-1:])

    def fold(self, number: int) -> "Run":
        """One fold of a cross-validated run, counted from 1."""
        return Run(self.folds / str(number))

    def best(self, refit: bool = False) -> Path:
        """The checkpoint of the weights that validation chose, or else of their refit."""
        return (self.refit if refit else self.checkpoints) / "best.ckpt"

    def scores(self, subject: str) -> Path:
        """The file of a subject's test scores."""
        return self.path / "scores" / f"{subject}.npz"

    @classmethod
    def new(cls) -> "Run":
        """A run in a folder under `runs/` that no other has."""
        return cls(Path("runs", f"{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"))

    def read(self, path: Path) -> dict[str, Any]:
        """One of the run's JSON files."""
        remedy = {
            self.results: "Name the folder of a finished run; `hypbrena fit` resumes one "
            "that is not.",
            self.tracking: "Delete it, and the log goes on in a new W&B run.",
        }.get(path, "Restore it from a copy, or train again in a new folder.")
        with reading(path, "a run's JSON file", remedy):
            content = json.loads(path.read_bytes())
            check_format(path, content["format"])
        return content

    def outcome(self) -> dict[str, Any]:
        """The results of a finished run that has a model of its own."""
        if self.path.is_file():
            raise InputError(f"{self.path} is a file. Name the folder of a finished run.")
        outcome = self.read(self.results)
        if "folds" in outcome:
            raise InputError(
                f"{self.path} is cross-validated, and has a model for each fold. Name one, "
                f"such as {self.fold(1).path}, or fit again without --data.folds."
            )
        return outcome

    def settings(self) -> dict[str, Any]:
        """The part of its configuration that decides the result, by dotted key."""
        stored = self.read(self.identity)["settings"]
        # Some runs have recorded where their backbone's files were.
        return {k: unplaced(v) if k == "data.backbone" else v for k, v in stored.items()}

    def base(self) -> Path | None:
        """Where the run was that it adds subjects to, if there is one."""
        if "the base run" not in self.read(self.identity)["fingerprint"]:
            return None
        with reading(self.config, "a run's configuration", "Restore it from a copy."):
            return Path(yaml.safe_load(self.config.read_bytes())["base"])

    def split(self) -> dict[str, str]:
        """Each image's side."""
        content = self.read(self.splits)
        with reading(self.splits, "a run's split", "Restore it from a copy."):
            return dict(content["images"])

    def drawn(self) -> dict[str, str]:
        """The same once it has started, but with `given` for the data's own test images."""
        found = self.read(self.results)["data"] if self.results.exists() else {}
        test = "given" if found.get("test_split") == "given" else "test"
        split = self.split() if self.splits.exists() else {}
        return {name: test if side == "test" else side for name, side in split.items()}

    def split_version(self) -> int:
        """The rules by which its split was drawn."""
        return self.settings().get("data.split_version", 1)

    def backbone(self) -> dict[str, Any]:
        """The finished run's record of its backbone, such as its files' digests."""
        recorded = self.read(self.results)["data"]["backbone"]
        return {k: v for k, v in recorded.items() if k not in ("layer", "grid")}

    def retrieves(self) -> bool:
        """Whether the finished run ranks images, and not labels."""
        return "n_way" in self.read(self.results)["validation"]

    def write(self, path: Path, content: Mapping[str, object]) -> None:
        """Write one of the run's JSON files."""
        write_json(path, {"format": FORMAT, **content})

    def check_settings(self, settings: Mapping[str, object]) -> None:
        """Refuse a folder that holds another run, or anything else."""
        if not self.identity.exists():
            if self.path.is_file() or any(self.path.glob("[!.]*")):
                what = "is a file" if self.path.is_file() else "holds files"
                raise InputError(
                    f"{self.path} {what}, and is not a run. Give --out a new or empty "
                    "folder."
                )
            return
        stored = self.settings()
        # A later release may have added settings. Those of the data are off by default,
        # but for the split's, where the fingerprint tells if they make a difference.
        data = (key for key in settings if key.startswith("data."))
        stored = {key: None for key in data if not key.startswith("data.split_")} | stored
        changes = [
            f"{key} ({value} there, {settings.get(key, 'something else')} here)"
            for key, value in stored.items()
            if key not in _FREE and (key not in settings or settings[key] != value)
        ]
        if changes:
            step = "repeat the run's command"
            if (own := stored.get("data.subjects")) != settings.get("data.subjects"):
                step = f"go on with the run's own --data.subjects {','.join(own or ())}"
            raise InputError(
                f"{self.path} holds a run with a different configuration: "
                f"{listed(changes)}. Give --out a new folder, or {step}."
            )

    def check_fingerprint(self, fingerprint: Mapping[str, str]) -> None:
        """Refuse data or user classes that are not the ones the run was made with."""
        stored = self.read(self.identity)["fingerprint"] if self.identity.exists() else {}
        if changed := [
            key
            for key in fingerprint
            if stored.get(key, fingerprint[key]) != fingerprint[key]
        ]:
            version = self.split_version()
            raise InputError(
                f"{self.path} was made with other content: the fingerprint of "
                f"{listed(changed)} has changed. Check that the data and the backbone are "
                "the run's own, and restore their files, or start a new run in another "
                "folder. A study or folds with a drawn split go on only among the same "
                "subjects, so move out any who have joined the data."
                + f" To resume this run, --data.split_version {version} may also be needed."
                * (version < VERSION)
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only process that writes here."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"{self.path} is in use by another process. Wait for it, or name another "
                "folder."
            ) from None
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def started(
        self, config: str, settings: Mapping[str, object], fingerprint: Mapping[str, str]
    ) -> Iterator[None]:
        """Hold the folder for a run. One that fails with no checkpoint leaves nothing."""
        existed = self.path.exists()
        with self.locked():
            self.check_settings(settings)
            self.check_fingerprint(fingerprint)
            try:
                self.write(
                    self.identity, {"settings": settings, "fingerprint": fingerprint}
                )
                write_text(self.config, config)
                yield
            except BaseException:
                # A fold that has failed has cleared its own folder, if it could.
                kept = ("**/[!.]*.ckpt", self.tracking.name, "folds/*/[!.]*")
                if not any(any(self.path.glob(pattern)) for pattern in kept):
                    self._clear(remove_folder=not existed)
                raise

    def _clear(self, remove_folder: bool) -> None:
        for folder in (self.checkpoints, self.folds):
            shutil.rmtree(folder, ignore_errors=True)
        for path in (self.metrics, self.splits, self.config, self.identity):
            path.unlink(missing_ok=True)
        if remove_folder and not any(self.path.glob("[!.]*")):
            shutil.rmtree(self.path, ignore_errors=True)
