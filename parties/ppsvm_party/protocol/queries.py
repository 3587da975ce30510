"""Rows that a party's own users want scored through the study. They wait in the daemon's memory."""

import asyncio
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.errors import BadInput, Refused
from ppsvm_common.net.channel import Channel
from ppsvm_common.study.description import Arrivals, Declined
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.study.job import Query

MOST_QUERIES, MOST_BYTES = 1000, 1 << 30


def row_type(features: int) -> np.dtype[Any]:
    """A row as its user hands it over: its id's digest, and the encoded cells that it has."""
    return np.dtype([("id", np.uint64, (2,)), ("features", np.float64, (features,))])


@dataclass
class Pending:
    query: Query
    size: int
    rows: bytes | None = None  # Until they have all arrived.
    told: Channel | None = None  # The coordinator's call that has heard of it.
    # For its user: the answer, a refusal, or None to say that no coordinator listens.
    news: asyncio.Queue[Floats | Declined | None] = field(default_factory=asyncio.Queue)


class Queries:
    def __init__(self) -> None:
        self._held: dict[str, Pending] = {}
        self._listeners: dict[Channel, asyncio.Event] = {}

    @contextlib.contextmanager
    def place_for(self, query: Query, size: int) -> Iterator[Pending]:
        """Reserve memory for a query's rows, before they are read."""
        if query.id in self._held or not query.rows:
            raise BadInput("a query must have rows, and an id of its own.", public=True)
        if len(self._held) >= MOST_QUERIES or size + sum(each.size for each in self._held.values()) > MOST_BYTES:
            cause = f"at most {MOST_QUERIES:,} queries, with {MOST_BYTES >> 20:,} MiB of rows in all, may wait at once."
            raise Refused(cause, "Score fewer rows at a time.", public=True)
        self._held[query.id] = Pending(query, size)
        try:
            yield self._held[query.id]
        finally:
            del self._held[query.id]

    def submit(self, waiting: Pending, rows: bytes) -> None:
        waiting.rows = rows
        self._hand_on([waiting])

    def untold(self) -> tuple[Query, ...]:
        return tuple(each.query for each in self._held.values() if each.rows is not None and not each.told)

    async def announce(self, channel: Channel) -> None:
        """Tell the coordinator of each query as it arrives, until it hangs up."""
        self._listeners[channel] = arrived = asyncio.Event()
        try:
            while True:
                arrived.clear()
                for query in (queries := self.untold()):
                    self._held[query.id].told = channel
                await channel.send_record(Disclosure.DESCRIPTION, Arrivals(queries=queries))
                await arrived.wait()
        finally:
            del self._listeners[channel]
            self._hand_on([each for each in self._held.values() if each.told is channel])

    def rows_of(self, query: Query) -> bytes:
        """Only a query that this party's own user made is found."""
        if (waiting := self._held.get(query.id)) is None or waiting.query != query or waiting.rows is None:
            raise BadInput("it has no such rows waiting to be scored.", public=True)
        return waiting.rows

    def settle(self, query: str, outcome: Floats | Declined) -> None:
        if (waiting := self._held.get(query)) and waiting.rows is not None:
            waiting.rows = None
            waiting.news.put_nowait(outcome)

    def _hand_on(self, queries: list[Pending]) -> None:
        for waiting in queries:
            waiting.told = None
            if not self._listeners:
                waiting.news.put_nowait(None)
        for arrived in self._listeners.values():
            arrived.set()
