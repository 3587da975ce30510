"""Bounds on the length of a row's features, which is at most sqrt(k(x, x)). Fraction bits follow from them."""

import math
from dataclasses import dataclass, replace
from typing import Self

from ppsvm_common.data.encoding import Summary
from ppsvm_common.errors import Unsupported
from ppsvm_common.options import Kernel
from ppsvm_common.secure_svm.precision import FEATURE_BITS

# Fraction bits, on shares, of a kernel value and of a polynomial's base, both scaled into [-1, 1].
KERNEL_BITS, BASE_BITS = 48, 30
# A sum of kernel values over a million rows still fits with this many.
SUM_BITS = 41

_MOST_IDLE_BITS = 22  # A usual row may be this many bits shorter than the longest that is possible.
_GUESS_STEP = 16.0


@dataclass(frozen=True)
class Bounds:
    longest_bits: int  # No row is longer than 2^longest_bits.
    mean_square: float  # A bound on the mean of k(x, x).
    guesses: tuple[float, ...] = ()  # Tighter bounds on that mean, ascending, which only the rows can confirm.

    @classmethod
    def of(cls, summary: Summary, kernel: Kernel) -> Self:
        """Work out the bounds that follow from the public figures."""
        if kernel.name == "rbf":
            return cls(0, 1.0)
        degree, encoding = kernel.degree, summary.encoding
        squares = encoding.row_square_bound(summary.bound_bits), math.fsum(encoding.mean_squares())
        largest, mean = (kernel.gamma * square + kernel.coef0 or 1.0 for square in squares)
        if degree * math.log2(largest / mean) / 2 > _MOST_IDLE_BITS or abs(degree * math.log2(mean)) > 64:
            raise Unsupported(
                f"a polynomial kernel of degree {degree} is too large for the 64-bit arithmetic of secure training, "
                f"as this table's values may reach {2.0**summary.bound_bits:g}.",
                "Lower --degree, use --kernel rbf, or use --disclose kernel, to which every party must consent.",
                public=True,
            )
        longest_bits, certain = math.ceil(degree * math.log2(largest) / 2), mean * largest ** (degree - 1)
        # A guess is confirmed on shares, so it must stand well above the rounding there.
        rounding = 4.0**longest_bits * (degree * 2.0**-BASE_BITS * mean / largest + 2.0**-SUM_BITS)
        guess, guesses = _GUESS_STEP * max(mean**degree, rounding), []
        while 2 * guess < certain:
            guesses.append(guess)
            guess *= _GUESS_STEP
        return cls(longest_bits, certain, tuple(guesses))

    def confirmed(self, guess: float) -> Self:
        """Tighten the bounds, once the mean is known to be under a guess, give or take rounding."""
        return replace(self, mean_square=1.25 * guess, guesses=())

    def with_gain(self, bits: int) -> Self:
        return replace(self, longest_bits=self.longest_bits + bits, mean_square=self.mean_square * 4**bits)

    def longest(self, rows: int) -> float:
        return min(2.0**self.longest_bits, math.sqrt(rows * self.mean_square))

    @property
    def fraction_bits(self) -> int:
        return FEATURE_BITS - math.ceil(math.log2(self.mean_square) / 2)
