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

from ppsvm_common.arrays import Floats
from ppsvm_common.errors import NotConverged, Refused, Unsupported
from ppsvm_common.files import locked
from ppsvm_common.net.channel import Channel
from ppsvm_common.net.contexts import CoordinatorContext, together
from ppsvm_common.net.prg import Prg
from ppsvm_common.steps import Step
from ppsvm_common.study.config import Membership
from ppsvm_common.study.description import Arrivals, Declined, Description, Recovery
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.study.job import Job, Query
from ppsvm_common.study.model_file import Cost, model_path
from ppsvm_common.study.policy import Balance
from ppsvm_coordinator.connection import Call, Connection
from ppsvm_coordinator.plan import Plan
from ppsvm_coordinator.protocol.align import Matching
from ppsvm_coordinator.protocol.keys import relay_keys
from ppsvm_coordinator.protocol.sums import PartySums
from ppsvm_coordinator.refusals import joint_refusal

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Watch:
    """Ways to follow a job."""

    # Told the stage, and the fraction of it that is done.
    progress: Callable[[str, float], None] = lambda _stage, _fraction: None
    # Told the bytes that a job is likely to send, before it opens.
    expected: Callable[[float], None] = lambda _bytes: None
    # Told the size of each message, once it has left or arrived.
    moved: Callable[[int], None] = lambda _bytes: None
    # Told, in a sentence, that the job waits for a party or starts again.
    delayed: Callable[[str], None] = lambda _sentence: None
    # Told the party, the direction, the tag and the array of every message: the whole of a job's traffic.
    observer: Callable[[str, str, str, NDArray[Any]], None] | None = None
    # Shown the factor of the Gram matrix, in a job that discloses it.
    gram: Callable[[Floats], None] = lambda _factor: None
    # Told the epsilon and the delta that a private job may spend, before it opens.
    stated: Callable[[float, float], None] = lambda _epsilon, _delta: None
    # Told each party's balance, once a private job has ended.
    left: Callable[[dict[str, Balance]], None] = lambda _balances: None
    # Shown each sum that a private job opens: with the parties' noise alone, and then with the coordinator's too.
    opened: Callable[[Floats, Floats], None] = lambda _seen, _used: None


