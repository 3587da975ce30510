"""The health check, which a supervisor or the preflight runs."""

from pathlib import Path

import grpc
from grpc_health.v1 import health, health_pb2

from ppsvm_common.errors import Unreachable
from ppsvm_common.net.transport import dial, silence_seconds
from ppsvm_common.study.config import CONFIG_FILE, Membership, Party
from ppsvm_party.config import PartyConfig


async def check_health(folder: Path) -> None:
    """Ask this party's own daemon, over TLS, whether it is serving."""
    membership = Membership.load(folder)
    host, _, port = PartyConfig.read_toml(folder / CONFIG_FILE).listen.rpartition(":")
    address = f"{'localhost' if host in ('0.0.0.0', '[::]') else host}:{port}"
    own = Party(name=membership.me.name, certificate=membership.me.certificate, address=address)
    async with dial(membership, own) as channel:
        check: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(f"/{health.SERVICE_NAME}/Check")
        try:
            answer = await check(b"", timeout=silence_seconds())
        except grpc.aio.AioRpcError:
            raise Unreachable(f"its daemon does not answer at {address}.", member=own.name) from None
    if health_pb2.HealthCheckResponse.FromString(answer).status != health_pb2.HealthCheckResponse.SERVING:
        raise Unreachable("its daemon is stopping.", member=own.name)
