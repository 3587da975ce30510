"""Typed, tiled messages between the coordinator and one party."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeVar

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from ppsvm_common.errors import BadInput
from ppsvm_common.schema import Schema
from ppsvm_protos import party_pb2 as wire

TILE_BYTES = 1 << 20
MAX_RECORD_BYTES = 1 << 26

_ELEMENTS = {
    np.dtype("<u1"): wire.ELEMENT_UINT8,
    np.dtype("<u4"): wire.ELEMENT_UINT32,
    np.dtype("<u8"): wire.ELEMENT_UINT64,
    np.dtype("<i8"): wire.ELEMENT_INT64,
    np.dtype("<f8"): wire.ELEMENT_FLOAT64,
}

# Each axis has an exact length, or a range of allowed lengths.
ExpectedShape = tuple[int | range, ...]
Direction = Literal["sent", "received"]
# Is shown each array with its direction and tag, for audits of what a member sees.
Observer = Callable[[Direction, str, NDArray[Any]], None]
# Is told each array's direction, tag and number of elements before it passes, and may refuse it.
Guard = Callable[[Direction, str, int], None]
_Record = TypeVar("_Record", bound=Schema)


class Link(Protocol):
    """An ordered, two-way stream. `send` waits while the other end is behind."""

    async def send(self, envelope: wire.Envelope) -> None: ...

    async def receive(self) -> wire.Envelope: ...


@dataclass
class Traffic:
    """Bytes in both directions, and how often an answer was awaited after speaking."""

    bytes: int = 0
    rounds: int = 0


class Channel:
    """Sends whole arrays, and trusts nothing that it receives."""

    def __init__(self, link: Link, peer: str, observer: Observer | None = None) -> None:
        self.peer = peer
        self.traffic = Traffic()
        self.guard: Guard = lambda _direction, _tag, _elements: None
        self._link = link
        self._observer = observer
        self._spoke_last = True

    async def send(self, tag: str, array: NDArray[Any]) -> None:
        self.guard("sent", tag, array.size)
        if self._observer:
            self._observer("sent", tag, array.copy())
        raw = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        self._spoke_last = True
        for offset in range(0, max(len(raw), 1), TILE_BYTES):
            envelope = wire.Envelope()
            tile = envelope.tile
            tile.tag, tile.element, tile.offset = tag, _ELEMENTS[array.dtype], offset
            tile.shape.extend(array.shape)
            tile.data = raw[offset : offset + TILE_BYTES].tobytes()
            await self._link.send(envelope)
        self.traffic.bytes += len(raw)

    async def receive(self, tag: str, shape: ExpectedShape, dtype: type[np.generic] = np.uint64) -> NDArray[Any]:
        """Return the next array, which must have this tag, shape and element type."""
        self.traffic.rounds += self._spoke_last
        self._spoke_last = False
        tile = (await self._link.receive()).tile
        claimed = tuple(tile.shape)
        if tile.tag != tag:
            raise self.violation(f'something other than "{tag}"')
        if tile.element != _ELEMENTS[np.dtype(dtype)] or not _fits(claimed, shape):
            raise self.violation(f'"{tag}" in the wrong shape')
        self.guard("received", tag, math.prod(claimed))
        raw = np.empty(math.prod(claimed) * np.dtype(dtype).itemsize, np.uint8)
        for offset in range(0, max(len(raw), 1), TILE_BYTES):
            if offset:
                tile = (await self._link.receive()).tile
            data = tile.data
            if (tile.tag, tile.offset, len(data)) != (tag, offset, min(TILE_BYTES, len(raw) - offset)):
                raise self.violation(f'a piece of "{tag}" of the wrong size or out of order')
            raw[offset : offset + len(data)] = np.frombuffer(data, np.uint8)
        array = raw.view(dtype).reshape(claimed)
        self.traffic.bytes += len(raw)
        if self._observer:
            self._observer("received", tag, array.copy())
        return array

    async def send_bytes(self, tag: str, data: bytes) -> None:
        await self.send(tag, np.frombuffer(data, np.uint8))

    async def receive_bytes(self, tag: str, size: int | range = range(MAX_RECORD_BYTES)) -> bytes:
        return (await self.receive(tag, (size,), np.uint8)).tobytes()

    async def send_record(self, tag: str, record: Schema) -> None:
        await self.send_bytes(tag, record.model_dump_json().encode())

    async def receive_record(self, tag: str, schema: type[_Record]) -> _Record:
        return schema.parse(await self.receive_bytes(tag), f'"{tag}" from {self.peer}', public=True)

    def violation(self, what: str) -> BadInput:
        return violation(self.peer, what)


def violation(peer: str, what: str) -> BadInput:
    cause = f"{peer} broke the protocol: it sent {what}."
    return BadInput(cause, "Check that every member runs one release.", public=True)


def decode_envelope(raw: bytes, peer: str) -> wire.Envelope:
    """Decode a message here, because gRPC would pass off a damaged one as the end of the stream."""
    try:
        return wire.Envelope.FromString(raw)
    except DecodeError:
        raise violation(peer, "a message that cannot be decoded") from None


def _fits(claimed: tuple[int, ...], expected: ExpectedShape) -> bool:
    return len(claimed) == len(expected) and all(
        length in allowed if isinstance(allowed, range) else length == allowed
        for length, allowed in zip(claimed, expected, strict=True)
    )
