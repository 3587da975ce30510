"""Waiting for a job from ordinary code, also where an event loop already runs, as in a notebook."""

import asyncio
import concurrent.futures
import contextlib
import functools
import os
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

_Result = TypeVar("_Result")


def wait_for(job: Coroutine[Any, Any, _Result]) -> _Result:
    """Run the job on the process's background loop. An interrupt cancels it, and waits for it to clean up."""
    loop, ended = _loop(os.getpid()), concurrent.futures.Future[asyncio.Task[_Result]]()
    started: list[asyncio.Task[_Result]] = []

    def start() -> None:
        started.append(loop.create_task(job))
        started[0].add_done_callback(ended.set_result)

    loop.call_soon_threadsafe(start)
    try:
        return ended.result().result()
    finally:
        if not ended.done():
            loop.call_soon_threadsafe(lambda: started[0].cancel())
            ended.result()


@functools.cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    """Start this process's loop. It is never closed: gRPC reports the end of a broken-off call at some later time."""
    loop = asyncio.new_event_loop()

    def drive() -> None:
        while True:
            # A progress callback may raise these. They end its job, and reach the caller from there.
            with contextlib.suppress(KeyboardInterrupt, SystemExit):
                loop.run_forever()

    threading.Thread(target=drive, name="ppsvm-jobs", daemon=True).start()
    return loop
