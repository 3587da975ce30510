"""The party's gRPC server."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import NamedTuple

import grpc
import numpy as np
from grpc_health.v1 import health_pb2, health_pb2_grpc

from ppsvm_common.compute.ring import matmul
from ppsvm_common.data.exact_sums import exact_sums
from ppsvm_common.errors import MachineFault, PpsvmError
from ppsvm_common.net.supervision import Stopping, forbid_core_dumps, listener, tell_supervisor
from ppsvm_common.net.transport import LEAST_PING_MS, keepalive, local_socket
from ppsvm_common.startup import lasting_objects
from ppsvm_common.study.config import CONFIG_FILE, STUDY_FILE, Membership
from ppsvm_common.study.identity import KEY_FILE
from ppsvm_common.study.member_folder import protect_folder, sweep_folder
from ppsvm_party.config import PartyConfig
from ppsvm_party.server.dial_out import DialOut
from ppsvm_party.server.safe_errors import log_to_standard_error
from ppsvm_party.server.service import PartyService
from ppsvm_party.site import Site

_SWEEP_SECONDS = 2


class Reach(NamedTuple):
    """How the daemon and the coordinator reach each other, as the files on disk say."""

    membership: Membership
    config: PartyConfig

    @property
    def essence(self) -> object:
        """All that the server is built from. Any other change is left to the next job."""
        me, coordinator = self.membership.me, self.membership.study.coordinator
        way = self.config.port_of(me) or (coordinator.address, self.config.proxy)
        return me.certificate, coordinator.certificate, way, local_socket(self.membership.folder)


class _StandardHealth(health_pb2_grpc.HealthServicer):
    def __init__(self, service: PartyService) -> None:
        self._service = service

    async def Check(self, *_: object) -> health_pb2.HealthCheckResponse:
        try:
            await self._service.check_health()
        except PpsvmError:
            return health_pb2.HealthCheckResponse(status="NOT_SERVING")
        return health_pb2.HealthCheckResponse(status="SERVING")


@contextlib.asynccontextmanager
async def listening(service: PartyService, reach: Reach | None = None) -> AsyncIterator[None]:
    membership, config = reach or (service.site.membership, service.site.config)
    me, coordinator = membership.me, membership.study.coordinator
    server = grpc.aio.server(
        options=[
            *keepalive(),
            ("grpc.keepalive_permit_without_calls", 1),
            ("grpc.http2.min_ping_interval_without_data_ms", LEAST_PING_MS),
            # Otherwise a second daemon on the same port would start, and take half of the calls.
            ("grpc.so_reuseport", 0),
        ]
    )
    server.add_generic_rpc_handlers([service.rpc_handler(membership)])
    health_pb2_grpc.add_HealthServicer_to_server(_StandardHealth(service), server)
    # The party's own certificate gets through TLS for its own commands. `PartyService` refuses it any other call.
    own, callers = (membership.identity.pem(), me.certificate.encode()), coordinator.certificate + me.certificate
    credentials = grpc.ssl_server_credentials([own], callers.encode(), require_client_auth=True)
    try:
        server.add_secure_port(f"unix-abstract:{local_socket(membership.folder)}", credentials)
    except RuntimeError:
        raise MachineFault(f"a daemon is already running for {membership.folder}.", member=me.name) from None
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(server.stop, None)
        stack.push_async_callback(server.start)  # Only a server that has started gives its sockets back.
        if port := config.port_of(me):
            service.link_fault, remedy = None, f"Free it, or change `listen` in {CONFIG_FILE}."
            try:
                server.add_secure_port(port, credentials)
            except RuntimeError:
                listener(port, remedy).close()  # gRPC does not say why, and this does.
                raise MachineFault(f"cannot listen on {port}.", remedy) from None
        else:
            service.link_fault = "it has not reached the coordinator yet."
            stack.callback(asyncio.create_task(DialOut(membership, config.proxy, service.note_link).run()).cancel)
        await server.start()
        yield


async def serve(folder: Path, ready: Callable[[Site], None], *, lifeline: int | None = None) -> None:
    """Serve until SIGTERM or SIGINT, then let the open jobs finish. A second signal stops at once.

    `lifeline` is a pipe from the program that started the daemon, which stops at once when that pipe closes.
    """
    log_to_standard_error()
    forbid_core_dumps()
    service = PartyService(Site.open(folder, for_daemon=True))
    with lasting_objects():
        load_compiled_code()
    stopping, first = Stopping(lifeline), Reach(service.site.membership, service.site.config)
    async with contextlib.AsyncExitStack() as server:
        await server.enter_async_context(listening(service))
        service.log_site("started")
        for notice in protect_folder(folder):
            service.log.append("folder", message=notice)
        ready(service.site)
        tell_supervisor()
        sweeping = asyncio.create_task(_keep_sweeping(service.site))
        await _follow_files(service, server, stopping, first)
        sweeping.cancel()
        service.stop_taking_jobs()
        deadline = time.monotonic() + service.site.config.stop_seconds
        while service.admitted and time.monotonic() < deadline and not stopping.hurried:
            await asyncio.sleep(0.05)
    if calls := asyncio.all_tasks() - {asyncio.current_task()}:  # gRPC takes one that the loop's end cuts for a crash.
        await asyncio.wait(calls, timeout=1)
    service.log.append("stopped", sync=True)


async def _follow_files(
    service: PartyService, server: contextlib.AsyncExitStack, stopping: Stopping, reach: Reach | None
) -> None:
    """Build the server again whenever its files ask for another, until the daemon is asked to stop."""
    folder, fault = service.site.folder, ""
    async for _ in stopping.changes(folder / name for name in (STUDY_FILE, CONFIG_FILE, KEY_FILE)):
        try:
            latest = Reach(Membership.load(folder), PartyConfig.read_toml(folder / CONFIG_FILE))
        except PpsvmError:  # Jobs are refused for it, and the server stays to say so.
            continue
        if reach and latest.essence == reach.essence:
            continue
        await server.aclose()
        try:
            await server.enter_async_context(listening(service, latest))
            reach, fault = latest, ""
        except PpsvmError as error:  # Such as a port that is taken for now.
            reach = None
            stopping.try_again()
            if fault != (fault := error.text):
                with contextlib.suppress(PpsvmError):
                    service.log.append("link", message=fault)


async def _keep_sweeping(site: Site) -> None:
    """Remove what killed processes leave in the folder."""
    while True:
        await asyncio.sleep(_SWEEP_SECONDS)
        with contextlib.suppress(OSError):  # A folder went away while it was read. The next sweep finishes.
            await asyncio.to_thread(sweep_folder, site.folder)


def load_compiled_code() -> None:
    """Load numba's loops now, so that the first job does not wait for them."""
    exact_sums(np.ones(1))
    square = np.ones((64, 64), np.uint64)
    for left, right in (square, square), (square, square[:, :1]), (square.T, square[:, :1]):
        matmul(left, right)
