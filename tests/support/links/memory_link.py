"""A `Link` inside one process."""

import asyncio

from ppsvm_protos import party_pb2 as wire


class MemoryLink:
    """One end of a link inside a process."""

    def __init__(self, inbox: asyncio.Queue[wire.Envelope], outbox: asyncio.Queue[wire.Envelope]) -> None:
        self._inbox, self._outbox = inbox, outbox

    @classmethod
    def pair(cls) -> tuple["MemoryLink", "MemoryLink"]:
        # As short as a network's buffers, so that a protocol which would deadlock there does here too.
        there: asyncio.Queue[wire.Envelope] = asyncio.Queue(2)
        back: asyncio.Queue[wire.Envelope] = asyncio.Queue(2)
        return cls(back, there), cls(there, back)

    async def send(self, envelope: wire.Envelope) -> None:
        await self._outbox.put(envelope)

    async def receive(self) -> wire.Envelope:
        return await self._inbox.get()
