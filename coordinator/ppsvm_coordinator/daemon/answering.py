"""Answer the parties' queries as they arrive. A call waits at each party, which speaks on it when it has one."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import replace

from ppsvm_common.errors import PpsvmError, Unreachable
from ppsvm_common.net.contexts import cancel_all
from ppsvm_common.net.transport import retry_seconds
from ppsvm_common.study.config import Membership
from ppsvm_common.study.job import QUERIES_AT_ONCE, Query
from ppsvm_coordinator.connection import Lost, NotReached
from ppsvm_coordinator.diagnosis import dialled_in
from ppsvm_coordinator.protocol.queries import QueryScorer
from ppsvm_coordinator.protocol.session import Session, Watch

_PAUSE_SECONDS = 0.5  # Between calls to a party that is down.
_FAULT_PAUSE_SECONDS = 5  # To one that answers with a fault, since each call has it read its files.


def answered_text(party: str, rows: int) -> str:
    return f"Answered {rows:,} rows for {party}."


@contextlib.asynccontextmanager
async def answering(
    membership: Membership, report: Callable[[str], None], watch: Watch | None = None
) -> AsyncIterator[None]:
    """Within the block, score every query. `report` is told of each, and of each failure."""
    silent: dict[str, PpsvmError] = {}  # The parties for which a query would wait in vain.

    def check_parties() -> None:
        for error in silent.values():
            raise replace(error)

    async def answer(session: Session, query: Query) -> None:
        try:
            await scorer.answer(session, query)
            report(answered_text(session.study.party_names[0], query.rows))
        except PpsvmError as error:
            report(f"error: {error}")

    async def listen(party: str) -> None:
        running: set[asyncio.Future[None]] = set()
        async with Session(membership, parties=[party]) as session:
            await session.describe()
            silent.pop(party, None)
            try:
                async for query in session.arrivals():
                    running.add(task := asyncio.ensure_future(answer(session, query)))
                    task.add_done_callback(running.remove)
                    if len(running) >= QUERIES_AT_ONCE:  # The others wait at their party.
                        await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            finally:
                await cancel_all(running)

    async def keep_listening(party: str) -> None:
        shown = ""
        while True:
            await dialled_in(membership, membership.study.among([party]).parties, retry_seconds())
            started, pause = time.monotonic(), _PAUSE_SECONDS
            try:
                await listen(party)
            except PpsvmError as error:
                if shown != (shown := str(error)):  # A failure that lasts is shown only once.
                    report(f"error: {error}")
                # A quick failure is left for each query to meet, so none is declined once the party is back.
                if isinstance(error, Unreachable) and time.monotonic() > started + 2 * _PAUSE_SECONDS:
                    silent[party] = error
                    continue
                if not isinstance(error, NotReached | Lost):
                    pause = _FAULT_PAUSE_SECONDS
            silent.pop(party, None)
            await asyncio.sleep(pause)

    async with QueryScorer(membership.folder, watch, check_parties) as scorer:
        listeners = {asyncio.ensure_future(keep_listening(party)) for party in membership.study.party_names}
        try:
            yield
        finally:
            await cancel_all(listeners)
