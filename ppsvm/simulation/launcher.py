"""Real party daemons on this machine, for as long as a block of code runs.

Loading a daemon's code takes a second, so one launcher loads it, and forks a process for each party before any key or
table is read. The launcher is a fresh interpreter, since gRPC does not survive a fork once it is in use.
"""

import contextlib
import gc
import os
import select
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ppsvm_common.compute.threads import CORES
from ppsvm_common.errors import Unreachable

_ERRORS = "daemon.err"


@contextlib.contextmanager
def running(folders: Sequence[Path], meanwhile: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Start a daemon for each party's folder, call `meanwhile`, and wait until all are ready.

    The daemons also stop when the launcher's input closes, as it does if this process is killed.
    """
    with subprocess.Popen(
        [sys.executable, "-P", "-Wignore::DeprecationWarning", "-m", "ppsvm.simulation.launcher", *map(str, folders)],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"OPENBLAS_NUM_THREADS": str(max(1, CORES // len(folders))), "GRPC_VERBOSITY": "NONE"},
        start_new_session=True,  # Out of Ctrl-C's reach.
    ) as launcher:
        assert launcher.stdin is not None and launcher.stdout is not None
        try:
            meanwhile()
            if (answer := launcher.stdout.readline()) != b"ready\n":
                raise Unreachable(answer.decode(errors="replace").strip() or "the daemons did not start.")
            yield
        finally:
            # A byte, since a child that the caller has forked meanwhile would keep the pipe open.
            with contextlib.suppress(BrokenPipeError):
                launcher.stdin.write(b".")
            launcher.wait()


def _launch(folders: list[Path]) -> None:
    gc.disable()  # Nothing that is loaded here is garbage.
    from ppsvm_party.server.daemon import load_compiled_code

    load_compiled_code()
    gc.freeze()
    gc.enable()
    daemons = [_fork_daemon(folder) for folder in folders]
    try:
        for folder, (_, output) in zip(folders, daemons, strict=True):
            if output not in select.select([output, sys.stdin], [], [])[0]:
                return
            if not os.read(output, 1):
                last_words = (folder / _ERRORS).read_text(errors="replace").strip().rpartition("\n")[2]
                print(f"{folder.name}: its daemon did not start. {last_words}", flush=True)
                return
        print("ready", flush=True)
        select.select([sys.stdin], [], [])
    finally:
        # Whatever a daemon stores, it stores atomically, so it needs no time to stop.
        for process, _ in daemons:
            os.kill(process, signal.SIGKILL)
        for process, _ in daemons:
            os.waitpid(process, 0)
        os._exit(0)


def _fork_daemon(folder: Path) -> tuple[int, int]:
    """Its process id, and the pipe on which it prints its line once it is ready."""
    from ppsvm.cli import run

    reading, writing = os.pipe()
    if process := os.fork():
        os.close(writing)
        return process, reading
    os.dup2(writing, sys.stdout.fileno())
    os.dup2(os.open(folder / _ERRORS, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), sys.stderr.fileno())
    sys.exit(run(["party", "serve", "--until-stdin-closes", "--", str(folder)]))


if __name__ == "__main__":
    _launch([Path(argument) for argument in sys.argv[1:]])
