"""Take the calls of the parties that dial out, and join each job's connections to their tunnels.

A job dials the local socket that stands for a party, and does its own TLS with that party through here.
"""

import asyncio
import contextlib
import functools
import os
import socket
import ssl
import struct
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field

from ppsvm_common.errors import MachineFault
from ppsvm_common.net.contexts import cancel_all
from ppsvm_common.net.transport import beat_seconds, local_socket, silence_seconds
from ppsvm_common.net.tunnel import (
    BEAT,
    DAEMON_NAME_BYTES,
    FAULTS,
    OPEN,
    PIECE_BYTES,
    TAKEN,
    carry,
    read_soon,
    tls_context,
)
from ppsvm_common.study.config import Membership
from ppsvm_coordinator.daemon.hub_door import Door

_MOST_SPARES = 4  # Of one party. More come only from a daemon whose link was cut and is back, so the oldest go.

Handler = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]


@dataclass(eq=False)
class _Spare:
    writer: asyncio.StreamWriter
    job: asyncio.StreamWriter | None = None  # The connection that has taken it.
    has_served: bool = False  # Then its end says nothing of the party.


@dataclass
class _Line:
    """One party's tunnels."""

    name: str
    tunnels: int = 0  # Spare or in use.
    # Until its last tunnel ends, or its last spare fails. One in use shows nothing, since it may be stuck behind data.
    is_there: bool = False
    daemon: bytes = b""  # The one that they are from.
    rival: bytes = b""  # The last one that was turned away.
    spares: list[_Spare] = field(default_factory=list)


class Hub:
    def __init__(self, membership: Membership, report: Callable[[str], None]) -> None:
        self._membership, self._report = membership, report
        self._parties = [party for party in membership.study.parties if party.address is None]
        self._lines = {ssl.PEM_cert_to_DER_cert(party.certificate): _Line(party.name) for party in self._parties}
        self._changed = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()

    @contextlib.asynccontextmanager
    async def open(self, listen: str | None) -> AsyncIterator[None]:
        """Take the parties' calls on `listen`, for the length of the block."""
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(cancel_all, self._tasks)
            await self._listen_locally(stack, "", self._tell_who_is_there)
            for line in self._lines.values():
                await self._listen_locally(stack, line.name, functools.partial(self._put_through, line))
            if listen:
                tls = tls_context(self._membership, self._parties, server=True)
                door = Door(tls, functools.partial(self._start, self._admit), self._report)
                await stack.enter_async_context(door.open(listen))
            yield

    async def _listen_locally(self, stack: contextlib.AsyncExitStack, party: str, handler: Handler) -> None:
        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            caller = writer.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            if struct.unpack("iII", caller)[1] in (0, os.geteuid()):  # Only they can read the coordinator's key.
                self._start(handler, reader, writer)
            else:
                writer.close()

        folder = self._membership.folder
        try:
            server = await asyncio.start_unix_server(accept, f"\0{local_socket(folder, party)}", limit=PIECE_BYTES)
        except OSError:
            raise MachineFault(f'Another "ppsvm study serve" is running for {folder}.') from None
        stack.callback(server.close)

    def _start(self, handler: Handler, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async def handle() -> None:
            with contextlib.suppress(*FAULTS), contextlib.closing(writer):
                await handler(reader, writer)

        self._tasks.add(task := asyncio.create_task(handle()))
        task.add_done_callback(self._tasks.discard)

    async def _admit(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Serve one daemon of a party at a time. A copy of its folder would spend the same budget again."""
        line, spare = self._lines[writer.get_extra_info("ssl_object").getpeercert(binary_form=True)], _Spare(writer)
        try:
            daemon = await read_soon(reader, DAEMON_NAME_BYTES)
            if not line.is_there or daemon == line.daemon:
                line.daemon = daemon
                await self._keep(line, spare, reader)
                return
            if line.rival != daemon:
                line.rival = daemon
                self._report(f"Turned away a second daemon of {line.name}, since the first has not gone.")
            writer.write(TAKEN)
            await read_soon(reader)  # Until it has heard that, and hangs up.
        finally:
            if not spare.job:  # To close it politely would hold it for as long as the other end liked.
                writer.transport.abort()

    async def _keep(self, line: _Line, spare: _Spare, reader: asyncio.StreamReader) -> None:
        """Keep a party's tunnel spare until a job takes it, and then carry that job's connection."""
        line.spares.append(spare)
        while len(line.spares) > _MOST_SPARES:
            line.spares.pop(0).writer.transport.abort()
        line.tunnels += 1
        self._note(line, is_there=True)
        beating = asyncio.create_task(_beat(spare))
        try:
            while await read_soon(reader) == BEAT:
                pass
            if spare.job:
                spare.has_served = True
                await carry(reader, spare.job)
        finally:
            beating.cancel()
            if spare in line.spares:
                line.spares.remove(spare)
            if spare.job:
                spare.job.close()
            line.tunnels -= 1
            self._note(line, is_there=bool(line.spares or (line.is_there and spare.has_served and line.tunnels)))

    async def _put_through(self, line: _Line, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async with asyncio.timeout(silence_seconds()):
            while line.is_there and not line.spares:  # The party dials another as soon as one is taken.
                await self._changed.wait()
        if line.spares:
            spare = line.spares.pop()
            spare.job = writer
            spare.writer.write(OPEN)
            await carry(reader, spare.writer)
            spare.has_served = True
            spare.writer.transport.abort()  # A frozen party would never end it.

    async def _tell_who_is_there(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Send a line of the parties' names, and another at each change, until the job hangs up."""
        while not (reader.at_eof() or writer.is_closing()):
            writer.write(" ".join(line.name for line in self._lines.values() if line.is_there).encode() + b"\n")
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(beat_seconds()):
                    await self._changed.wait()

    def _note(self, line: _Line, *, is_there: bool) -> None:
        if is_there != line.is_there:
            line.is_there = is_there
            self._report(f"{line.name} has {'dialled in' if is_there else 'gone'}.")
        self._changed.set()
        self._changed.clear()


async def _beat(spare: _Spare) -> None:
    while not spare.job:
        spare.writer.write(BEAT)
        await asyncio.sleep(4 * beat_seconds())
