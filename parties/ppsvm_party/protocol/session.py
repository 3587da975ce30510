"""A party's hold on one open job. Its keys and state exist only in memory, and only while its OpenJob call lasts."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable

from ppsvm_common.errors import Refused, Unreachable
from ppsvm_common.net.channel import Channel, Direction
from ppsvm_common.net.contexts import PartyContext
from ppsvm_common.steps import Step
from ppsvm_party.policy.disclosure_guard import DisclosureGuard
from ppsvm_party.protocol.keys import JobKeys
from ppsvm_party.site import Site


class PartySession:
    """Pairs the coordinator's calls with the steps of the party's program, so the program alone fixes their order."""

    def __init__(self, site: Site, job_id: str, guard: DisclosureGuard, keys: JobKeys) -> None:
        self.site, self.job_id, self.guard, self.public = site, job_id, guard, keys.public
        self._keys = keys
        self._calls = asyncio.Queue[tuple[Step, Channel, asyncio.Future[Exception | None]]]()
        self._ended = asyncio.get_running_loop().create_future()
        self._idle = asyncio.timeout(site.config.idle_seconds)

    async def run(self, program: Callable[["PartySession"], Awaitable[None]]) -> None:
        try:
            async with self._idle:
                await program(self)
        except TimeoutError:
            raise Refused(
                f"dropped the job after {self.site.config.idle_seconds:g} s without a message.",
                "If the coordinator needs longer to solve, ask this party's owner to consider a higher idle_seconds.",
                public=True,
            ) from None
        finally:
            self._ended.set_result(None)

    async def serve(self, step: Step, channel: Channel) -> None:
        """Hand one call to the program. Returns when its step is done, or raises the step's failure."""
        outcome: asyncio.Future[Exception | None] = asyncio.get_running_loop().create_future()
        self._calls.put_nowait((step, channel, outcome))
        await asyncio.wait([outcome, self._ended], return_when=asyncio.FIRST_COMPLETED)
        if error := outcome.result() if outcome.done() else Unreachable("it has dropped this job.", public=True):
            raise error

    @contextlib.asynccontextmanager
    async def step(self, step: Step) -> AsyncIterator[PartyContext]:
        """Wait for the coordinator's next call, which must be for this step."""
        called, channel, outcome = await self._calls.get()
        self.guard.logged["step"] = step
        self.watch_over(channel, self.guard)
        try:
            if called != step:
                raise channel.violation("a step out of order")
            yield PartyContext(channel, self.site.index, len(self.site.study.parties), *self._keys[:3])
        except Exception as error:
            outcome.set_result(error)
            # The program goes no further, so no mask is used again. The job ends when the coordinator, having
            # heard every party's reason, hangs up.
            await asyncio.Event().wait()
        outcome.set_result(None)

    def watch_over(self, channel: Channel, guard: DisclosureGuard) -> None:
        """Have each message on the channel checked, and taken as a sign that the job is not idle."""

        def check(direction: Direction, tag: str, elements: int) -> None:
            self._reset_idle_timer()
            guard.check(direction, tag, elements)

        self._reset_idle_timer()
        channel.guard = check

    def _reset_idle_timer(self) -> None:
        if not self._ended.done():
            self._idle.reschedule(asyncio.get_running_loop().time() + self.site.config.idle_seconds)