class Session:
    public: Prg  # Set once a job is open.

    def __init__(
        self, membership: Membership, watch: Watch | None = None, parties: Sequence[str] | None = None
    ) -> None:
        """With `parties`, only those are called."""
        membership.check_is_coordinator()
        self.membership, self.study = membership, membership.study.among(parties)
        self.costs: list[Cost] = []
        self.notices: list[str] = []
        self.committed = False  # Once set, the job's result stands, and a lost party is only a notice.
        self.watch = watch or Watch()
        self.connections: list[Connection] = []
        self._job_id = ""
        self._dealt: list[Prg] = []
        self._leases: list[Call] = []  # The OpenJob calls, which stay open as long as the job.

    async def __aenter__(self) -> Self:
        self.study.check_dates()
        self.connections = [Connection(self.membership, party, self.watch.moved) for party in self.study.parties]
        return self

    async def __aexit__(self, *_: object) -> None:
        await together(connection.close() for connection in self.connections)

    async def describe(self) -> list[Description]:
        """Ask every party for its description, and let it catch up on any model that it has staged."""

        async def ask(connection: Connection) -> Description:
            description = await self.describe_party(connection)
            self.check_study(description, connection.party.name)
            await self.catch_up(connection, description)
            return description

        return await together(map(ask, self.connections))

    async def describe_party(self, connection: Connection) -> Description:
        call = await connection.call(Step.DESCRIBE)
        return await self._channel(call, connection).receive_record(Disclosure.DESCRIPTION, Description)

    async def catch_up(self, connection: Connection, description: Description) -> None:
        if description.staged:
            await self._recover(connection, self._fate_of(description.staged))

    def check_study(self, description: Description, party: str) -> None:
        if differing := self.membership.study.differences(description.digests):
            cause = f"its study.toml differs from yours in the {' and the '.join(differing)}."
            raise Refused(cause, "Agree on one copy, and have every party join it.", member=party, public=True)

    async def ask_to_stand_aside(self, job: Job) -> None:
        """These parties are not in the job. Raises the refusals of all that want their owner's approval."""

        async def ask(connection: Connection) -> list[Refused]:
            call = await connection.call(Step.STAND_ASIDE, job.id)
            await self._channel(call, connection).send_record(Disclosure.JOB, job)
            try:
                await call.finish()
            except Refused as refusal:
                return [refusal]
            return []

        await self.describe()
        if refusals := [refusal for found in await together(map(ask, self.connections)) for refusal in found]:
            raise joint_refusal(refusals)

    async def arrivals(self) -> AsyncIterator[Query]:
        """Yield each query of the session's one party, as it is made."""
        channel = self._channel(await self.connections[0].call(Step.LISTEN), self.connections[0])
        while True:
            for query in (await channel.receive_record(Disclosure.DESCRIPTION, Arrivals)).queries:
                yield query

    async def decline(self, declined: Declined) -> None:
        await self._recover(self.connections[0], Recovery(declined=(declined,)))

    async def open(self, job: Job) -> list[Call]:
        """Open the job with fresh keys. Returns the calls that last as long as it does."""
        self._job_id, self._dealt = job.id, [Prg.fresh() for _ in self.connections]
        self.committed, self._leases = False, []
        async with self._calls(Step.OPEN_JOB) as (leases, context):
            self.public = await relay_keys(context, job.model_dump_json().encode())
        self._leases = leases
        return leases

    async def run(self, job: Job, work: Callable[[], Awaitable[_Result]]) -> _Result:
        """Open the job, do the work, and close the job. A lost party cancels the work."""
        leases = await self.open(job)
        ends = [asyncio.ensure_future(lease.finish()) for lease in leases]
        all_ended, working = asyncio.gather(*ends), asyncio.ensure_future(work())
        try:
            either: list[asyncio.Future[Any]] = [all_ended, working]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not working.done() and not self.committed:
                all_ended.result()
            result = await working
            # Let the parties log the end and free their places. The result stands even if one is lost now.
            await asyncio.wait(ends, timeout=2)
            return result
        finally:
            for task in working, *ends:
                task.cancel()
            await asyncio.gather(all_ended, working, *ends, return_exceptions=True)

    @contextlib.asynccontextmanager
    async def step(self, step: Step) -> AsyncIterator[CoordinatorContext]:
        """Open a channel to each party for one step. On leaving, every party has finished it."""
        async with self._calls(step) as (calls, context):
            try:
                yield context
            except (NotConverged, Unsupported):
                # Every party finds so too. To hang up now would stop it before it has put its ledger right.
                await asyncio.gather(*(call.finish() for call in calls), return_exceptions=True)
                raise
            except BaseException:
                if step == Step.SCORE:  # Its job goes on, for other queries.
                    for call in calls:
                        call.cancel()
                raise
            # All are heard out, so that the analyst learns of every owner whose approval is needed.
            ends = await asyncio.gather(*(call.finish() for call in calls), return_exceptions=True)
            failures = [end for end in ends if end is not None]
            if self.committed:
                self.notices += [
                    f'One party will get the model at the next job or "ppsvm check": {failure}' for failure in failures
                ]
            elif failures and failures == (refusals := [each for each in failures if isinstance(each, Refused)]):
                raise joint_refusal(refusals)
            elif failures:
                raise failures[0]

    async def compute(self, stage: str, work: Callable[[Callable[[float], None]], _Result]) -> _Result:
        """Run long arithmetic off the event loop. Its progress callback raises once the job has been cancelled."""
        cancelled = threading.Event()

        def progress(fraction: float) -> None:
            if cancelled.is_set():
                raise asyncio.CancelledError
            self.watch.progress(stage, fraction)

        started = time.perf_counter()
        progress(0)
        try:
            return await asyncio.to_thread(work, progress)
        finally:
            cancelled.set()
            self.costs.append(Cost(stage, time.perf_counter() - started, 0, 0))

    @contextlib.asynccontextmanager
    async def _calls(self, step: Step) -> AsyncIterator[tuple[list[Call], CoordinatorContext]]:
        started = time.perf_counter()
        for lease in self._leases:
            lease.step = step
        progress = functools.partial(self.watch.progress, step)
        progress(0)
        calls = await together(connection.call(step, self._job_id) for connection in self.connections)
        channels = [self._channel(*pair) for pair in zip(calls, self.connections, strict=True)]
        yield calls, CoordinatorContext(channels, self._dealt, progress, self.watch.opened)
        sent = sum(channel.traffic.bytes for channel in channels)
        rounds = max(1, *(channel.traffic.rounds for channel in channels))
        self.costs.append(Cost(step.value, time.perf_counter() - started, sent, rounds))

    def _channel(self, call: Call, connection: Connection) -> Channel:
        name, observer = connection.party.name, self.watch.observer
        return Channel(call, name, observer=observer and functools.partial(observer, name))

    def _fate_of(self, staged: Sequence[str]) -> Recovery:
        """Say which staged models were published, that is, stored here. While any job publishes, none is abandoned."""
        folder = self.membership.folder
        try:
            with locked(folder, wait=False):
                abandoned = tuple(model for model in staged if not model_path(folder, model).exists())
        except BlockingIOError:
            abandoned = ()
        published = tuple(model for model in staged if model_path(folder, model).exists())
        return Recovery(published=published, abandoned=abandoned)

    async def _recover(self, connection: Connection, recovery: Recovery) -> None:
        call = await connection.call(Step.RECOVER)
        await self._channel(call, connection).send_record("recovery", recovery)
        await call.finish()


@dataclass(frozen=True)
class OpenJob:
    """A job whose rows are matched."""

    id: str
    session: Session
    plan: Plan
    matching: Matching
    charges: list[float]  # To each party's budget, so far.

    @property
    def notices(self) -> list[str]:
        return [*self.plan.notices, *self.matching.notices(), *self.session.notices]

    def sums(self, context: CoordinatorContext) -> PartySums:
        return PartySums(context, self.matching, self.plan.task.rho, self.plan.task.selection, self.charges.append)
