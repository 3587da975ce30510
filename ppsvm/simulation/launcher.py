"""Real party daemons on this machine, for as long as a block of code runs.

Loading a daemon's code is slow, so one launcher loads it and forks a process for each party before any key or table
is read. The launcher is a fresh interpreter: gRPC does not survive a fork once it is in use, and the other start
methods of `multiprocessing` would run the user's script again.
"""

import asyncio
import contextlib
import json
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection, wait
from pathlib import Path

from ppsvm_common.compute.threads import CORES
from ppsvm_common.errors import PpsvmError, Unreachable
from ppsvm_common.startup import lasting_objects
from ppsvm_common.system import ENDING_SIGNALS
from ppsvm_party.server.daemon import load_compiled_code, serve

_READY = "ready"
_POLL_SECONDS = 0.5

# Starts a daemon for each party's folder, calls its second argument, and waits until all are ready.
Start = Callable[[Sequence[Path], Callable[[], object]], None]


@contextlib.contextmanager
def running(folders: Sequence[Path]) -> Iterator[None]:
    """Run a daemon for each party's folder."""
    with launched(len(folders)) as start:
        start(folders, lambda: None)
        yield


@contextlib.contextmanager
def launched(parties: int, scratch: Path | None = None) -> Iterator[Start]:
    """Have a launcher wait to start so many daemons. They stop on leaving, or if this process or it is killed.

    It then removes the folder `scratch`, even if this process was killed.
    """
    with _spawn(parties, scratch) as launcher:
        orders, answers, started = launcher.stdin, launcher.stdout, False
        assert orders is not None and answers is not None

        def start(folders: Sequence[Path], meanwhile: Callable[[], object]) -> None:
            nonlocal started
            started = True
            with contextlib.suppress(BrokenPipeError):  # A launcher that has died is reported below.
                orders.write(f"{json.dumps(list(map(str, folders)))}\n".encode())
            meanwhile()
            for folder in folders:
                if (answer := answers.readline().decode(errors="replace").strip()) != _READY:
                    raise Unreachable(f"its daemon did not start. {answer}", member=folder.name)

        try:
            yield start
        finally:
            if started:
                # Closing the pipe is not enough: a child that the caller has forked meanwhile would keep it open.
                with contextlib.suppress(BrokenPipeError):
                    orders.write(b"\n")
            else:  # Bad input is reported without waiting for the launcher to load its code.
                _discard(scratch)
                launcher.kill()
            launcher.wait()


def _spawn(parties: int, scratch: Path | None) -> "subprocess.Popen[bytes]":
    # A signal to a whole group of processes must spare the launcher, which ends soon after its caller in any case.
    # It inherits the blocked signals, so they cannot end it while it imports.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, ENDING_SIGNALS)
    try:
        return subprocess.Popen(
            [sys.executable, "-P", "-Wignore::DeprecationWarning", "-m", __name__, str(os.getpid()), scratch or ""],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"OPENBLAS_NUM_THREADS": str(max(1, CORES // max(1, parties))), "GRPC_VERBOSITY": "NONE"},
            start_new_session=True,  # Ctrl-C then reaches only the caller, which stops the daemons itself.
        )
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _launch(caller: int, scratch: Path | None) -> None:
    """Read a line of folders, and print one for each daemon: that it is ready, or why not. Stop on more input."""
    for spared in ENDING_SIGNALS:
        signal.signal(spared, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, ENDING_SIGNALS)
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as orders:
        try:
            with lasting_objects():
                load_compiled_code()
            folders = json.loads(orders.readline().strip() or "[]")
            for answer in [_start(Path(folder)) for folder in folders]:
                if answer in wait([answer, orders.fileno()]):
                    print(answer.recv(), flush=True)
            # If the caller is killed, a child that it has forked may keep the pipe open.
            while folders and os.getppid() == caller and not wait([orders.fileno()], _POLL_SECONDS):
                pass
        finally:
            # Whatever a daemon stores, it stores atomically, so it needs no time to stop.
            for daemon in (daemons := multiprocessing.active_children()):
                daemon.kill()
            for daemon in daemons:
                daemon.join()
            _discard(scratch)
            os._exit(0)


def _discard(scratch: Path | None) -> None:
    if scratch:
        shutil.rmtree(scratch, ignore_errors=True)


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
    _launch(int(sys.argv[1]), Path(sys.argv[2]) if sys.argv[2] else None)
