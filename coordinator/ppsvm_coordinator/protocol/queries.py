"""Keeps a scoring job open for each party, model and set of columns that is asked for, and gives each query to one."""

import asyncio
import contextlib
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

from ppsvm_common.errors import PpsvmError
from ppsvm_common.net.contexts import cancel_all
from ppsvm_common.study.config import Membership
from ppsvm_common.study.description import Declined
from ppsvm_common.study.job import LINKED_SECONDS, Query, new_id
from ppsvm_coordinator.connection import Call, Lost
from ppsvm_coordinator.protocol.score import Outdated, ScoringJob
from ppsvm_coordinator.protocol.session import Session, Watch


class _Kind(NamedTuple):
    """What the queries of one job have in common."""

    study: str
    client: str
    model: str
    wanted: tuple[int, ...]


@dataclass
class _Standing:
    job: ScoringJob
    session: Session
    used: asyncio.Event = field(default_factory=asyncio.Event)
    running: set[asyncio.Future[None]] = field(default_factory=set)

    async def score(self, query: Query) -> None:
        self.used.set()
        self.running.add(scoring := asyncio.ensure_future(self.job.score(query)))
        scoring.add_done_callback(self.running.remove)
        await scoring

    async def expire(self) -> None:
        await self.used.wait()
        await asyncio.sleep(LINKED_SECONDS)


class QueryScorer:
    """Its jobs are as few as the parties' `max_jobs`: a party ends an idle one to make room, and it is forgotten."""

    def __init__(
        self, folder: Path, watch: Watch | None = None, check_parties: Callable[[], None] = lambda: None
    ) -> None:
        """`check_parties` may raise, to spare a query the wait for a party that is known to be silent."""
        self._folder, self._watch, self._check_parties = folder, watch, check_parties
        self._jobs: dict[_Kind, _Standing] = {}
        self._openings = weakref.WeakValueDictionary[_Kind, asyncio.Lock]()
        self._described: set[str] = set()
        self._keepers: set[asyncio.Future[None]] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await cancel_all(self._keepers)

    async def answer(self, client: Session, query: Query) -> None:
        """Score a query of the session's one party. That party is told of a failure too, since its user waits."""
        try:
            await self.score(client.study.party_names[0], query)
        except Exception as fault:
            error = fault if isinstance(fault, PpsvmError) else PpsvmError(f"a query failed: {fault!r}")
            told = error if error.public else replace(error.for_others(), member=client.study.coordinator.name)
            with contextlib.suppress(PpsvmError):
                await client.decline(Declined.of(query, told))
            raise error from fault.__cause__

    async def score(self, client: str, query: Query) -> None:
        membership = Membership.load(self._folder)
        membership.study.check_dates()
        kind = _Kind(membership.study.fingerprint(), client, query.model, query.wanted)
        while True:
            async with self._openings.setdefault(kind, asyncio.Lock()):
                self._check_parties()
                if (standing := self._jobs.get(kind)) is None:
                    # Others wait for this query too, since a table in a database serves only a job's first.
                    return await (await self._open(membership, kind, query)).score(query)
            with contextlib.suppress(Outdated):
                return await standing.score(query)
            self._forget(kind, standing)

    def _forget(self, kind: _Kind, standing: _Standing) -> None:
        if self._jobs.get(kind) is standing:
            del self._jobs[kind]

    async def _open(self, membership: Membership, kind: _Kind, query: Query) -> _Standing:
        async with contextlib.AsyncExitStack() as closing:
            session = await closing.enter_async_context(Session(membership, self._watch))
            job = ScoringJob(session, session.study.party_names.index(kind.client))
            # A description brings a party any model that it missed. But it reruns a party's SQL, so it is asked once.
            if kind.model not in self._described:
                await session.describe()
            try:
                leases = await job.open(query)
            except Lost:
                await session.describe()  # This says why a party cannot be reached.
                raise
            self._described.add(kind.model)
            self._jobs[kind] = standing = _Standing(job, session)
            self._keepers.add(keeper := asyncio.ensure_future(self._keep(kind, standing, leases, closing.pop_all())))
            keeper.add_done_callback(self._keepers.remove)
        return standing

    async def _keep(
        self, kind: _Kind, standing: _Standing, leases: list[Call], closing: contextlib.AsyncExitStack
    ) -> None:
        """Close the job once a party ends it. Once its pseudonyms have served their time, open the next as well."""
        expiry = asyncio.ensure_future(standing.expire())
        ends = [expiry, *(asyncio.ensure_future(lease.finish()) for lease in leases)]
        async with closing:
            try:
                ended, _ = await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
                self._forget(kind, standing)
                await asyncio.gather(*standing.running, return_exceptions=True)
            finally:
                await cancel_all(ends)
        if expiry in ended:
            async with self._openings.setdefault(kind, asyncio.Lock()):
                with contextlib.suppress(PpsvmError):  # The next query meets the same fault, and is told of it.
                    if kind not in self._jobs:
                        renewal = Query(id=new_id(), model=kind.model, rows=0, wanted=kind.wanted)
                        await self._open(standing.session.membership, kind, renewal)
