"""Solve many independent problems, such as the pairs of classes, on all cores."""

import functools
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from dataclasses import replace

from ppsvm_coordinator.solvers.decomposition import SolverSettings
from ppsvm_coordinator.solvers.dual import BinarySolution


def solve_each(
    solve: Callable[[int, SolverSettings], BinarySolution], alone: Sequence[bool], settings: SolverSettings
) -> list[BinarySolution]:
    """A problem marked `alone` has every core to itself; the others run side by side.

    Progress is reported on the calling thread. If that raises, or a problem fails, the rest stop at their next round.
    """
    done, parts, stop = [0.0] * len(alone), {}, threading.Event()

    def note(index: int, fraction: float) -> None:
        if stop.is_set():
            raise CancelledError
        done[index] = max(done[index], fraction)

    def report(index: int, fraction: float) -> None:
        note(index, fraction)
        settings.progress(sum(done) / len(done))

    def run(index: int, cores: int, progress: Callable[[int, float], None]) -> None:
        progress(index, 0.0)
        parts[index] = solve(index, replace(settings, cores=cores, progress=functools.partial(progress, index)))
        progress(index, 1.0)

    together = [index for index, large in enumerate(alone) if not large] if len(alone) > 1 else []
    for index in sorted(set(range(len(alone))).difference(together)):
        run(index, settings.cores, report)
    if together:
        with ThreadPoolExecutor(settings.cores) as pool:
            try:
                pending = {pool.submit(run, index, 1, note) for index in together}
                while pending:
                    finished, pending = wait(pending, 0.2, FIRST_EXCEPTION)
                    for future in finished:
                        future.result()
                    settings.progress(sum(done) / len(done))
            finally:
                stop.set()
    return [parts[index] for index in range(len(alone))]
