"""The discrete Gaussian, drawn exactly and with whole numbers only.

Source: Canonne, Kamath and Steinke 2020, Algorithms 1 to 3, for a whole deviation s and the Laplace scale t = s.
"""

import math

import numpy as np

from ppsvm_common.arrays import Indices, Ring, Shape, compiled
from ppsvm_common.net.prg import Prg

# A Laplace draw would have to pass 2,000 deviations to overflow, which has a chance of exp(-2000).
MAX_DEVIATION = 1 << 52
_WORDS_PER_DRAW = 24


def discrete_gaussian(deviation: int, shape: Shape) -> Indices:
    """Draw integers k with a chance proportional to exp(-k^2 / (2 deviation^2)), under a fresh key from the system."""
    if not 0 < deviation <= MAX_DEVIATION:
        raise ValueError(f"cannot draw noise with a deviation of {deviation}")
    prg, drawn, words = Prg.fresh(), np.empty(math.prod(shape), np.int64), np.empty(0, np.uint64)
    progress = np.zeros(2, np.int64)  # The finished draws, and the words that they used.
    while progress[0] < len(drawn):
        # A draw that ran out of words starts again on the same words. To drop it would favour the quick draws.
        fresh = prg.draw("noise", (_WORDS_PER_DRAW * min(len(drawn) - int(progress[0]), 1 << 14),))
        words, progress[1] = np.concatenate([words[progress[1] :], fresh]), 0
        _fill(drawn, deviation, words.view(np.int64), progress)
    return drawn.reshape(shape)


@compiled()
def _fill(drawn: Indices, deviation: int, words: Ring, progress: Indices) -> None:
    """Draw until all are done, or the words run out. To raise an error then would make Numba leak the arrays."""
    at = 0
    while progress[0] < len(drawn):
        candidate, at = _laplace(deviation, words, at)
        # Accept with the chance exp(-(distance / deviation)^2 / 2), as parts^2 trials whose exponents are under 1.
        distance = abs(abs(candidate) - deviation)
        parts, accepted, trial = distance // deviation + 1, True, 0
        while accepted and trial < parts * parts:
            accepted, at = _bernoulli_exp(distance, parts * deviation, 2, words, at)
            trial += 1
        if at > len(words):
            return
        if accepted:
            drawn[progress[0]] = candidate
            progress[0] += 1
        progress[1] = at


@compiled(inline="always")
def _laplace(scale: int, words: Ring, at: int) -> tuple[int, int]:
    """Draw an integer k with a chance proportional to exp(-|k| / scale)."""
    while at <= len(words):
        size, at = _below(scale, words, at)
        kept, at = _bernoulli_exp(size, scale, 1, words, at)
        if not kept:
            continue
        while kept:
            kept, at = _bernoulli_exp(1, 1, 1, words, at)
            size += scale * kept
        negative, at = _below(2, words, at)
        if size or not negative:  # Otherwise zero would be drawn twice as often.
            return -size if negative else size, at
    return 0, at


@compiled()
def _bernoulli_exp(top: int, bottom: int, power: int, words: Ring, at: int) -> tuple[bool, int]:
    """True with the chance exp(-g), where g = (top / bottom)^power / power is at most 1.

    Trial k succeeds with the chance g / k. The first to fail is an odd one with the chance exp(-g).
    """
    trial = 1
    while True:
        value, at = _below(power * trial, words, at)
        succeeded = value == 0
        for _ in range(power):
            if succeeded:
                value, at = _below(bottom, words, at)
                succeeded = value < top
        if not succeeded:
            return trial % 2 == 1, at
        trial += 1


@compiled(inline="always")
def _below(bound: int, words: Ring, at: int) -> tuple[int, int]:
    """Draw uniformly from 0 to bound - 1, by rejection. Also returns the place of the next unused word.

    Once the words have run out, that place is past their end, and the value is one that ends every caller's loop.
    """
    mask = bound - 1
    for shift in (1, 2, 4, 8, 16, 32):
        mask |= mask >> shift
    while mask:
        if at >= len(words):
            return bound - 1, len(words) + 1
        value, at = words[at] & mask, at + 1
        if value < bound:
            return value, at
    return 0, at
