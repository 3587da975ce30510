"""Real party daemons on this machine, for as long as a block of code runs.

Loading a daemon's code is slow, so one launcher loads it and forks a process for each party before any key or table
is read. The launcher is a fresh interpreter: gRPC does not survive a fork once it is in use, and the other start
methods of `multiprocessing` would run the user's script again.
"""

import asyncio
import contextlib
import multiprocessing
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection, wait
from pathlib import Path

from ppsvm_common.compute.threads import CORES
from ppsvm_common.errors import PpsvmError, Unreachable
from ppsvm_common.startup import lasting_objects
from ppsvm_party.server.daemon import load_compiled_code, serve

_READY = "ready"


@contextlib.contextmanager
def running(folders: Sequence[Path], meanwhile: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Start a daemon for each party's folder, call `meanwhile`, and wait until all are ready.

    The daemons also stop if this process or the launcher is killed.
    """
    with subprocess.Popen(
        [sys.executable, "-P", "-Wignore::DeprecationWarning", "-m", __name__, *map(str, folders)],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"OPENBLAS_NUM_THREADS": str(max(1, CORES // len(folders))), "GRPC_VERBOSITY": "NONE"},
        start_new_session=True,  # Ctrl-C then reaches only the caller, which stops the daemons below.
    ) as launcher:
        assert launcher.stdin is not None and launcher.stdout is not None
        try:
            meanwhile()
            for folder in folders:
                if (answer := launcher.stdout.readline().decode(errors="replace").strip()) != _READY:
                    raise Unreachable(f"its daemon did not start. {answer}", member=folder.name)
            yield
        finally:
            # Closing the pipe is not enough: a child that the caller has forked meanwhile would keep it open.
            with contextlib.suppress(BrokenPipeError):
                launcher.stdin.write(b".")
            launcher.wait()


def _launch(folders: list[Path]) -> None:
    """Print a line for each daemon, which says that it is ready or why it is not. Stop them all on any input."""
    with lasting_objects():
        load_compiled_code()
    try:
        for answer in [_start(folder) for folder in folders]:
            if answer in wait([answer, sys.stdin.fileno()]):
                print(answer.recv(), flush=True)
        wait([sys.stdin.fileno()])
    finally:
        # Whatever a daemon stores, it stores atomically, so it needs no time to stop.
        for daemon in (daemons := multiprocessing.active_children()):
            daemon.kill()
        for daemon in daemons:
            daemon.join()
        os._exit(0)


def _start(folder: Path) -> Connection:
    """Fork a daemon, and return the pipe on which it answers."""
    answer, sending = multiprocessing.Pipe(duplex=False)

    def run() -> None:
        launcher = multiprocessing.parent_process()
        assert launcher is not None
        with (folder / "daemon.err").open("w", buffering=1) as log, contextlib.redirect_stderr(log):
            try:
                asyncio.run(serve(folder, lambda _: sending.send(_READY), lifeline=launcher.sentinel))
            except PpsvmError as error:
                sending.send(error.text)

    with sending:
        multiprocessing.get_context("fork").Process(target=run).start()
    return answer


if __name__ == "__main__":
    _launch([Path(argument) for argument in sys.argv[1:]])
