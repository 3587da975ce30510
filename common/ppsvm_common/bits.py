"""One flag for each byte of a text, packed 64 to a word, so that a pass over the flags costs next to nothing.

The method is that of Langdale and Lemire 2019, "Parsing gigabytes of JSON per second".
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ppsvm_common.arrays import Flags, Indices

Bits: TypeAlias = NDArray[np.uint64]


def pack(flags: Flags) -> Bits:
    """Pack the flags, with room for at least one more."""
    bits = np.zeros(len(flags) // 64 + 1, "<u8")
    bits.view(np.uint8)[: (len(flags) + 7) // 8] = np.packbits(flags, bitorder="little")
    return bits


def unpack(bits: Bits, size: int) -> Flags:
    return np.unpackbits(bits.view(np.uint8), count=size, bitorder="little").view(bool)


def flags_at(bits: Bits, positions: Indices) -> Flags:
    return np.asarray(bits[positions >> 6] >> (positions & 63).astype(np.uint64) & 1, bool)


def count_between(bits: Bits, bounds: Indices) -> Indices:
    """Count the flags from each bound up to the next."""
    words = bounds >> 6
    later = np.bitwise_count(bits[words] >> (bounds & 63).astype(np.uint64))
    before: Indices = np.cumsum(np.bitwise_count(bits), dtype=np.int64)[words] - later
    return np.diff(before)


def shift(bits: Bits, by: int) -> Bits:
    """Move each flag to a later position, or to an earlier one if `by` is negative."""
    words, rest = divmod(by, 64)
    margin = np.zeros(abs(words) + 1, np.uint64)
    padded: Bits = np.concatenate([margin, bits, margin])[len(margin) - words - 1 :][: len(bits) + 1]
    return padded[1:] << np.uint64(rest) | padded[:-1] >> np.uint64(64 - rest) if rest else padded[1:]


def spread(seeds: Bits, through: Bits, step: int) -> Bits:
    """Flag each run of `through` that comes just after a seed or, if `step` is -1 and not 1, just before one."""
    reached = shift(seeds, step) & through
    while (further := shift(reached, step) & through & ~reached).any():
        reached |= further
        through = through & shift(through, step)
        step *= 2
    return reached


def parity(bits: Bits) -> Bits:
    """Flag each position that has an odd number of flags up to and including itself."""
    for step in (1, 2, 4, 8, 16, 32):
        bits = bits ^ bits << np.uint64(step)
    bits[1:] ^= -np.bitwise_xor.accumulate(bits[:-1] >> 63)
    return bits


def spans(size: int, starts: Indices, stops: Indices) -> Bits:
    """Flag these stretches, which do not overlap."""
    changes = np.zeros(size + 1, bool)
    changes[starts] = True
    changes[stops] ^= True
    return parity(pack(changes[:size]))
