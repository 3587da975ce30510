"""The coordinator's hold on a study's parties: it opens a job, runs its steps, and notices a lost party at once."""

import asyncio
import contextlib
import functools
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from numpy.typing import NDArray

from ppsvm_common.errors import BadInput, NotConverged, PpsvmError, Refused, Unsupported
from ppsvm_common.files import locked
from ppsvm_common.net.channel import Channel, Traffic
from ppsvm_common.net.contexts import CoordinatorContext, together
from ppsvm_common.net.prg import Prg
from ppsvm_common.net.transport import silence_seconds
from ppsvm_common.study.config import Membership
from ppsvm_common.study.description import Declined, Description, Recovery
from ppsvm_common.study.job import Job, Scoring, Step
from ppsvm_common.study.model_file import Cost, model_path
from ppsvm_coordinator.connection import Call, Connection
from ppsvm_coordinator.protocol.keys import relay_keys

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Watch:
    """Ways to follow a job."""

    # Told the stage, and the fraction of it that is done.
    progress: Callable[[str, float], None] = lambda _stage, _fraction: None
    # Told the party, the direction, the tag and the array of every message: the whole of a job's traffic.
    observer: Callable[[str, str, str, NDArray[Any]], None] | None = None


class Session:
    public: Prg  # Set once a job is open.

    def __init__(self, membership: Membership, watch: Watch | None = None) -> None:
        if membership.me != membership.study.coordinator:
            raise BadInput(f"{membership.folder} is {membership.me.name}'s folder, not the coordinator's.")
        membership.check_dates()
        self.membership = membership
        self.study = membership.study
        self.costs: list[Cost] = []
        self.notices: list[str] = []
        self._committed = False
        self._watch = watch or Watch()
        self._connections: list[Connection] = []
        self._job_id = ""
        self._dealt: list[Prg] = []
        self._step: Step = "OpenJob"

    async def __aenter__(self) -> Self:
        self._connections = [Connection(self.membership, party) for party in self.study.parties]
        return self

    async def __aexit__(self, *_: object) -> None:
        await together(connection.close() for connection in self._connections)

    async def describe(self) -> list[Description]:
        return await together(self.describe_party(index) for index in range(len(self._connections)))

    async def describe_party(self, index: int) -> Description:
        connection = self._connections[index]
        call = await connection.call("Describe", timeout=silence_seconds())
        description = await self._channel(call, connection).receive_record("description", Description)
        if differing := self.study.differences(description.digests):
            raise Refused(
                f"{connection.party.name}: its study.toml differs from yours in the {' and the '.join(differing)}. "
                'Agree on one copy, then run "ppsvm check".'
            )
        if description.staged:
            await self._recover(connection, self._fate_of(description.staged))
        return description

    async def run(self, job: Job, work: Callable[[], Awaitable[_Result]]) -> _Result:
        """Open the job with fresh keys, do the work, and close the job. A lost party cancels the work."""
        try:
            return await self._run(job, work)
        except (BadInput, Refused) as error:
            if isinstance(job.task, Scoring):  # Its asker waits at a party, and would not hear otherwise.
                declined = Declined(
                    query=job.task.query, reason=error.public[:5000], by_policy=isinstance(error, Refused)
                )
                with contextlib.suppress(PpsvmError):
                    await self._recover(self._connections[job.task.client], Recovery(declined=(declined,)))
            raise

    def commit(self) -> None:
        """From here on the job's result stands, and a lost party is only a notice."""
        self._committed = True

    async def _run(self, job: Job, work: Callable[[], Awaitable[_Result]]) -> _Result:
        self._job_id, self._dealt = job.id, [Prg.fresh() for _ in self._connections]
        self._committed = False
        async with self._calls("OpenJob") as (leases, context):
            self.public = await relay_keys(context, job.model_dump_json().encode())

        async def guard(lease: Call) -> None:
            await lease.ended()
            raise await lease.failure(self._step)

        guards = asyncio.ensure_future(together(guard(lease) for lease in leases))
        working = asyncio.ensure_future(work())
        try:
            await asyncio.wait([guards, working], return_when=asyncio.FIRST_COMPLETED)
            if not working.done() and not self._committed:
                guards.result()
            result = await working
        finally:
            guards.cancel()
            working.cancel()
            await asyncio.gather(guards, working, return_exceptions=True)
        # The result stands even if a party is lost now: it drops the job when its connection ends.
        await asyncio.gather(*(self._close(connection) for connection in self._connections), return_exceptions=True)
        return result

    @contextlib.asynccontextmanager
    async def step(self, step: Step) -> AsyncIterator[CoordinatorContext]:
        """A channel to each party for one step. On leaving, every party has finished it."""
        async with self._calls(step) as (calls, context):
            try:
                yield context
            except (NotConverged, Unsupported):
                # Every party finds so too. To hang up now would stop it before it has put its ledger right.
                await together(call.ended() for call in calls)
                raise
            # All are heard out, so that the analyst learns of every owner whose approval is needed.
            ends = await asyncio.gather(*(call.finish() for call in calls), return_exceptions=True)
            failures = [end for end in ends if end is not None]
            if self._committed:
                self.notices += [f"One party will get the model at the next job: {failure}" for failure in failures]
            elif failures and all(isinstance(failure, Refused) for failure in failures):
                raise _joint_refusal(failures)
            elif failures:
                raise failures[0]

    async def compute(self, stage: str, work: Callable[[Callable[[float], None]], _Result]) -> _Result:
        """Run long arithmetic off the event loop. Its progress callback raises once the job has been cancelled."""
        cancelled = threading.Event()

        def progress(fraction: float) -> None:
            if cancelled.is_set():
                raise asyncio.CancelledError
            self._watch.progress(stage, fraction)

        started = time.perf_counter()
        progress(0)
        try:
            return await asyncio.to_thread(work, progress)
        finally:
            cancelled.set()
            self.costs.append(Cost(stage, time.perf_counter() - started, 0, 0))

    @contextlib.asynccontextmanager
    async def _calls(self, step: Step) -> AsyncIterator[tuple[list[Call], CoordinatorContext]]:
        started, self._step = time.perf_counter(), step
        progress = functools.partial(self._watch.progress, step)
        progress(0)
        calls = await together(connection.call(step, self._job_id) for connection in self._connections)
        channels = [self._channel(*pair) for pair in zip(calls, self._connections, strict=True)]
        yield calls, CoordinatorContext(channels, self._dealt, progress)
        traffic: list[Traffic] = [channel.traffic for channel in channels]
        rounds = max(1, *(party.rounds for party in traffic))
        self.costs.append(Cost(step, time.perf_counter() - started, sum(party.bytes for party in traffic), rounds))

    def _channel(self, call: Call, connection: Connection) -> Channel:
        name, observer = connection.party.name, self._watch.observer
        return Channel(call, name, observer=observer and functools.partial(observer, name))

    def _fate_of(self, staged: Sequence[str]) -> Recovery:
        """A model is published once the coordinator has stored it. While another job publishes, none is given up."""
        folder = self.membership.folder
        try:
            with locked(folder, wait=False):
                abandoned = tuple(model for model in staged if not model_path(folder, model).exists())
        except BlockingIOError:
            abandoned = ()
        return Recovery(
            published=tuple(model for model in staged if model_path(folder, model).exists()), abandoned=abandoned
        )

    async def _recover(self, connection: Connection, recovery: Recovery) -> None:
        call = await connection.call("Settle", timeout=silence_seconds())
        await self._channel(call, connection).send_record("recovery", recovery)
        await call.finish()

    async def _close(self, connection: Connection) -> None:
        await (await connection.call("CloseJob", self._job_id, timeout=2)).finish()


def _joint_refusal(refusals: Sequence[BaseException]) -> Refused:
    """Each is worded "party (step): reason". Parties with one reason are named together."""
    parties_of: dict[str, list[str]] = {}
    for refusal in refusals:
        party, _, reason = str(refusal).partition(" ")
        parties_of.setdefault(reason, []).append(party)
    return Refused(" ".join(f"{', '.join(parties)} {reason}" for reason, parties in parties_of.items()))
