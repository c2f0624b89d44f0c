import multiprocessing
import os

import pytest
import torch

from data_modules.errors import InputError
from hypbrena.studies import workers
from tests.hypbrena.studies.fakes import Noted


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,3")


def run_all(jobs):
    events = []
    workers.run_all(
        jobs,
        None,
        lambda j: events.append(f"+{j.name}"),
        lambda j: events.append(f"-{j.name}"),
    )
    assert not multiprocessing.active_children()
    return events


def test_workers_take_whole_sets_of_gpus():
    gpus = ["0", "1", "2", "3", "4"]
    assert workers.places(gpus, 2, None) == ["0,1", "2,3"]
    assert workers.places(gpus[:2], 1, 3) == ["0", "1", "0"]
    assert workers.places([], 2, None) == [None]
    with pytest.raises(InputError, match="asks for 6 GPUs"):
        workers.places(gpus, 6, None)


def test_each_gpu_has_one_warm_worker_and_a_run_waits_for_its_base(tmp_path, two_gpus):
    # The base can only end once the other worker has passed over the run on top of it.
    base = Noted(tmp_path, "base", ["b"])
    top, a, b = (
        Noted(tmp_path, "top", [], base=base),
        *(Noted(tmp_path, n, []) for n in "ab"),
    )
    events = run_all([base, top, a, b])
    assert events[:2] == ["+base", "+a"]
    assert events.index("-base") < events.index("+top")
    assert a.place == b.place
    assert (base.place[1], a.place[1]) == ("5", "3")
    assert top.place in (base.place, a.place)
    assert len({base.place[0], a.place[0], os.getpid()}) == 3


def test_a_dead_worker_is_replaced(tmp_path, two_gpus):
    dying = Noted(tmp_path, "dying", ["die"])
    slow, last = Noted(tmp_path, "slow", ["last"]), Noted(tmp_path, "last", [])
    top = Noted(tmp_path, "top", [], base=dying)
    run_all([dying, slow, top, last])
    assert "ended with status 9" in dying.failure
    assert top.failure == "Its base run, dying, has not finished."
    assert (last.place[1], slow.place[1]) == ("5", "3")


@pytest.mark.parametrize("options", [(["never"], []), (["deaf"], ["deafened"])], ids=str)
def test_stopping_leaves_no_worker(tmp_path, two_gpus, monkeypatch, options):
    def stop(job):
        raise KeyboardInterrupt

    if "deaf" in options[0]:
        monkeypatch.setattr(workers, "GRACE", 0.2)
    jobs = [Noted(tmp_path, "endless", options[0]), Noted(tmp_path, "quick", options[1])]
    with pytest.raises(KeyboardInterrupt):
        workers.run_all(jobs, None, lambda job: None, stop)
    assert not multiprocessing.active_children()
    assert (jobs[0].finished, jobs[0].failure) == (False, None)
