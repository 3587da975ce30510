import threading
from concurrent.futures import CancelledError

import pytest

from ppsvm_coordinator.tasks import run_tasks


def test_results_come_in_order_and_a_task_alone_has_every_core():
    results = run_tasks(lambda index, cores, progress: (index, cores), [False, True, False], 4, lambda done: None)
    assert list(results) == [(0, 2), (1, 4), (2, 2)]


def test_a_failure_stops_a_task_that_is_running():
    running, stopped = threading.Event(), []

    def task(index, cores, progress):
        if index == 0:
            running.wait()
            raise ZeroDivisionError
        try:
            while True:
                running.set()
                progress(0.5)
        except CancelledError:
            stopped.append(index)

    with pytest.raises(ZeroDivisionError):
        list(run_tasks(task, [False, False], 2, lambda done: None))
    assert stopped == [1]
