"""The sign of a secret, in one round trip.

The coordinator knows x + G and the parties know G, so the sign follows from comparing those two numbers. Each is
cut into eight digits (as in Rathee et al. 2020). The coordinator deals each of its digits as a one-time truth
table (Ishai et al. 2013), from which the parties read XOR shares of "less" and "at most" for their own digit. The
first digit that differs decides, and the parties let the coordinator test for it blindly (Damgard, Geisler and
Kroigaard 2007; PrivateCompare in Wagh, Gupta and Chandran 2019), in GF(256) and with a coin that only they know.

A party learns nothing: the tables' shares are uniform.
The coordinator learns eight bytes. They are uniform and non-zero, except that with probability one half, whatever
x is, one at a uniform place is zero.
"""

import functools
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ppsvm_common.arrays import Indices, Ring, compiled
from ppsvm_common.net.prg import Prg

if TYPE_CHECKING:  # Otherwise the loops here would be compiled again after a change to anything that `roles` imports.
    from ppsvm_common.mpc.roles import Role

Bytes = NDArray[np.uint8]
_DIGITS = 8


async def negative_bit(role: "Role", masking: Ring, bits: int, ignored_bits: int, edges: Ring | None = None) -> Ring:
    """The coordinator and the parties each get a uniform bit. Their XOR says whether x < 0.

    `masking` is G at a party and x + G at the coordinator. No message shows anything of either, so G need not be fresh.
    With `edges`, a new last axis says whether x is under each. One table serves them all, since only G is moved.
    Less its edge, x is from -2^bits to 2^bits - 2^ignored_bits. For -2^ignored_bits < x < 0 the answer may be no.
    The fewer bits count, the fewer bytes are sent.
    """
    digit_bits, unused = max(3, -((ignored_bits - bits) // _DIGITS)), np.uint64(64 - bits)
    tables = np.empty((masking.size, 1 << (digit_bits - 3)), np.uint64)
    if role.group_prg is None:
        _write_tables((masking << unused).reshape(-1).view(np.int64), digit_bits, tables.view(np.uint8))
    tables = await role.deal(tables, xor=True)
    if edges is not None:
        masking = masking[..., None] + (edges if role.group_prg else np.zeros_like(edges))
    if role.group_prg is None:
        own_bit = _has_zero_byte(await role.show_blinded(masking.reshape(-1)))
    else:
        number = (masking << unused).reshape(-1).view(np.int64)
        coins = role.group_prg.draw("shares/coins", (len(number) // 8 + 1,)).view(np.uint8)[: len(number)]
        factors = _nonzero_bytes(role.group_prg, _DIGITS * len(number)).reshape(-1, _DIGITS)
        one = 0xFF if role.index == 0 else 0
        blinded = _blind(number, digit_bits, tables.view(np.uint8), one, coins, factors, _products())
        await role.show_blinded(blinded.view(np.uint64).reshape(-1))
        own_bit = (coins & 1).astype(np.uint64)
    # The sign of a difference is the XOR of the two top bits and the borrow from below them.
    return own_bit.reshape(masking.shape) ^ (masking >> np.uint64(bits) & np.uint64(1))


@compiled()
def _write_tables(numbers: Indices, digit_bits: int, tables: Bytes) -> None:
    """Write for each digit 2^digit_bits bits, of which bit j says whether the digit is at most j."""
    size = 1 << (digit_bits - 3)
    for row in range(len(numbers)):
        for place in range(_DIGITS):
            digit = _digit(numbers[row], place, digit_bits)
            for byte in range(size):
                tables[row, np.uint64(place * size + byte)] = 0xFF << min(max(digit - 8 * byte, 0), 8) & 0xFF


@compiled()
def _blind(
    numbers: Indices, digit_bits: int, tables: Bytes, one: int, coins: Bytes, factors: Bytes, products: Bytes
) -> Bytes:
    """Return XOR shares of eight bytes. One is zero just if the bit "the dealer's number is less" is not the coin.

    `one` is this party's share of a byte of ones. A coin's lowest bit is the coin, and the next three rotate the bytes.
    """
    blinded, per_table = np.empty((len(numbers), _DIGITS), np.uint8), len(numbers) // max(1, len(tables))
    for row in range(len(numbers)):
        table, less, at_most = tables[row // per_table], 0, 0  # One bit for each digit, the first digit's highest.
        for place in range(_DIGITS):
            digit = _digit(numbers[row], place, digit_bits)
            at = (place << digit_bits) + digit
            at_most = at_most << 1 | _bit(table, at)
            less = less << 1 | _bit(table, at - (digit > 0)) & (digit > 0)
        differs = less ^ at_most ^ one
        # Under the coin we look for "greater" instead, and at the last digit for "not less".
        coin = -(int(coins[row]) & 1)
        undecided = coin & (at_most & 0xFE | less & 1) | ~coin & (less ^ one)
        for later in range(_DIGITS):
            # Zero if no earlier digit differs and this one decides.
            byte = (differs & 0xFE | undecided & 1) & 0xFF
            rotated = np.uint64((later + (coins[row] >> 1)) & 7)
            blinded[row, rotated] = products[factors[row, later], np.uint64(byte)]
            differs, undecided = differs >> 1, undecided >> 1
    return blinded


@compiled(inline="always")
def _digit(number: int, place: int, digit_bits: int) -> int:
    return number >> (64 - (place + 1) * digit_bits) & ((1 << digit_bits) - 1)


@compiled(inline="always")
def _bit(table: Bytes, at: int) -> int:
    return int(table[np.uint64(at >> 3)] >> (at & 7) & 1)


def _has_zero_byte(words: Ring) -> Ring:
    zeros: NDArray[np.bool] = words.view(np.uint8) == 0
    return np.minimum(zeros.view(np.uint64), np.uint64(1))


def _nonzero_bytes(prg: Prg, count: int) -> Bytes:
    """Draw exactly uniform non-zero bytes, by drawing again in place of each zero."""
    drawn = prg.draw("shares/factors", (count // 8 + 1,)).view(np.uint8)[:count]
    zeros = np.flatnonzero(drawn == 0)
    if len(zeros):
        drawn[zeros] = _nonzero_bytes(prg, len(zeros))
    return drawn


@functools.cache
def _products() -> Bytes:
    """The multiplication table of GF(256), with the polynomial of AES."""
    shifted, factor = np.arange(256)[:, None], np.arange(256)
    table = np.zeros((256, 256), np.int64)
    for bit in range(8):
        table ^= shifted * (factor >> bit & 1)
        shifted = shifted << 1 ^ (shifted >> 7) * 0x11B
    return table.astype(np.uint8)
