"""Spread compiled loops, which run without the GIL, over this process's cores."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import ThreadpoolController

_LIMITING = threading.Lock()  # The limit is the whole process's.
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_LEAST_WORK = 2_000_000  # Multiply-adds that pay for waking a thread.


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Keep one pool per process id, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(CORES, thread_name_prefix="ppsvm-core")


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """numpy and scipy each have BLAS threads that spin once idle. Work that turns from one to the other is slowed."""
    with _LIMITING, _libraries().limit(limits=1, user_api="blas"):
        yield


@functools.cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def in_parts(task: Callable[[int, int], object], count: int, work: float, cores: int = CORES) -> None:
    """Call `task(first, last)` on ranges that cover `count` items, which take `work` multiply-adds in all."""
    parts = max(1, min(cores, count, int(work // _LEAST_WORK)))
    edges = [count * part // parts for part in range(parts + 1)]
    others = [_pool(os.getpid()).submit(task, edges[part], edges[part + 1]) for part in range(1, parts)]
    task(0, edges[1])
    for other in others:
        other.result()
