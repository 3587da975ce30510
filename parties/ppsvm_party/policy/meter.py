"""One job's use of the privacy budget. Every release draws on a charge that is already on disk."""

from ppsvm_common.accounting import naming_chance
from ppsvm_common.errors import Refused
from ppsvm_party.policy.budget import Budget

_SLACK = 1 + 1e-9  # For rounding as costs are added up. Every release has more noise than this to spare.


class Meter:
    def __init__(self, budget: Budget, job: str, most_rho: float, delta: float) -> None:
        self._budget, self._job, self._most_rho, self._delta = budget, job, most_rho, delta
        self._charged = self._used = self._chance = 0.0

    def charge(self, rho: float, purpose: str) -> None:
        if self._charged + rho > self._most_rho * _SLACK:
            raise Refused("refused a charge beyond the cost that the job stated.", public=True)
        self._chance = naming_chance(self._delta, self._budget.charge(self._job, rho, purpose))
        self._charged += rho

    def spend(self, rho: float | None) -> None:
        if rho is None or self._used + rho > self._charged * _SLACK or not self._charged:
            raise Refused("refused to release a sum that no charge pays for.", public=True)
        self._used += rho

    def naming_chance(self) -> float:
        """Take half of what is left of the last charge's part of delta."""
        self._chance /= 2
        return self._chance


class NoMeter:
    """For an exact evaluation, which pays nothing. The guard lets out only its counts, and only so many."""

    def charge(self, rho: float, purpose: str) -> None:
        self.spend(rho)

    def spend(self, rho: float | None) -> None:
        if rho is not None:
            raise Refused("refused to release a sum that no charge pays for.", public=True)

    def naming_chance(self) -> float:
        raise Refused("refused to name levels in an exact evaluation.", public=True)
