"""A pseudorandom generator (PRG): everyone who holds its key draws the same masks, with no message."""

import math
import operator
import secrets
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand

from ppsvm_common.arrays import Indices, Ring, Shape

KEY_BYTES = 32
_ZEROS = memoryview(bytes(1 << 17))
NONCE_BYTES = 1 << 35  # Drawn under one nonce, which may encrypt just under twice as many.


class Group(NamedTuple):
    """How shares are combined. Either operation may overwrite its first argument."""

    add: Callable[[Ring, Ring], Ring]
    subtract: Callable[[Ring, Ring], Ring]


RING = Group(operator.iadd, operator.isub)
XOR = Group(operator.ixor, operator.ixor)
# Each word holds two numbers modulo 2^32.
HALVES = Group(
    lambda left, right: (left.view(np.uint32) + right.view(np.uint32)).view(np.uint64),
    lambda left, right: (left.view(np.uint32) - right.view(np.uint32)).view(np.uint64),
)


class Prg:
    """Named AES-CTR streams under one key. A stream only moves forward, so no mask can be drawn twice."""

    def __init__(self, key: bytes) -> None:
        self.key = key
        self._streams: dict[str, CipherContext] = {}
        self._drawn = Counter[str]()  # In bytes.

    @classmethod
    def fresh(cls) -> Self:
        return cls(secrets.token_bytes(KEY_BYTES))

    def subkey(self, purpose: str) -> bytes:
        """Derive an independent key for something other than masking."""
        return self._derive(f"key/{purpose}")

    def draw(self, stream: str, shape: Shape) -> Ring:
        """Return the next uniform elements of a stream. Its holders must draw the same sizes in the same order."""
        size, done = 8 * math.prod(shape), 0
        # update_into wants room for one more cipher block.
        drawn = np.empty(size // 8 + 2, np.uint64)
        target = drawn.data.cast("B")
        while done < size:
            nonce, used = divmod(self._drawn[stream], NONCE_BYTES)
            if not used:
                # GCM encrypts in counter mode, and OpenSSL runs it twice as fast as plain CTR. No tag is made.
                cipher = Cipher(algorithms.AES(self._derive(f"stream/{stream}")), modes.GCM(nonce.to_bytes(12)))
                self._streams[stream] = cipher.encryptor()
            piece = self._streams[stream].update_into(_ZEROS[: min(size - done, NONCE_BYTES - used)], target[done:])
            done += piece
            self._drawn[stream] += piece
        return drawn[:-2].reshape(shape)

    def share_of_zero(self, stream: str, shape: Shape, holder: int, holders: int, group: Group = RING) -> Ring:
        """Return one of `holders` masks that cancel. Without the key, any fewer than all of them are uniform."""
        own, following = (self.draw(f"{stream}/{each % holders}", shape) for each in (holder, holder + 1))
        return group.subtract(own, following)

    def _derive(self, label: str) -> bytes:
        return HKDFExpand(hashes.SHA256(), KEY_BYTES, label.encode()).derive(self.key)


def secret_order(size: int) -> Indices:
    """Draw a permutation that nobody else can predict."""
    return np.argsort(Prg.fresh().draw("order", (size,)))
