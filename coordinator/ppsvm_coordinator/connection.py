"""The coordinator's connection to one party, and what its failures mean."""

import asyncio
import os

import grpc

from ppsvm_common.errors import BadInput, NotConverged, PpsvmError, Refused, Unreachable
from ppsvm_common.net.channel import decode_envelope, violation
from ppsvm_common.net.transport import SERVICE, dial, is_loopback
from ppsvm_common.steps import Step
from ppsvm_common.study.config import Membership, Party
from ppsvm_common.study.job import PROTOCOL_VERSION
from ppsvm_common.text import printable
from ppsvm_protos import party_pb2 as wire

_KIND_OF = {kind.exit_code: kind for kind in (BadInput, Refused, NotConverged)}
_LONGEST_TEXT = 2000


class Lost(Unreachable):
    """A party that had answered was lost during the job, perhaps only briefly."""


class Connection:
    def __init__(self, membership: Membership, party: Party) -> None:
        self.party = party
        self._channel = dial(membership, party)

    async def call(self, step: Step, job_id: str = "", timeout: float | None = None) -> "Call":
        method: grpc.aio.StreamStreamMultiCallable[wire.Envelope, bytes] = self._channel.stream_stream(
            f"/{SERVICE}/{step.method}", wire.Envelope.SerializeToString
        )
        call = Call(method(timeout=timeout), self.party, step)
        await call.send(wire.Envelope(start=wire.Start(protocol_version=PROTOCOL_VERSION, job_id=job_id)))
        return call

    async def close(self) -> None:
        await self._channel.close()


class Call:
    """One step's stream, as a `Link`. A party's failure is raised by the read that meets it."""

    def __init__(self, call: grpc.aio.StreamStreamCall[wire.Envelope, bytes], party: Party, step: Step) -> None:
        self.step = step  # The one that a failure names.
        self._call, self._party = call, party

    async def send(self, envelope: wire.Envelope) -> None:
        try:
            await self._call.write(envelope)
        except (grpc.aio.AioRpcError, grpc.aio.InternalError, asyncio.InvalidStateError):
            raise await self._broken() from None

    async def receive(self) -> wire.Envelope:
        if (envelope := await self._read()) is None:
            raise await self._broken()
        return envelope

    async def finish(self) -> None:
        """Wait until the party has ended the call, and raise unless it ended well."""
        if await self._read() is not None:
            raise violation(self._party.name, "more than the step takes")
        if await self._call.code() != grpc.StatusCode.OK:
            raise await self._broken()

    async def _read(self) -> wire.Envelope | None:
        try:
            raw = await self._call.read()
        except grpc.aio.AioRpcError:
            return None
        if not isinstance(raw, bytes):
            return None
        envelope = decode_envelope(raw, self._party.name)
        if not envelope.HasField("failure"):
            return envelope
        self._call.cancel()  # The party keeps the stream open until it knows that it was heard.
        failure = envelope.failure
        cause, remedy = (printable(text[:_LONGEST_TEXT]) for text in (failure.cause, failure.remedy))
        if failure.code == Unreachable.exit_code:
            raise self._unreachable(cause, remedy)
        raise self._error(_KIND_OF.get(failure.code, Unreachable), cause, remedy)

    async def _broken(self) -> PpsvmError:
        """Why the call has ended with no word from the party."""
        details = printable(await self._call.details() or "")
        if await self._call.code() == grpc.StatusCode.INVALID_ARGUMENT:  # It runs another version of the protocol.
            return self._error(BadInput, details)
        return self._unreachable(*(_diagnose(self._party, details) if self.step == Step.DESCRIBE else ("", "")))

    def _unreachable(self, cause: str, remedy: str) -> PpsvmError:
        address, why = self._party.address, f": {cause}" if cause else "."
        if self.step == Step.DESCRIBE:
            return Unreachable(f"it cannot be reached at {address}{why}", remedy, member=self._party.name, public=True)
        return self._error(Lost, f"it was lost at {address}{why}", "Have its daemon checked, then try again.")

    def _error(self, kind: type[PpsvmError], cause: str, remedy: str = "") -> PpsvmError:
        return kind(cause, remedy, member=self._party.name, step=self.step, public=True)


def _diagnose(party: Party, details: str) -> tuple[str, str]:
    """A cause and a remedy. gRPC reports every failure to connect as UNAVAILABLE, so only its text tells them apart."""
    details = details.lower()
    if "certificate_verify_failed" in details or "peer name" in details:
        return "it showed a certificate that is not the pinned one.", "Check the addresses and pins in study.toml."
    proxy = next((name for name in ("grpc_proxy", "https_proxy", "http_proxy") if os.environ.get(name)), None)
    if proxy and not is_loopback(party.address):
        return f"no answer through the proxy that {proxy} names.", "Check the proxy, or add the host to no_proxy."
    if "connection refused" in details:
        return "nothing listens there.", 'Ask it to run "ppsvm party serve".'
    if any(sign in details for sign in ("closed", "reset", "broken pipe", "alert")):
        return "it hung up during the TLS handshake.", "Its study.toml may pin another certificate for the coordinator."
    return "no answer.", "Check the address, its daemon and any firewall."
