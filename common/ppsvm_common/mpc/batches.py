"""A party's messages to the coordinator, joined so that small ones travel together."""

import math

import numpy as np

from ppsvm_common.arrays import Ring, Shape
from ppsvm_common.net.channel import Channel

TAG = "shares/masked"
# A batch leaves once it has this many elements, or when its sender is about to wait for an answer.
_FULL = 1 << 14
# An array of this many elements travels alone, which saves a copy and bounds what the receiver must accept.
_LARGE = 1 << 16


class Outbox:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._waiting: list[Ring] = []
        self._elements = 0

    async def put(self, array: Ring) -> None:
        if array.size >= _LARGE:
            await self.flush()
        self._waiting.append(array.reshape(-1))
        self._elements += array.size
        if self._elements >= _FULL:
            await self.flush()

    async def flush(self) -> None:
        waiting, elements = self._waiting, self._elements
        self._waiting, self._elements = [], 0
        if elements:
            await self._channel.send(TAG, waiting[0] if len(waiting) == 1 else np.concatenate(waiting))


class Inbox:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._unread: Ring = np.empty(0, np.uint64)

    async def take(self, shape: Shape) -> Ring:
        """Return the next array that the party put in its outbox."""
        size = math.prod(shape)
        if size and not len(self._unread):
            self._unread = await self._channel.receive(TAG, (range(size, max(size + 1, _FULL + _LARGE)),))
        if len(self._unread) < size:
            raise self._channel.violation(f'"{TAG}" in the wrong shape')
        array, self._unread = self._unread[:size], self._unread[size:]
        return array.reshape(shape)
