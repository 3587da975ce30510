"""What both daemons owe to the machine that runs them."""

import asyncio
import contextlib
import ctypes
import math
import os
import signal
import socket
import time
from collections.abc import AsyncIterator, Iterable, Sequence
from pathlib import Path

from ppsvm_common.errors import MachineFault
from ppsvm_common.net.transport import host_and_port
from ppsvm_common.system import require_linux

_LOOK_SECONDS = 0.25
_AGAIN_SECONDS = 2
_STILL_SECONDS, _MOST_WAITS = 1, 10
_PR_SET_DUMPABLE = 4

Stamps = list[tuple[int, ...]]


def stamps(paths: Iterable[Path]) -> Stamps:
    """All that a write to each file changes, or its replacement, removal or new mode."""

    def stamp(path: Path) -> tuple[int, ...]:
        try:
            status = path.stat()
        except OSError:
            return ()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    return list(map(stamp, paths))


def wait_until_still(paths: Sequence[Path]) -> None:
    """A table that is being written would pass for a short one."""
    for _ in range(_MOST_WAITS):
        before = stamps(paths)
        if all(time.time() - stamp[2] / 1e9 > _STILL_SECONDS for stamp in before if stamp):
            return
        time.sleep(_STILL_SECONDS)
        if stamps(paths) == before:
            return
    raise MachineFault("one of its tables is still being written.", "Try again once that is done.", public=True)


class Stopping:
    """SIGTERM or SIGINT asks a daemon to stop, and a second one to hurry. A `lifeline` pipe that closes does both."""

    def __init__(self, lifeline: int | None = None) -> None:
        self.asked, self.hurried, self._due = asyncio.Event(), False, math.inf
        loop = asyncio.get_running_loop()
        for number in signal.SIGTERM, signal.SIGINT:
            loop.add_signal_handler(number, self._ask)
        if lifeline is not None:
            loop.add_reader(lifeline, self._ask)  # A closed pipe stays readable.

    def _ask(self) -> None:
        self.hurried = self.asked.is_set()
        self.asked.set()

    def try_again(self) -> None:
        """Have `changes` yield again soon, though no file has changed."""
        self._due = time.monotonic() + _AGAIN_SECONDS

    async def changes(self, paths: Iterable[Path]) -> AsyncIterator[None]:
        """Yield at first, and then after each change to these files, until the daemon is asked to stop."""
        paths, seen = list(paths), None
        while not self.asked.is_set():
            if seen != (seen := stamps(paths)) or time.monotonic() > self._due:
                self._due = math.inf
                yield
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LOOK_SECONDS):
                    await self.asked.wait()


def listener(address: str, remedy: str) -> socket.socket:
    host, port = host_and_port(address)
    try:
        family, *_, place = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        server = socket.create_server(place, family=family, backlog=1024, dualstack_ipv6=host == "::")
    except OSError as error:
        reason = error.strerror if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
        raise MachineFault(f"cannot listen on {address}: {reason}.", remedy) from None
    # Each connection inherits it. asyncio would not set it.
    server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return server


def tell_supervisor() -> None:
    """Let systemd know that the daemon is ready (sd_notify)."""
    if path := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as supervisor, contextlib.suppress(OSError):
            supervisor.sendto(b"READY=1", f"\0{path[1:]}" if path.startswith("@") else path)


def forbid_core_dumps() -> None:
    """One would hold the key and the table. A limit on its size does not stop one that is piped to a program."""
    require_linux()
    ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)
