"""The party's gRPC server."""

import asyncio
import contextlib
import signal
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path

import grpc
import numpy as np
from grpc_health.v1 import health, health_pb2_grpc

from ppsvm_common.compute.ring import matmul
from ppsvm_common.data.exact_sums import exact_sums
from ppsvm_common.errors import BadInput
from ppsvm_common.net.transport import LEAST_PING_MS, keepalive
from ppsvm_common.startup import lasting_objects
from ppsvm_common.study.config import CONFIG_FILE
from ppsvm_common.study.member_folder import protect_folder, sweep_folder
from ppsvm_party.server.safe_errors import for_log, log_to_standard_error
from ppsvm_party.server.service import PartyService
from ppsvm_party.site import Site

_SWEEP_SECONDS = 2


@contextlib.asynccontextmanager
async def listening(service: PartyService) -> AsyncIterator[health.aio.HealthServicer]:
    membership, address = service.site.membership, service.site.config.listen
    server = grpc.aio.server(
        options=[
            *keepalive(),
            ("grpc.http2.min_ping_interval_without_data_ms", LEAST_PING_MS),
            # Otherwise a second daemon on the same port would start, and take half of the calls.
            ("grpc.so_reuseport", 0),
        ]
    )
    server.add_generic_rpc_handlers([service.rpc_handler()])
    status = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(status, server)
    # The party's own certificate gets through TLS for its health check. `PartyService` refuses it.
    callers = membership.study.coordinator.certificate + membership.me.certificate
    own = (membership.identity.pem(), membership.me.certificate.encode())
    try:
        server.add_secure_port(address, grpc.ssl_server_credentials([own], callers.encode(), require_client_auth=True))
    except RuntimeError:
        cause = f"cannot listen on {address}. Is a daemon already running there?"
        raise BadInput(cause, f"Stop it, or change `listen` in {CONFIG_FILE}.", member=service.site.name) from None
    await server.start()
    try:
        yield status
    finally:
        await server.stop(grace=None)


async def serve(folder: Path, ready: Callable[[Site], None], *, lifeline: int | None = None) -> None:
    """Serve until SIGTERM or SIGINT, then let the open jobs finish. A second signal stops at once.

    `lifeline` is a pipe from the program that started the daemon, which stops at once when that pipe closes.
    """
    log_to_standard_error()
    service = PartyService(Site.open(folder, for_daemon=True))
    site, loop = service.site, asyncio.get_running_loop()
    with lasting_objects():
        load_compiled_code()
    stop, hurry = asyncio.Event(), asyncio.Event()

    def on_stop() -> None:
        (hurry if stop.is_set() else stop).set()

    for signal_number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(signal_number, on_stop)
    if lifeline is not None:
        loop.add_reader(lifeline, on_stop)  # A closed pipe stays readable, so this acts as both signals.
    async with listening(service) as status:
        settings = site.config.model_dump(exclude={"version"})
        service.log.append("started", sync=True, study=site.study.fingerprint(), **settings)
        _log_table_faults(service)
        for notice in protect_folder(folder):
            service.log.append("folder", message=notice)
        site.queries.sweep()
        ready(site)
        await _sweep_until(stop, site)
        service.stopping = True
        await status.enter_graceful_shutdown()
        deadline = time.monotonic() + site.config.stop_seconds
        while service.admitted and time.monotonic() < deadline and not hurry.is_set():
            await asyncio.sleep(0.05)
    service.log.append("stopped", sync=True)


async def _sweep_until(stop: asyncio.Event, site: Site) -> None:
    """Keep removing what killed processes leave in the folder."""
    while not stop.is_set():
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), _SWEEP_SECONDS)
        with contextlib.suppress(OSError):  # A folder went away while it was read. The next sweep finishes.
            await asyncio.to_thread(site.queries.sweep)
            await asyncio.to_thread(sweep_folder, site.folder)


def _log_table_faults(service: PartyService) -> None:
    """Log where each fault is, for the operator. The coordinator hears only its kind."""
    for own in service.site.tables:
        for error in own.faults(service.site.study):
            service.log.append("table", **for_log(error))


def load_compiled_code() -> None:
    """Load numba's loops now, so that the first job does not wait for them."""
    exact_sums(np.ones(1))
    square = np.ones((64, 64), np.uint64)
    for left, right in (square, square), (square, square[:, :1]), (square.T, square[:, :1]):
        matmul(left, right)
