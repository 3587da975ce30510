"""What the arithmetic on shares sends. Each function counts one call of its namesake, on so many elements."""

import math
from dataclasses import dataclass
from typing import NamedTuple

WORD = 8
TILE = 1 << 19  # The cells that `row_tiles` takes at a time.


@dataclass(frozen=True)
class Words:
    """Words on the coordinator's links, in both directions, and its round trips."""

    each: float = 0  # On every party's link.
    owned: float = 0  # Once, on the link of the party that holds the row or the cell.
    dealt: float = 0  # On the last party's link alone.
    rounds: float = 0

    def __add__(self, other: "Words") -> "Words":
        return Words(*(ours + theirs for ours, theirs in zip(vars(self).values(), vars(other).values(), strict=True)))

    def __mul__(self, times: float) -> "Words":
        return Words(*(times * part for part in vars(self).values()))

    def for_rows(self, rows: float, width: float = 0, tile: int = TILE) -> "Words":
        """Do one row's work for all. They share their round trips, but for a new tile of a matrix this wide."""
        tiles = max(1, math.ceil(rows * width / tile))
        return Words(rows * self.each, rows * self.owned, rows * self.dealt, tiles * self.rounds)


class Memory(NamedTuple):
    """A job's bytes at its peak, beyond what a member has while it is idle."""

    party: float
    coordinator: float

    def or_later(self, other: "Memory") -> "Memory":
        """The peak of two stages, of which the first has freed its memory before the second begins."""
        return Memory(max(self.party, other.party), max(self.coordinator, other.coordinator))


def mask(elements: float) -> Words:
    return Words(each=elements)


def mask_product(elements: float) -> Words:
    """The coordinator has a share of a product, and must deal it first."""
    return Words(each=elements, dealt=elements, rounds=1)


def truncate(elements: float) -> Words:
    return Words(each=elements, dealt=2 * elements, rounds=1)


def rescale(elements: float) -> Words:
    return truncate(elements) + mask(elements)


def negative_bit(elements: float, bits: int, edges: int = 1) -> Words:
    tables = 1 << max(0, math.ceil(bits / 8) - 3)
    return Words(each=elements * edges, dealt=tables * elements, rounds=1)


def is_negative(elements: float, bits: int, edges: int = 1) -> Words:
    return mask(elements) + negative_bit(elements, bits, edges) + Words(dealt=elements * edges, rounds=1)


def times_bit(elements: float) -> Words:
    return Words(dealt=2 * elements, rounds=1)


def truncate_relu(elements: float, bits: int) -> Words:
    return is_negative(elements, bits) + Words(dealt=4 * elements)


def tournament(scores: int, bits: int) -> Words:
    """To play it and to award a prize, for one row, whose scores have so many bits in all."""
    depth = (scores - 1).bit_length()
    games = (scores - 1) / depth
    return (negative_bit(games, bits) + times_bit(games) * 2 + mask(1.5 * games)) * depth


def winners(scores: int, bits: int) -> Words:
    if scores == 1:
        return is_negative(1, bits)
    return mask(scores) + tournament(scores, bits + (scores - 1).bit_length() + 1)
