"""The health check, which a supervisor or the preflight runs."""

from pathlib import Path

import grpc

from ppsvm_common.errors import Unreachable
from ppsvm_common.net.transport import SERVICE, dialling, silence_seconds
from ppsvm_common.steps import Step
from ppsvm_common.study.config import Membership
from ppsvm_common.study.job import PROTOCOL_VERSION
from ppsvm_protos import party_pb2 as wire


class NotServing(Unreachable):
    """No daemon answers for this folder."""


async def check_health(folder: Path) -> None:
    """Ask this party's own daemon, over TLS, whether it could take a job now."""
    membership = Membership.load(folder)
    name, start = membership.me.name, wire.Envelope(start=wire.Start(protocol_version=PROTOCOL_VERSION))
    async with grpc.aio.secure_channel(*dialling(membership, membership.me)) as channel:
        ask = channel.stream_stream(
            f"/{SERVICE}/{Step.HEALTH.method}", wire.Envelope.SerializeToString, wire.Envelope.FromString
        )
        try:
            async for answer in ask(iter([start]), timeout=silence_seconds()):
                raise Unreachable(answer.failure.cause, answer.failure.remedy, member=name)
        except grpc.aio.AioRpcError:
            remedy = 'Start "ppsvm party serve". If that runs, see "ppsvm party log", and whether it is frozen.'
            raise NotServing("its daemon does not answer.", remedy, member=name) from None
