"""`ppsvm party serve` as an administrator runs it: one command for each party."""

import contextlib
import os
import subprocess
import sys


@contextlib.contextmanager
def running(folders):
    daemons = []
    try:
        daemons.extend(start(folder, sharing=len(folders)) for folder in folders)
        for folder, daemon in zip(folders, daemons, strict=True):
            wait_until_ready(folder, daemon)
        yield daemons
    finally:
        for daemon in daemons:
            with daemon:
                daemon.kill()


@contextlib.contextmanager
def hub(folder):
    """`ppsvm study serve`, once it is ready."""
    with start_hub(folder) as daemon:
        try:
            wait_until_ready(folder, daemon)
            yield daemon
        finally:
            daemon.kill()


def start_hub(folder, launcher=()):
    return start(folder, 1, launcher, ["study", "serve"])


def start(folder, sharing=1, launcher=(), words=("party", "serve", "--until-stdin-closes")):
    command = [*launcher, sys.executable, "-m", "ppsvm", *words, str(folder)]
    threads = {"OPENBLAS_NUM_THREADS": str(max(1, os.cpu_count() // sharing))}
    with (folder / "daemon.err").open("wb") as errors:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": errors}
        return subprocess.Popen(command, env=os.environ | threads, **pipes)


def wait_until_ready(folder, daemon):
    assert b"ready" in daemon.stdout.readline(), (folder / "daemon.err").read_text()
