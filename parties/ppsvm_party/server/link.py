"""The party's end of one call's stream."""

import contextlib

import grpc

from ppsvm_common.errors import BadInput, PpsvmError, Unreachable
from ppsvm_common.net.channel import decode_envelope, violation
from ppsvm_common.study.job import PROTOCOL_VERSION
from ppsvm_party.server.callers import Callers
from ppsvm_protos import party_pb2 as wire

Context = grpc.aio.ServicerContext[bytes, wire.Envelope]


class ServerLink:
    def __init__(self, context: Context, callers: Callers) -> None:
        self._context, self._callers, self.caller = context, callers, ""
        self._speaks_another_version = False

    async def send(self, envelope: wire.Envelope) -> None:
        try:
            await self._context.write(envelope)
        except grpc.aio.BaseError:
            raise Unreachable("the coordinator hung up.", public=True) from None
        self._callers.heard(self.caller)

    async def receive(self) -> wire.Envelope:
        raw = await self._context.read()
        if not isinstance(raw, bytes):
            raise Unreachable("the coordinator hung up.", public=True)
        self._callers.heard(self.caller)
        return decode_envelope(raw, "the coordinator")

    async def receive_start(self) -> str:
        """Read the call's first message, and return the job's id."""
        envelope = await self.receive()
        if not envelope.HasField("start"):
            raise violation("the coordinator", "a call that did not begin with a Start")
        if (version := envelope.start.protocol_version) != PROTOCOL_VERSION:
            self._speaks_another_version = True
            cause = f"it speaks protocol version {PROTOCOL_VERSION} and the coordinator version {version}."
            raise BadInput(cause, "Install the same release at both.", public=True)
        self.caller = envelope.start.caller[:32]
        return envelope.start.job_id

    async def fail(self, error: PpsvmError) -> None:
        """Send an error that the caller may hear, then discard what arrives until the caller hangs up.

        If the party ended the call, a write of the caller's could meet that end, and gRPC would lose the reason.
        """
        if self._speaks_another_version:  # A gRPC status is the one answer that every release can read.
            await self._context.abort(grpc.StatusCode.INVALID_ARGUMENT, error.text)
        cause, remedy = (text.encode(errors="replace").decode() for text in (error.cause, error.remedy))
        with contextlib.suppress(Unreachable):
            async with self._callers.watching(self.caller):
                await self.send(wire.Envelope(failure=wire.Failure(code=error.exit_code, cause=cause, remedy=remedy)))
                while isinstance(await self._context.read(), bytes):
                    pass
