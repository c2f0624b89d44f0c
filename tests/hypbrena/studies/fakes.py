"""Runs that train nothing, for worker processes that need not import torch."""

import json
import os
import time

from data_modules.files import write_json
from hypbrena.studies.job import Job


class Noted(Job):
    """Its results tell where it ran. Its options may name a run to wait for, or `die`."""

    def _here(self, log):
        if "die" in self.options:
            os._exit(9)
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
