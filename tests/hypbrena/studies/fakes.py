"""Runs that train nothing, for worker processes that need not import torch."""

import json
import os
import signal
import time

from data_modules.files import write_json
from hypbrena.studies.job import Job


class Noted(Job):
    """Its results tell where it ran. Its options are runs to wait for, `die` or `deaf`."""

    def _here(self, log):
        if "die" in self.options:
            os._exit(9)
        if "deaf" in self.options:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            write_json(Job(self.study, "deafened", []).run.results, {})
            time.sleep(60)
            write_json(self.run.results, {})
        for name in self.options:
            deadline = time.monotonic() + 60
            while not Job(self.study, name, []).finished:
                assert time.monotonic() < deadline
                time.sleep(0.01)
        gpus = os.environ.get("CUDA_VISIBLE_DEVICES")
        write_json(self.run.results, {"process": os.getpid(), "gpus": gpus})

    @property
    def place(self):
        return tuple(json.loads(self.run.results.read_bytes()).values())
