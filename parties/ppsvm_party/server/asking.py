"""Both ends of the call by which a party's own user hands rows to its daemon, and waits for their scores."""

import queue
from collections.abc import Callable, Iterator

import grpc
import numpy as np
from pydantic import NonNegativeInt

from ppsvm_common.arrays import Floats
from ppsvm_common.errors import BadInput, Unreachable
from ppsvm_common.net.channel import Channel
from ppsvm_common.net.transport import SERVICE, dialling
from ppsvm_common.schema import Schema
from ppsvm_common.steps import Step
from ppsvm_common.study.config import Membership
from ppsvm_common.study.description import Declined, error_kind
from ppsvm_common.study.job import PROTOCOL_VERSION, Query
from ppsvm_party.protocol.queries import Queries
from ppsvm_protos import party_pb2 as wire

RUN_SERVE = 'Ask it to run "ppsvm study serve", or "ppsvm study answer" once.'
_LONGEST_WAIT = 1e8  # gRPC takes no endless deadline.


class _Asked(Schema):
    query: Query
    size: NonNegativeInt  # Of its rows, in bytes.


class _News(Schema):
    unheard: bool = False  # No coordinator listens, and the query goes on waiting.
    declined: Declined | None = None


async def serve_user(channel: Channel, queries: Queries) -> None:
    """The query is withdrawn as soon as this call ends."""
    asked = await channel.receive_record("asked", _Asked)
    with queries.place_for(asked.query, asked.size) as waiting:
        queries.submit(waiting, await channel.receive_bytes("rows", asked.size))
        while (news := await waiting.news.get()) is None:
            await channel.send_record("news", _News(unheard=True))
        await channel.send_record("news", _News(declined=news if isinstance(news, Declined) else None))
        if not isinstance(news, Declined):
            await channel.send("answer", news)


def ask_daemon(
    membership: Membership, query: Query, rows: bytes, outputs: int, wait: float, unheard: Callable[[], None]
) -> Floats:
    """Return each row's scores and then, for each party, 1 if it lacks the row.

    `unheard` is called whenever the query is found to have no coordinator listening.
    """
    study, answer = membership.study, []

    async def ask(channel: Channel) -> None:
        await channel.send_record("asked", _Asked(query=query, size=len(rows)))
        await channel.send_bytes("rows", rows)
        while (news := await channel.receive_record("news", _News)).unheard:
            unheard()
        if news.declined:
            raise news.declined.error
        answer.append(await channel.receive("answer", (query.rows, outputs + len(study.parties)), np.float64))

    sent = queue.SimpleQueue[wire.Envelope | None]()
    sent.put(wire.Envelope(start=wire.Start(protocol_version=PROTOCOL_VERSION)))
    with grpc.secure_channel(*dialling(membership, membership.me, carries_data=False)) as connection:
        method = connection.stream_stream(
            f"/{SERVICE}/{Step.ASK.method}", wire.Envelope.SerializeToString, wire.Envelope.FromString
        )
        try:
            received = method(iter(sent.get, None), timeout=min(_LONGEST_WAIT, wait))
            # This link blocks, so the coroutine runs to its end in one step, and needs no event loop.
            next(ask(Channel(_BlockingLink(sent, received, membership.me.name), "its daemon")).__await__(), None)
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
                raise Unreachable(
                    f"no scores came within {wait:g} s.", RUN_SERVE, member=study.coordinator.name
                ) from None
            if error.code() == grpc.StatusCode.INVALID_ARGUMENT:
                raise BadInput("its daemon runs another release.", "Restart it.", member=membership.me.name) from None
            raise Unreachable(
                "its daemon does not answer.", 'Start "ppsvm party serve".', member=membership.me.name
            ) from None
        finally:
            sent.put(None)
    return answer[0]


class _BlockingLink:
    def __init__(
        self, sent: queue.SimpleQueue[wire.Envelope | None], received: Iterator[wire.Envelope], party: str
    ) -> None:
        self._sent, self._received, self._party = sent, received, party

    async def send(self, envelope: wire.Envelope) -> None:
        self._sent.put(envelope)

    async def receive(self) -> wire.Envelope:
        if (envelope := next(self._received)).HasField("failure"):
            raise error_kind(envelope.failure.code)(envelope.failure.cause, envelope.failure.remedy, member=self._party)
        return envelope
