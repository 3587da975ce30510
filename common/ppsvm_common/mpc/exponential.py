"""2^-x for a masked x, from one dealt message whose size does not depend on the number of parties.

The coordinator knows x + G and the parties know G, so 2^-x is the product of 2^-(x + G) and 2^G (as in Kelkar, Le,
Raykova and Seth 2022). Fixed point cannot hold those two for every G. So the ring is cut into a few steps of equal
width, and the coordinator deals its factor once for each step in which G could lie: a one-time table (Ishai et al.
2013). Each party takes its share of the entry for G's step, times 2 to the power of G's place within that step.

A party learns nothing: the table's shares are uniform. The coordinator receives nothing.
"""

import functools
import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from ppsvm_common.arrays import Floats, Indices, Ring, compiled

NARROWEST_STEP, WIDEST_STEP = 4, 17  # Each unit of a step's width costs the result half a bit of precision.
_PLACE_BITS = 12  # A place within a step has two digits of this size.


@dataclass(frozen=True)
class Exponential:
    """For exponents from 0 to `period` less one step. Beyond that the result is wrong."""

    steps: int
    width: int

    @classmethod
    def reaching(cls, most: float, widest: int = WIDEST_STEP) -> Self:
        filled = int(most // widest) + 1
        return cls(filled + 1, int(most / filled) + 1)

    @property
    def period(self) -> int:
        """The exponent that the whole ring stands for."""
        return self.steps * self.width

    def table(self, masked: Ring, bits: int) -> Ring:
        """The coordinator's factors, along a new last axis, for a result with so many fraction bits."""
        scales = np.ldexp(1.0, bits - self._party_bits(bits) - self.width * np.arange(self.steps))
        table = _table(masked.reshape(-1), scales, 1 / _powers(self.width))
        return table.view(np.uint64).reshape(*masked.shape, self.steps)

    def look_up(self, table: Ring, mask: Ring, bits: int) -> Ring:
        """Turn a party's share of the table into its share of the result."""
        unit, entries = 2.0 ** self._party_bits(bits), table.reshape(-1, self.steps).view(np.int64)
        return _look_up(entries, mask.reshape(-1), unit, _powers(self.width)).view(np.uint64).reshape(mask.shape)

    def _party_bits(self, bits: int) -> int:
        """The fraction bits of the parties' factor, at which both factors' roundings matter about as much."""
        return (bits - self.width) // 2


@functools.cache
def _powers(width: int) -> Floats:
    """2^(width x place), for each value of a place's first digit and of its second.

    All parties must get the very same factor. Square roots and products round alike on every machine; `exp2` does not.
    """
    root, powers = float(1 << width), np.ones((2, 1 << _PLACE_BITS))
    for digit in powers:
        for bit in reversed(range(_PLACE_BITS)):
            root = math.sqrt(root)
            digit[np.arange(len(digit)) >> bit & 1 == 1] *= root
    return powers


@compiled(inline="always")
def _step_and_power(element: np.uint64, steps: int, powers: Floats) -> tuple[int, float]:
    place = (element >> np.uint64(32)) * np.uint64(steps) >> np.uint64(32 - 2 * _PLACE_BITS)
    digit, last = np.uint64(_PLACE_BITS), np.uint64((1 << _PLACE_BITS) - 1)
    return int(place >> digit >> digit), powers[0, place >> digit & last] * powers[1, place & last]


@compiled()
def _table(masked: Ring, scales: Floats, powers: Floats) -> Indices:
    steps = len(scales)
    table, twice = np.empty((len(masked), steps), np.int64), np.concatenate((scales, scales))
    for at in range(len(masked)):
        step, power = _step_and_power(masked[at], steps, powers)
        for entry in range(steps):
            table[at, entry] = np.int64(power * twice[np.uint64(np.int64(step) + steps - entry)] + 0.5)
    return table


@compiled()
def _look_up(table: Indices, mask: Ring, unit: float, powers: Floats) -> Indices:
    share = np.empty(len(mask), np.int64)
    for at in range(len(mask)):
        step, power = _step_and_power(mask[at], table.shape[1], powers)
        share[at] = table[at, np.uint64(step)] * np.int64(np.rint(power * unit))
    return share
