"""The coordinator's one open port. A caller gets past it only with a pinned certificate, and holds little till then."""

import asyncio
import collections
import contextlib
import ipaddress
import socket
import ssl
import time
from collections.abc import AsyncIterator, Callable

from ppsvm_common.net.contexts import cancel_all
from ppsvm_common.net.supervision import listener
from ppsvm_common.net.transport import silence_seconds
from ppsvm_common.net.tunnel import PIECE_BYTES

# Callers that have shown no certificate yet. Each holds a descriptor and at most half a megabyte.
MOST_STRANGERS = 256
_REPORT_SECONDS = 60

Admit = Callable[[asyncio.StreamReader, asyncio.StreamWriter], None]


class Door:
    def __init__(self, tls: ssl.SSLContext, admit: Admit, report: Callable[[str], None]) -> None:
        self._tls, self._admit, self._report = tls, admit, report
        self._strangers: dict[asyncio.Task[None], str] = {}  # Each handshake and its network, from the oldest.
        self._turned_away, self._next_report = 0, 0.0

    @contextlib.asynccontextmanager
    async def open(self, address: str) -> AsyncIterator[None]:
        with listener(address, "Free it, or name another with --listen.") as port:
            port.setblocking(False)
            accepting = asyncio.create_task(self._accept(port))
            try:
                yield
            finally:
                await cancel_all([accepting, *self._strangers])

    async def _accept(self, port: socket.socket) -> None:
        while True:
            try:
                caller, (host, *_) = await asyncio.get_running_loop().sock_accept(port)
            except OSError:  # The caller has left already, or descriptors are short for now.
                await asyncio.sleep(0.1)
                continue
            if len(self._strangers) >= MOST_STRANGERS:
                self._make_room()
            task = asyncio.create_task(self._shake_hands(caller, host))
            self._strangers[task] = _network_of(host)
            task.add_done_callback(lambda done: self._strangers.pop(done, None))
            await asyncio.sleep(0)  # A flood must not keep the loop from the others.

    def _make_room(self) -> None:
        """Drop the oldest caller of the network that has the most, so that a flood pushes out only its own."""
        [(busiest, _)] = collections.Counter(self._strangers.values()).most_common(1)
        oldest = next(task for task, network in self._strangers.items() if network == busiest)
        del self._strangers[oldest]
        oldest.cancel()

    async def _shake_hands(self, caller: socket.socket, host: str) -> None:
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(PIECE_BYTES)
        try:
            await loop.connect_accepted_socket(
                lambda: asyncio.StreamReaderProtocol(reader, self._admit),
                caller,
                ssl=self._tls,
                ssl_handshake_timeout=silence_seconds(),
            )
        except OSError:
            self._turned_away += 1
            if time.monotonic() >= self._next_report:  # Otherwise strangers could fill the disk.
                self._report(f"Turned away {host}, which showed no pinned certificate ({self._turned_away:,} so far).")
                self._next_report = time.monotonic() + _REPORT_SECONDS


def _network_of(host: str) -> str:
    """Whoever has one IPv6 address has a whole network of them."""
    address = ipaddress.ip_address(host)
    if isinstance(address, ipaddress.IPv4Address) or address.ipv4_mapped:
        return host
    return address.packed[:6].hex()
