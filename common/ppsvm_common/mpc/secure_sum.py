"""How counts, names and wide integers are laid out as arrays, for secure aggregation to add."""

from collections.abc import Sequence

import numpy as np

from ppsvm_common.arrays import Ring
from ppsvm_common.data.exact_sums import SUM_BITS
from ppsvm_common.limits import MAX_LEVEL_BYTES
from ppsvm_common.net.prg import Group

WIDE_WORDS = SUM_BITS // 64
# A name takes its weight, its length and its bytes, four to a word so that a weight cannot make one wrap.
NAME_WORDS = 2 + MAX_LEVEL_BYTES // 4
# The powers of two among which the bound on the values is chosen.
BOUND_BITS = np.arange(-64, 192)


def to_wide(numbers: Sequence[int]) -> Ring:
    """Write each number modulo 2^SUM_BITS, as a row of words."""
    raw = b"".join((number % (1 << SUM_BITS)).to_bytes(SUM_BITS // 8, "little") for number in numbers)
    return np.frombuffer(raw, np.uint64).reshape(-1, WIDE_WORDS)


def from_wide(words: Ring) -> list[int]:
    return [int.from_bytes(row.tobytes(), "little", signed=True) for row in words]


def _add_wide(left: Ring, right: Ring, carry: bool = False) -> Ring:
    total, carries = left + right, np.full(len(left), carry)
    wrapped = total < left
    for word in range(WIDE_WORDS):
        total[:, word] += carries
        carries = wrapped[:, word] | (carries & (total[:, word] == 0))
    return total


# Wide integers are masked whole. If each word were masked alone, the missing carries would tell of the parts.
WIDE = Group(_add_wide, lambda left, right: _add_wide(left, ~right, carry=True))


def weighted_name(name: str, weight: int) -> Ring:
    """Holders of a name each add it times their weight; the total over the total weight is the name."""
    raw = name.encode()
    words = np.frombuffer(raw.ljust(4 * (NAME_WORDS - 2), b"\0"), "<u4")
    return np.array([1, len(raw), *words], np.uint64) * np.uint64(weight)


def read_name(total: Ring) -> str:
    _, length, *words = (total // total[0]).tolist()
    return np.array(words, "<u4").tobytes()[:length].decode()
