"""The coordinator's connection to one party, and what its failures mean."""

import asyncio
import contextlib
import secrets
import threading
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

import grpc

from ppsvm_common.errors import BadInput, NotConverged, PpsvmError, Refused, Unreachable
from ppsvm_common.net.channel import decode_envelope, violation
from ppsvm_common.net.transport import SERVICE, beat_seconds, dialling, silence_seconds
from ppsvm_common.steps import Step
from ppsvm_common.study.config import Membership, Party
from ppsvm_common.study.job import PROTOCOL_VERSION
from ppsvm_common.text import printable
from ppsvm_coordinator.diagnosis import why_not_dialled_in, why_not_reached
from ppsvm_protos import party_pb2 as wire

_KIND_OF = {kind.exit_code: kind for kind in (BadInput, Refused, NotConverged)}
_LONGEST_TEXT = 2000
_Result = TypeVar("_Result")


class Lost(Unreachable):
    """A party that had answered was lost during the job, perhaps only briefly."""


class NotReached(Unreachable):
    """A party did not answer the first call."""


class OtherRelease(BadInput):
    """A party speaks another version of the protocol."""


class Connection:
    """Its calls fail once the party has given no sign of life for a while. Any message that moves is one."""

    def __init__(
        self, membership: Membership, party: Party, moved: Callable[[int], None] = lambda _bytes: None
    ) -> None:
        self.membership, self.party = membership, party
        self.silent = False
        self._channel = grpc.aio.secure_channel(*dialling(membership, party))
        self._name, self._moved, self._heard = secrets.token_hex(8), moved, time.monotonic()
        self._loop, self._closed = asyncio.get_running_loop(), threading.Event()
        self._pulse: grpc.Channel | None = None
        self._later = self._loop.call_later(beat_seconds(), self._start_pulse)  # A quick job needs none.

    async def call(self, step: Step, job_id: str = "") -> "Call":
        if self.silent:
            raise await self.unreachable(step)
        method: grpc.aio.StreamStreamMultiCallable[wire.Envelope, bytes] = self._channel.stream_stream(
            f"/{SERVICE}/{step.method}", wire.Envelope.SerializeToString
        )
        call = Call(method(), self, step)
        start = wire.Start(protocol_version=PROTOCOL_VERSION, job_id=job_id, caller=self._name)
        await call.send(wire.Envelope(start=start))
        return call

    async def close(self) -> None:
        self._later.cancel()
        self._closed.set()
        if self._pulse:
            self._pulse.close()
        await self._channel.close()

    def heard(self, size: int = 0) -> None:
        """A message of this size has arrived, or was taken."""
        self._heard = time.monotonic()
        self._moved(size)

    async def unreachable(self, step: Step, details: str = "") -> Unreachable:
        """Why a call ended with no word from the party."""
        party = self.party
        why = None if party.address else await why_not_dialled_in(self.membership, party)
        if why is None and self.silent:
            why = f"no sign of life for {silence_seconds():g} s.", "Have its daemon, its link and any firewall checked."
        if step == Step.DESCRIBE:
            cause, remedy = why or why_not_reached(party, details)
            at = f" at {party.address}" if party.address else ""
            return NotReached(f"it cannot be reached{at}: {cause}", remedy, member=party.name, public=True)
        cause, remedy = why or ("the connection was cut.", "Have its daemon checked, then try again.")
        return Lost(f"it was lost: {cause}", remedy, member=party.name, step=step, public=True)

    def _start_pulse(self) -> None:
        self._pulse = grpc.secure_channel(*dialling(self.membership, self.party, carries_data=False))
        threading.Thread(target=self._beat, args=[self._pulse], name="ppsvm-pulse", daemon=True).start()

    def _beat(self, channel: grpc.Channel) -> None:
        """On its own connection it waits behind no data, and on its own thread behind no arithmetic.

        A pulse fails only if gRPC's pings go unanswered, and not because the party's program is busy.
        """
        silence, patience, sign = silence_seconds(), None, wire.Start(caller=self._name).SerializeToString()
        with contextlib.suppress(ValueError, RuntimeError):  # The channel, or the loop, has just been closed.
            pulse: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(f"/{SERVICE}/Pulse")
            while True:
                try:
                    pulse(sign, timeout=patience)
                    self._heard, patience = time.monotonic(), None
                except grpc.RpcError:
                    if (patience := self._heard + silence - time.monotonic()) <= 0:
                        break
                if self._closed.wait(beat_seconds()):
                    return
            self._loop.call_soon_threadsafe(self._give_up)

    def _give_up(self) -> None:
        self.silent = True
        self._closing = asyncio.ensure_future(self.close())  # That cancels its calls.


class Call:
    """One step's stream, as a `Link`. A party's failure is raised by the read that meets it."""

    def __init__(
        self, call: grpc.aio.StreamStreamCall[wire.Envelope, bytes], connection: Connection, step: Step
    ) -> None:
        self.step = step  # The one that a failure names.
        self._call, self._connection, self._party = call, connection, connection.party

    async def send(self, envelope: wire.Envelope) -> None:
        try:
            await self._unless_silent(self._call.write(envelope))
        except (grpc.aio.AioRpcError, grpc.aio.InternalError, asyncio.InvalidStateError):
            raise await self._broken() from None
        self._connection.heard(envelope.ByteSize())

    async def receive(self) -> wire.Envelope:
        if (envelope := await self._read()) is None:
            raise await self._broken()
        return envelope

    def cancel(self) -> None:
        self._call.cancel()

    async def finish(self) -> None:
        """Wait until the party has ended the call, and raise unless it ended well."""
        if await self._read() is not None:
            raise violation(self._party.name, "more than the step takes")
        if await self._call.code() != grpc.StatusCode.OK:
            raise await self._broken()

    async def _read(self) -> wire.Envelope | None:
        try:
            raw = await self._unless_silent(self._call.read())
        except grpc.aio.AioRpcError:
            return None
        if not isinstance(raw, bytes):
            return None
        envelope = decode_envelope(raw, self._party.name)
        self._connection.heard(len(raw))
        if not envelope.HasField("failure"):
            return envelope
        self._call.cancel()  # The party keeps the stream open until it knows that it was heard.
        failure = envelope.failure
        cause, remedy = (printable(text[:_LONGEST_TEXT]) for text in (failure.cause, failure.remedy))
        passing = failure.code == Unreachable.exit_code and self.step != Step.DESCRIBE
        raise self._error(Lost if passing else _KIND_OF.get(failure.code, Unreachable), cause, remedy)

    async def _unless_silent(self, waiting: Awaitable[_Result]) -> _Result:
        try:
            return await waiting
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if not self._connection.silent or (task and task.cancelling()):
                raise
        raise await self._connection.unreachable(self.step)

    async def _broken(self) -> PpsvmError:
        details = printable(await self._call.details() or "")
        if await self._call.code() == grpc.StatusCode.INVALID_ARGUMENT:
            return self._error(OtherRelease, details)
        return await self._connection.unreachable(self.step, details)

    def _error(self, kind: type[PpsvmError], cause: str, remedy: str = "") -> PpsvmError:
        return kind(cause, remedy, member=self._party.name, step=self.step, public=True)
