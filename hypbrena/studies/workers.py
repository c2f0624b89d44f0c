"""Carrying out runs on this machine: in this process, or in a warm one for each GPU."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait

from data_modules.errors import InputError
from data_modules.threads import cores
from hypbrena import terminal
from hypbrena.studies.job import Job

Listener = Callable[[Job], None]

GRACE = 20
"""The seconds that a stopped worker has to end. A run survives being killed."""


def visible_gpus() -> list[str]:
    """The GPUs that this process may use, as `CUDA_VISIBLE_DEVICES` would name them."""
    import torch

    count = torch.cuda.device_count()
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return (named.split(",") if named else [*map(str, range(count))])[:count]


def places(gpus: Sequence[str], devices: int, workers: int | None) -> list[str | None]:
    """Each worker's GPUs, or None on the CPU. By default no GPU is idle or shared."""
    if not gpus:
        return [None] * (workers or 1)
    if devices > len(gpus):
        raise InputError(
            f"A run asks for {devices} GPUs, but this machine has {len(gpus)}. Lower "
            "--trainer.devices."
        )
    sets = [",".join(gpus[i - devices : i]) for i in range(devices, len(gpus) + 1, devices)]
    return [sets[i % len(sets)] for i in range(workers or len(sets))]


def run_all(
    jobs: Sequence[Job], workers: int | None, started: Listener, ended: Listener
) -> None:
    """Carry out the jobs, each after its base."""
    gpus = visible_gpus()
    for devices, on_cpu in sorted({(job.devices, job.on_cpu) for job in jobs}):
        alike = [job for job in jobs if (job.devices, job.on_cpu) == (devices, on_cpu)]
        where = places([] if on_cpu else gpus, devices, workers)[: len(alike)]
        # A fault on a GPU can leave its process useless, so that is never this one.
        if where != [None]:
            schedule(alike, where, started, ended)
            continue
        for job in alike:
            started(job)
            job.carry_out()
            ended(job)


def stop_on_sigterm() -> object:
    """Let SIGTERM unwind the stack, so that no process is left. Gives the old handler."""
    return signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))


def _serve(pipe: Connection, gpus: str | None, threads: int) -> None:
    if gpus is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpus
    os.environ.setdefault("OMP_NUM_THREADS", str(threads))
    stop_on_sigterm()
    terminal.calm()
    try:
        with suppress(EOFError, ConnectionError, KeyboardInterrupt):
            while True:
                pipe.recv()()
                pipe.send(None)
    finally:
        # An exception in the midst of Python's shutdown can leave one of its locks held.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


class _Worker:
    """A process that keeps its imports, and its GPUs, from one run to the next."""

    def __init__(self, gpus: str | None, threads: int) -> None:
        context = multiprocessing.get_context("spawn")
        self.gpus = gpus
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, gpus, threads))
        self.process.start()
        theirs.close()

    def stop(self) -> None:
        self.pipe.close()
        self.process.terminate()

    def join(self) -> None:
        self.process.join(GRACE)
        self.process.kill()
        self.process.join()


def schedule(
    jobs: Sequence[Job], where: Sequence[str | None], started: Listener, ended: Listener
) -> None:
    """Give each idle worker the first job whose base is no longer to come."""
    threads = max(1, cores() // len(where))
    idle = [_Worker(gpus, threads) for gpus in where]
    waiting, busy = list(jobs), dict[object, tuple[_Worker, Job]]()
    try:
        while waiting or busy:
            pending = {*waiting, *(job for _, job in busy.values())}
            for job in [job for job in waiting if job.base not in pending][: len(idle)]:
                waiting.remove(job)
                worker = idle.pop(0)
                busy[worker.pipe] = worker, job
                started(job)
                # A worker that has died is found out by reading from it.
                with suppress(ConnectionError):
                    worker.pipe.send(job.carry_out)
            for pipe in wait([worker.pipe for worker, _ in busy.values()]):
                worker, job = busy[pipe]
                try:
                    worker.pipe.recv()
                except (EOFError, ConnectionError):
                    worker.join()
                    job.fail(
                        f"Its process ended with status {worker.process.exitcode}; -9 "
                        "often means that memory ran out."
                    )
                if job.failure:
                    worker.stop()
                    worker.join()
                    worker = _Worker(worker.gpus, threads)
                del busy[pipe]
                idle.append(worker)
                ended(job)
    finally:
        everyone = [*idle, *(worker for worker, _ in busy.values())]
        for worker in everyone:
            worker.stop()
        for worker in everyone:
            worker.join()
