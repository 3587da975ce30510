"""What both daemons owe to the machine that runs them."""

import asyncio
import contextlib
import ctypes
import os
import signal
import socket
from collections.abc import AsyncIterator, Iterable
from pathlib import Path

from ppsvm_common.errors import MachineFault
from ppsvm_common.net.transport import host_and_port
from ppsvm_common.system import require_linux

_LOOK_SECONDS = 0.25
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


class Stopping:
    """SIGTERM or SIGINT asks a daemon to stop, and a second one to hurry. A `lifeline` pipe that closes does both."""

    def __init__(self, lifeline: int | None = None) -> None:
        self.asked, self.hurried = asyncio.Event(), False
        loop = asyncio.get_running_loop()
        for number in signal.SIGTERM, signal.SIGINT:
            loop.add_signal_handler(number, self._ask)
        if lifeline is not None:
            loop.add_reader(lifeline, self._ask)  # A closed pipe stays readable.

    def _ask(self) -> None:
        self.hurried = self.asked.is_set()
        self.asked.set()

    async def changes(self, paths: Iterable[Path]) -> AsyncIterator[None]:
        """Yield at first, and then after each change to these files, until the daemon is asked to stop."""
        paths, seen = list(paths), None
        while not self.asked.is_set():
            if seen != (seen := stamps(paths)):
                yield
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.asked.wait(), _LOOK_SECONDS)


def listener(address: str, remedy: str) -> socket.socket:
    host, port = host_and_port(address)
    try:
        family, *_, place = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        server = socket.create_server(place, family=family, backlog=1024, dualstack_ipv6=host == "::")
    except OSError as error:
        reason = error.strerror if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
        raise MachineFault(f"cannot listen on {address}: {reason}.", remedy) from None
    server.setsockopt(
        socket.IPPROTO_TCP, socket.TCP_NODELAY, 1
    )  # Each connection inherits it. asyncio would not set it.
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
