"""A party with no address keeps spare tunnels to the coordinator's daemon, each of which leads to its own server."""

import asyncio
import base64
import contextlib
import http.client
import os
import random
import secrets
import socket
import ssl
import urllib.parse
import urllib.request
from collections.abc import Callable

from ppsvm_common.errors import BadInput
from ppsvm_common.net.transport import beat_seconds, host_and_port, is_loopback, local_socket, silence_seconds
from ppsvm_common.net.tunnel import (
    BEAT,
    DAEMON_NAME_BYTES,
    FAULTS,
    PIECE_BYTES,
    TAKEN,
    Stream,
    carry,
    read_soon,
    tls_context,
)
from ppsvm_common.study.config import Membership
from ppsvm_party.config import check_proxy

_SPARES = 2  # A job needs one for its data, and one for its pulse.
_MOST_IN_USE = 64
_PAUSE_BEATS = 1, 3  # Well within the time for which a job waits for a lost party.


class DialOut:
    def __init__(self, membership: Membership, proxy: str | None, report: Callable[[str | None], None]) -> None:
        """`report` is told why the coordinator cannot be reached, or None once it can."""
        coordinator = membership.study.coordinator
        assert coordinator.address  # `StudyConfig` saw to that.
        self._address, self._report = coordinator.address, report
        self._proxy = urllib.parse.urlsplit(proxy or _proxy_for(self._address))
        self._tls = tls_context(membership, [coordinator], server=False)
        self._server = f"\0{local_socket(membership.folder)}"
        self._places = asyncio.Semaphore(_SPARES + _MOST_IN_USE)
        self._name = secrets.token_bytes(DAEMON_NAME_BYTES)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(_SPARES):
                tasks.create_task(self._keep_spare(tasks))

    async def _keep_spare(self, tasks: asyncio.TaskGroup) -> None:
        while True:
            await self._places.acquire()
            try:
                tasks.create_task(self._serve(await self._wait_for_call()))
            except (*FAULTS, http.client.HTTPException, ValueError) as error:  # The last is for a malformed host.
                self._places.release()
                way = f" through the proxy {self._proxy.netloc.rpartition('@')[2]}" if self._proxy.netloc else ""
                self._report(f"it cannot reach the coordinator at {self._address}{way}: {_reason(error)}.")
                await asyncio.sleep(random.uniform(*_PAUSE_BEATS) * beat_seconds())

    async def _wait_for_call(self) -> Stream:
        silence, host = silence_seconds(), host_and_port(self._address)[0]
        reader, writer = await asyncio.open_connection(
            sock=await asyncio.to_thread(self._connect, silence),
            ssl=self._tls,
            server_hostname=host,
            ssl_handshake_timeout=silence,
            limit=PIECE_BYTES,
        )
        try:
            writer.write(self._name)
            while True:
                if (sign := await read_soon(reader)) == TAKEN:
                    raise OSError("another daemon has dialled in with this party's key; stop any copy of this folder")
                writer.write(sign)
                self._report(None)
                if sign != BEAT:
                    return reader, writer
        except BaseException:
            writer.transport.abort()
            raise

    def _connect(self, timeout: float) -> socket.socket:
        proxy, target = self._proxy, host_and_port(self._address)
        if not proxy.hostname:
            return socket.create_connection(target, timeout)
        headers = {"Host": self._address}
        if proxy.username:
            login = urllib.parse.unquote_to_bytes(f"{proxy.username}:{proxy.password or ''}")
            headers["Proxy-Authorization"] = f"Basic {base64.b64encode(login).decode()}"
        connection = http.client.HTTPConnection(proxy.hostname, proxy.port, timeout)
        connection.set_tunnel(*target, headers)
        connection.connect()
        return connection.sock

    async def _serve(self, tunnel: Stream) -> None:
        try:
            with contextlib.suppress(*FAULTS), contextlib.closing(tunnel[1]):
                reader, writer = await asyncio.open_unix_connection(self._server, limit=PIECE_BYTES)
                with contextlib.closing(writer):
                    await asyncio.gather(carry(tunnel[0], writer), carry(reader, tunnel[1]))
        finally:
            self._places.release()


def _proxy_for(address: str) -> str:
    """The proxy that `https_proxy` and `no_proxy` choose, in either case of letters."""
    direct = is_loopback(address) or urllib.request.proxy_bypass(address)
    try:
        return check_proxy(proxy) if (proxy := urllib.request.getproxies().get("https")) and not direct else ""
    except BadInput as error:
        raise BadInput(f"https_proxy is not usable: {error}.", "Mend it, or set `proxy` in party.toml.") from None


def _reason(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return "the certificate shown is not the pinned one; another study runs there, or a proxy inspects TLS"
    if isinstance(error, ssl.SSLError) and error.reason == "WRONG_VERSION_NUMBER":
        return 'what answers there is not "ppsvm study serve"'
    if isinstance(error, UnicodeError):
        return "a host's name is malformed"
    if isinstance(error, ssl.SSLError | asyncio.IncompleteReadError | ConnectionResetError):
        return "the other end hung up, as it does when it stops, or if its study.toml lacks this party's certificate"
    if isinstance(error, TimeoutError | ConnectionAbortedError):
        return "no answer"
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno)
    return str(error)[:200]  # Such as a proxy's "403 Forbidden".
