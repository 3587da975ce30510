"""What a job spends by default: the least that keeps a table of its size near the accuracy of the pooled data."""

import math
from dataclasses import dataclass

from ppsvm_common.accounting import epsilon_of
from ppsvm_common.errors import BadInput
from ppsvm_common.sums.bounds import MAX_WIDTH

MANY_CLASSES = 3
ENCODING_PART = 0.4
# The cost of a first model of two classes in a horizontal study, which falls with the rows. At delta = 1e-6 its ends
# are an epsilon of 3.8 and of 18.
_RHO_TIMES_ROWS, _LEAST, _MOST = 8000, 0.28, 4.0
_MANY_CLASSES_FACTOR = 5
# Replacing a row costs four times as much as blanking one, less what the noise saves.
# The most is an epsilon of 22, at which a default budget still pays for a second model.
_REPLACED_FACTOR, _MOST_REPLACED = 3.7, 5.55
_LINEAR_PART = 0.3  # A linear model has few weights, and so bears more noise.
_LEAST_SIGNAL = 8


@dataclass(frozen=True)
class Spending:
    """Costs in rho. `asked` is the analyst's own figure for the whole job, if there is one."""

    horizontal: bool
    linear: bool
    asked: float | None = None
    unknown: float = 1.0  # The part of the figures' cost that is left after what the dictionary gives for free.

    def encoding(self, rows: int) -> float:
        """For the classes, the encoding and the population, which later jobs reuse."""
        return ENCODING_PART * (self.asked or self._whole(rows, 2))

    def most_encoding(self, job: float) -> float:
        """The same, for a job that may cost no more than this once the dictionary's saving is taken off."""
        return ENCODING_PART * job / (1 - ENCODING_PART * (1 - self.unknown))

    def model(self, rows: int, classes: int) -> float:
        if self.asked:
            return self.asked
        rho = self._whole(rows, classes) - self.encoding(rows)
        if not self.linear:
            return rho
        blanked = Spending(horizontal=True, linear=False).model(rows, classes)
        return min(rho, self._factor * max(_LINEAR_PART * blanked, (1 - ENCODING_PART) * _LEAST))

    def job(self, rows: int, classes: int, *, encodes: bool) -> float:
        return self.asked or self.model(rows, classes) + (self.unknown * self.encoding(rows) if encodes else 0)

    def signal(self, rows: int, rho: float) -> float:
        """The rows over the noise in a count that cost this much."""
        return rows * math.sqrt(rho / self._factor)

    def check_size(self, rows: int, columns: int, rho: float, delta: float, *, charged: bool = False) -> None:
        """Refuse, from public sizes, a table whose encoding at this cost would be all noise."""
        if columns >= MAX_WIDTH:
            cause = f"--disclose model takes at most {MAX_WIDTH - 1:,} columns, not {columns:,}."
            raise BadInput(cause, "Use --drop, or --disclose kernel, to which every party must consent.")
        if (shortfall := _LEAST_SIGNAL * math.sqrt(columns) / self.signal(rows, rho)) > 1:
            fewer = f", at most {most:,} columns (--drop)" if (most := int(columns / shortfall**2)) else ""
            epsilon = math.ceil(10 * epsilon_of(rho * shortfall**2 / ENCODING_PART, delta)) / 10
            cost = "Only the cohort's count was" if charged else "Nothing was"
            raise BadInput(
                f"{rows:,} rows are too few for {columns:,} columns: the noise would drown them. {cost} charged.",
                f"It would take {math.ceil(rows * shortfall):,} rows{fewer}, --dp-epsilon {epsilon:g} with budgets "
                "that cover it, or --disclose exact-model, to which every party must consent.",
            )

    @property
    def _factor(self) -> float:
        return 1 if self.horizontal else _REPLACED_FACTOR

    def _whole(self, rows: int, classes: int) -> float:
        rho = _RHO_TIMES_ROWS / rows * (_MANY_CLASSES_FACTOR if classes >= MANY_CLASSES else 1)
        return min(self._factor * max(rho, _LEAST), _MOST if self.horizontal else _MOST_REPLACED)
