"""The trainer's one way to the rows, in every partition."""

from typing import Protocol

from ppsvm_common.arrays import Floats
from ppsvm_common.sums.noise import Noise
from ppsvm_common.sums.queries import Charge, ColumnSum, Encode, Features, Levels, Names, RowSum


class Sums(Protocol):
    rows: int
    sites: dict[str, int]  # In a horizontal study, the rows of each party's tables, whatever the cohort.
    noise: Noise

    async def tell(self, query: Charge | Encode | Features) -> None:
        """Prepare the parties for later sums."""

    async def name(self, query: Names) -> set[tuple[int, str]]:
        """Return the levels that any party names."""

    async def count(self, query: Levels) -> Floats:
        """Return the pooled noisy counts of levels in the columns that were last asked for names."""

    async def total(self, query: ColumnSum | RowSum) -> Floats:
        """Return a noisy sum over all rows. One that is `by_site` has a first axis of sites."""
