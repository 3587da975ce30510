"""How much noise a sum needs, and who adds which part of it."""

import math
from dataclasses import dataclass

from ppsvm_common.arrays import Indices, Ring
from ppsvm_common.errors import BadInput
from ppsvm_common.sums.queries import Names, Sum
from ppsvm_common.sums.sampler import MAX_DEVIATION, discrete_gaussian

# From this deviation on, a sum of discrete Gaussians is as private as one (Kairouz, Liu and Steinke 2021, Theorem 1).
_LEAST_DEVIATION = 16
_ROUNDING = 1 + 1e-6  # Covers the floating-point error in a sensitivity or a cost.


@dataclass(frozen=True)
class Noise:
    """Of the variance that a sum needs, all is unknown to the coordinator, and all to any group of parties.

    In a horizontal study that also holds for the coordinator together with one party.
    """

    parties: int
    horizontal: bool

    @property
    def party_fraction(self) -> float:
        return 1 / (max(1, self.parties - 1) if self.horizontal else self.parties)

    @property
    def coordinator_fraction(self) -> float:
        return 1 - self.party_fraction

    def needed(self, query: Sum) -> float:
        """The deviation that makes the sum cost its rho. Elsewhere than in a horizontal study, a row is replaced."""
        return 0.0 if query.rho is None else query.sensitivity(not self.horizontal) / math.sqrt(2 * query.rho)

    def total(self, query: Sum) -> float:
        """The deviation of all members' noise together."""
        if query.by_site:
            return self.needed(query)
        return self.needed(query) * math.sqrt(self.parties * self.party_fraction + self.coordinator_fraction)

    def of_levels(self, query: Names) -> float:
        """The deviation of a level's pooled count, to which every party adds all that it needs."""
        return query.sensitivity(not self.horizontal) * math.sqrt(self.parties / (2 * query.rho))

    def added(self, query: Sum, share: Ring, fraction: float) -> Ring:
        """Add this fraction of the needed variance to a member's share of the sum."""
        if query.rho is None or not fraction:
            return share
        deviation = whole_deviation(self.needed(query) * math.sqrt(fraction), query.bits)
        noise: Indices = discrete_gaussian(deviation, share.shape)
        return share + noise.view(share.dtype)


def whole_deviation(deviation: float, bits: int) -> int:
    """Round a deviation up, in units of 2^-bits."""
    scaled = deviation * 2.0**bits * _ROUNDING
    if not scaled <= MAX_DEVIATION:
        raise BadInput("the noise is too large for 64-bit arithmetic.", "Raise --dp-epsilon.", public=True)
    return max(_LEAST_DEVIATION, math.ceil(scaled))
