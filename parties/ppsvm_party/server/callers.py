"""Notice that the coordinator has frozen or vanished. Its pulse counts as life, and so does any message that moves."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

from ppsvm_common.errors import Unreachable
from ppsvm_common.net.transport import beat_seconds, silence_seconds


@dataclass
class _Caller:
    calls: int = 0
    signs: int = 0


class Callers:
    """The coordinator's connections that have a call open, each by the random name that it gave itself."""

    def __init__(self) -> None:
        self._callers: dict[str, _Caller] = {}

    def heard(self, name: str) -> None:
        if caller := self._callers.get(name):
            caller.signs += 1

    @contextlib.asynccontextmanager
    async def watching(self, name: str) -> AsyncIterator[None]:
        """End the block once the caller has been silent for too long."""
        caller = self._callers.setdefault(name, _Caller())
        caller.calls += 1
        try:
            async with asyncio.timeout(None) as deadline:
                watch = asyncio.create_task(_expire(caller, deadline))
                try:
                    yield
                finally:
                    watch.cancel()
        except TimeoutError:
            if not deadline.expired():
                raise
            raise Unreachable(
                f"the coordinator gave no sign of life for {silence_seconds():g} s.", public=True
            ) from None
        finally:
            caller.calls -= 1
            if not caller.calls:
                del self._callers[name]


async def _expire(caller: _Caller, deadline: asyncio.Timeout) -> None:
    """Count beats and not seconds, so that time in which this process could not listen is not held against it."""
    missed, beat = 0, beat_seconds()
    while missed < silence_seconds() / beat:
        signs = caller.signs
        await asyncio.sleep(beat)
        missed = missed + 1 if caller.signs == signs else 0
    deadline.reschedule(0)
