"""The connection that a party dials out. It carries the bytes of one gRPC connection, which has its own TLS within.

Both ends show their pinned certificates, and the party sends the random name of its running daemon. While the tunnel is
spare, the coordinator's daemon sends BEAT and the party echoes it. OPEN, echoed likewise, gives it over to a call.
TAKEN turns away a second daemon of one party.
"""

import asyncio
import contextlib
import os
import ssl
from collections.abc import Iterable

from ppsvm_common.net.transport import silence_seconds
from ppsvm_common.study.config import Member, Membership

BEAT, OPEN, TAKEN = b".", b">", b"!"
DAEMON_NAME_BYTES = 16
PIECE_BYTES = 1 << 18
# Any of these ends a tunnel. TimeoutError and ssl.SSLError are kinds of OSError.
FAULTS = (OSError, asyncio.IncompleteReadError)

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]


def tls_context(membership: Membership, peers: Iterable[Member], *, server: bool) -> ssl.SSLContext:
    """Trust these members' certificates and no other. None of them can sign another."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname, context.verify_mode = False, ssl.CERT_REQUIRED
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.load_verify_locations(cadata="".join(peer.certificate for peer in peers))
    if server:
        context.num_tickets = 0
    with open(os.memfd_create("key"), "wb") as file:  # ssl takes a key only from a file. This one is in memory.
        file.write(membership.identity.pem() + membership.me.certificate.encode())
        file.flush()
        context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
    return context


async def read_soon(reader: asyncio.StreamReader, size: int = 1) -> bytes:
    async with asyncio.timeout(silence_seconds()):
        return await reader.readexactly(size)


async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Copy until either end hangs up, and no faster than the bytes are taken."""
    with contextlib.suppress(*FAULTS):
        while piece := await reader.read(PIECE_BYTES):
            writer.write(piece)
            await writer.drain()
    writer.close()
