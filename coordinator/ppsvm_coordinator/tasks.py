"""Run long, independent tasks on all cores: the pairs of classes, or the folds of a search."""

import functools
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from typing import TypeVar

Progress = Callable[[float], None]  # It is told the fraction done, and may raise to cancel the work.
_Result = TypeVar("_Result")


def run_tasks(
    task: Callable[[int, int, Progress], _Result], alone: Sequence[bool], cores: int, progress: Progress
) -> Generator[_Result, None, None]:
    """Yield `task(index, its cores, its progress)` for each index of `alone`, in order.

    A task marked `alone` gets every core; the others run side by side. `progress` is called on the calling thread.
    Once it raises, a task's error is raised or the generator is closed, the other tasks stop at their next report.
    """
    done, stop = [0.0] * len(alone), threading.Event()

    def note(index: int, fraction: float) -> None:
        if stop.is_set():
            raise CancelledError
        done[index] = max(done[index], fraction)

    def report(index: int, fraction: float) -> None:
        note(index, fraction)
        progress(sum(done) / len(done))

    def run(index: int, own_cores: int, tell: Callable[[int, float], None]) -> _Result:
        tell(index, 0.0)
        result = task(index, own_cores, functools.partial(tell, index))
        tell(index, 1.0)
        return result

    results = {index: run(index, cores, report) for index, large in enumerate(alone) if large or len(alone) == 1}
    others = [index for index in range(len(alone)) if index not in results]
    threads = max(1, min(cores, len(others)))
    with ThreadPoolExecutor(threads) as pool:
        try:
            futures = {index: pool.submit(run, index, cores // threads, note) for index in others}
            for index in range(len(alone)):
                # Waking at every result would take the GIL from the tasks, so results are collected in bursts.
                while index in futures and not futures[index].done():
                    wait(futures.values(), 0.2)
                    report(index, 0.0)
                yield futures.pop(index).result() if index in futures else results.pop(index)
            progress(1.0)
        finally:
            stop.set()
