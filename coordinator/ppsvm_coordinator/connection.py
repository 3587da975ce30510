"""The coordinator's connection to one party, and what its failures mean."""

import asyncio
import functools
import os
from collections.abc import Awaitable, Callable

import grpc

from ppsvm_common.errors import PpsvmError, Unreachable
from ppsvm_common.net.channel import decode_envelope
from ppsvm_common.net.transport import SERVICE, STATUS_OF, dial, is_loopback, silence_seconds
from ppsvm_common.study.config import Membership, Party
from ppsvm_common.study.job import PROTOCOL_VERSION, Step
from ppsvm_common.text import printable
from ppsvm_protos import party_pb2 as wire

_ERROR_OF = {status: error for error, status in STATUS_OF.items() if error is not Unreachable}
# When a write meets a call that has just ended, grpc.aio puts this in the place of the call's own status.
_OVERWRITTEN = (grpc.StatusCode.INTERNAL, "Internal error from Core")


class Lost(Unreachable):
    """A party that had answered was lost during the job, perhaps only briefly."""

    def __init__(self, party: Party, step: Step, cause: str = "") -> None:
        super().__init__(
            f"lost {party.name} ({party.address}) in step {step}{cause and ': '}{cause.rstrip('.')}. "
            f"Ask {party.name} to check its daemon, then try again."
        )
        self.party, self.step = party.name, step


class Connection:
    def __init__(self, membership: Membership, party: Party) -> None:
        self.party = party
        self._channel = dial(membership, party)

    async def call(self, step: Step, job_id: str = "", timeout: float | None = None) -> "Call":
        call = await self._start(step, job_id, timeout)
        if job_id and step not in ("OpenJob", "CloseJob"):
            call.repeat = functools.partial(self._start, step, job_id, silence_seconds())
        return call

    async def _start(self, step: Step, job_id: str, timeout: float | None) -> "Call":
        method: grpc.aio.StreamStreamMultiCallable[wire.Envelope, bytes] = self._channel.stream_stream(
            f"/{SERVICE}/{step}", wire.Envelope.SerializeToString
        )
        call = Call(method(timeout=timeout), self.party, step)
        await call.send(wire.Envelope(start=wire.Start(protocol_version=PROTOCOL_VERSION, job_id=job_id)))
        return call

    async def close(self) -> None:
        await self._channel.close()


class Call:
    """One step's stream, as a `Link`."""

    # A party never runs a step twice: asked again, it only says why the step failed.
    repeat: Callable[[], Awaitable["Call"]] | None = None

    def __init__(self, call: grpc.aio.StreamStreamCall[wire.Envelope, bytes], party: Party, step: Step) -> None:
        self._call, self._party, self._step = call, party, step

    async def send(self, envelope: wire.Envelope) -> None:
        try:
            await self._call.write(envelope)
        except (grpc.aio.AioRpcError, grpc.aio.InternalError, asyncio.InvalidStateError):
            raise await self.failure(self._step) from None

    async def receive(self) -> wire.Envelope:
        try:
            raw = await self._call.read()
        except grpc.aio.AioRpcError:
            raw = None
        if not isinstance(raw, bytes):
            raise await self.failure(self._step)
        return decode_envelope(raw, self._party.name)

    async def ended(self) -> bool:
        """Wait for the party to end the call; True if it ended well."""
        return await self._call.code() == grpc.StatusCode.OK

    async def finish(self) -> None:
        if not await self.ended():
            raise await self.failure(self._step)

    async def failure(self, step: Step) -> PpsvmError:
        """Why the call has ended, worded for the coordinator's user."""
        party, status, details = self._party, await self._call.code(), printable(await self._call.details() or "")
        if (status, details) == _OVERWRITTEN:
            try:
                return await (await self.repeat()).failure(step) if self.repeat else Lost(party, step)
            except PpsvmError as error:
                return error
        if status in _ERROR_OF:
            return _ERROR_OF[status](f"{party.name} (step {step}): {details}")
        if status == grpc.StatusCode.INTERNAL:
            return Unreachable(f"{party.name} (step {step}): {details}")
        own_words = details if status == grpc.StatusCode.ABORTED else ""
        if step == "Describe":
            cause = own_words or _diagnose(party, details)
            return Unreachable(f"cannot reach {party.name} at {party.address}: {cause}")
        return Lost(party, step, own_words)


def _diagnose(party: Party, details: str) -> str:
    """gRPC reports every failure to connect as UNAVAILABLE, so only its text tells them apart."""
    details = details.lower()
    if "certificate_verify_failed" in details or "peer name" in details:
        return "it showed a certificate that is not the pinned one. Check the addresses and pins in study.toml."
    proxy = next((name for name in ("grpc_proxy", "https_proxy", "http_proxy") if os.environ.get(name)), None)
    if proxy and not is_loopback(party.address):
        return f"no answer through the proxy that {proxy} names. Check the proxy, or add the host to no_proxy."
    if "connection refused" in details:
        return 'nothing listens there. Ask it to run "ppsvm party serve".'
    if any(sign in details for sign in ("closed", "reset", "broken pipe", "alert")):
        return "it hung up during the TLS handshake. Its study.toml may pin another certificate for the coordinator."
    return "no answer. Check the address, its daemon and any firewall."
