import os
import time

import pytest

from data_modules.threads import ahead, cores


def test_results_and_errors_come_in_order_whichever_is_done_first():
    def work(item):
        time.sleep(0.002 * (8 - item))
        if item >= 6:
            raise ValueError(item)
        return item

    results = ahead(work, range(8))
    assert [next(results) for _ in range(6)] == list(range(6))
    with pytest.raises(ValueError, match="6"):
        next(results)


def test_only_a_few_items_are_taken_before_they_are_needed():
    items = iter(range(1000))
    results = ahead(str, items)
    assert next(results) == "0"
    assert next(items) < 10
    results.close()


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_only_the_cores_of_the_job_are_counted():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert cores() == 1
    finally:
        os.sched_setaffinity(0, allowed)
