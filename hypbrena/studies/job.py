"""One run of a study, carried out with its output in a log."""

import gc
import os
import signal
import subprocess
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TextIO

from data_modules.errors import InputError, first_line
from data_modules.files import with_folder, write_text
from hypbrena.fitting import import_libraries
from hypbrena.fitting.configs import arrange
from hypbrena.runs.folder import Run

_ERROR = "hypbrena: error: "
_DROPPED = {"all": (), "best": ("last",), "none": ("last", "best")}
_STOPPED = {130: 130, 143: 143, -signal.SIGINT: 130, -signal.SIGTERM: 143}


@dataclass(eq=False)
class Job:
    """A run to make.

    Attributes:
        study: The study's folder.
        name: The run's path under `runs/`, and its log's under `logs/`.
        options: `fit`'s arguments, but for `--base` and `--out`.
        devices: How many it trains on.
        on_cpu: Whether it is told to keep off the GPU.
        base: The run that must finish first, and that it adds a subject to.
        keep: Which checkpoints stay once it has finished: `all`, `best` or `none`.
        subjects: A digest of whom it trains on and tests, in which data.
    """

    study: Path
    name: str
    options: Sequence[str]
    devices: int = 1
    on_cpu: bool = False
    base: "Job | None" = None
    keep: str = "all"
    subjects: str = ""

    def with_seed(self, seed: int) -> "Job":
        """The same run with another seed."""
        return replace(
            self,
            name=f"{self.unseeded}-seed{seed}",
            options=[*self.options, f"--seed_everything={seed}"],
            base=self.base and self.base.with_seed(seed),
        )

    @property
    def run(self) -> Run:
        """Its folder."""
        return Run(self.study / "runs" / self.name)

    @property
    def unseeded(self) -> str:
        """The part of its name that it shares with its other seeds."""
        return self.name.rpartition("-seed")[0]

    @property
    def arguments(self) -> list[str]:
        """All of `fit`'s."""
        base = [f"--base={self.base.run.path}"] if self.base else []
        return [*self.options, *base, f"--out={self.run.path}"]

    @property
    def log(self) -> Path:
        """What `fit` has printed, in all attempts."""
        return self.study / "logs" / f"{self.name}.log"

    @property
    def finished(self) -> bool:
        """Whether it has its results."""
        return self.run.results.exists()

    @property
    def _record(self) -> Path:
        return self.log.with_suffix(".failed")

    @property
    def failure(self) -> str | None:
        """Why its last attempt failed, if it did."""
        if self.finished or not self._record.exists():
            return None
        return self._record.read_text(encoding="utf-8")

    def fail(self, reason: str) -> None:
        """Record a failure."""
        write_text(self._record, reason)

    def carry_out(self) -> None:
        """Finish the run, or record why not. Only a request to stop is raised."""
        if self.finished:
            return
        self._record.unlink(missing_ok=True)
        if self.base and not self.base.finished:
            self.fail(f"Its base run, {self.base.name}, has not finished.")
            return
        with with_folder(self.log).open("a", 1, "utf-8") as log, _undrawn(), _collected():
            try:
                (self._in_ranks if self.devices > 1 else self._here)(log)
                for name in _DROPPED[self.keep]:
                    for path in self.run.path.glob(f"**/checkpoints/**/{name}.ckpt"):
                        path.unlink()
            except (InputError, OSError) as error:
                print(f"{_ERROR}{error}", file=log)
                self.fail(str(error))
            except Exception as error:
                traceback.print_exc(file=log)
                self.fail(f"{type(error).__name__}: {first_line(error)}")

    def _here(self, log: TextIO) -> None:
        import_libraries()

        import torch

        from hypbrena.fitting.fit import fit

        if torch.cuda.is_initialized():
            # Each model would otherwise count towards the limit on recompiling.
            torch.compiler.reset()
            torch.cuda.empty_cache()
        with redirect_stdout(log), redirect_stderr(log):
            fit(arrange(self.arguments))

    def _in_ranks(self, log: TextIO) -> None:
        """DDP restarts the command line in each rank, so that must be `fit`'s."""
        command = [sys.executable, "-m", "hypbrena", "fit", *self.arguments]
        start = log.tell()
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        ) as ranks:
            try:
                status = ranks.wait()
            finally:
                ranks.terminate()
        if status in _STOPPED:
            raise SystemExit(_STOPPED[status])
        if status:
            said = self.log.read_bytes()[start:].decode(errors="replace").strip()
            reason = said.partition(_ERROR)[2].split("\n")[0] or said.split("\n")[-1]
            raise InputError(f"`fit` ended with status {status}: {reason}")


@contextmanager
def _undrawn() -> Iterator[None]:
    """A run's figures can take longer than its training. `hypbrena report` draws them."""
    chosen = "HYPBRENA_FIGURES" in os.environ
    os.environ.setdefault("HYPBRENA_FIGURES", "0")
    try:
        yield
    finally:
        if not chosen:
            del os.environ["HYPBRENA_FIGURES"]


@contextmanager
def _collected() -> Iterator[None]:
    """Free a run's trainer and task, which refer to each other, before the next starts."""
    # Frozen, the libraries' million objects are passed over.
    gc.freeze()
    try:
        yield
    finally:
        gc.collect()
        gc.unfreeze()
