"""What a job spends by default: the least that keeps a table of its size near the accuracy of the pooled data."""

import math
from dataclasses import dataclass, replace

from ppsvm_common.accounting import epsilon_of
from ppsvm_common.errors import BadInput
from ppsvm_common.options import Formulation
from ppsvm_common.study.job import Goal
from ppsvm_common.sums.bounds import MAX_WIDTH

MANY_CLASSES = 3
ENCODING_PART = 0.4
_DETECTOR_ENCODING_PART = 0.65  # What is far out turns on the columns' scales, more than on the weights.
# The cost of a first model of two classes in a horizontal study, which falls with the rows. At delta = 1e-6 its ends
# are an epsilon of 3.8 and of 18.
_RHO_TIMES_ROWS, _LEAST, _MOST = 8000, 0.28, 4.0
_MANY_CLASSES_FACTOR = 5
# Replacing a row costs four times as much as blanking one, less what the noise saves.
# The most is an epsilon of 22, at which a default budget still pays for a second model.
_REPLACED_FACTOR, _MOST_REPLACED = 3.7, 5.55
_LINEAR_PART = 0.3  # A linear model has few weights, and so bears more noise.
_SITE_OUT_PART = 0.48  # Each site is judged by one model, whose noise does not average with the others'.
_LEAST_SIGNAL = 8
# Naming the classes takes as much signal as so many columns do: to have an even chance, and to be safe.
_BARE_NAMING, _SAFE_NAMING = 8, 64
_DESCRIBING = 0.2  # Of the figures' cost: for the counts and means that a description shows.
# At this cost times a site's rows, the noise in its AUC is about what the choice of its rows gives.
_JUDGING_TIMES_ROWS, _LEAST_JUDGING, _MOST_JUDGING = 75, 0.02, 0.65
_IN_PASSING = 0.3  # Of that, where the results by site were not what the job was for.
_MOST_FOR_SITES = 0.6


@dataclass(frozen=True)
class Spending:
    """Costs in rho. `asked` is the analyst's own figure for the whole job, if there is one."""

    horizontal: bool
    linear: bool
    asked: float | None = None
    unknown: float = 1.0  # The part of the figures' cost that is left after what the dictionary gives for free.
    goal: Goal = "model"
    smallest_site: int | None = None  # Its rows, if the job gives results by site.
    leaves_site_out: bool = False
    type: Formulation = "c-svc"
    alone_part: float | None = None  # In a comparison, the part of the rows that its second job has.

    def encoding(self, rows: int) -> float:
        """For the classes, the encoding and the population, which later jobs reuse."""
        return self._encoding_part * self.asked if self.asked else self._usual_part * self._whole(rows, 2)

    def most_encoding(self, job: float) -> float:
        """The same, for a job that may cost no more than this once the dictionary's saving is taken off."""
        return self._encoding_part * job / (1 - self._encoding_part * (1 - self.unknown))

    def model(self, rows: int, classes: int) -> float:
        """For all but the figures: to train and judge a model, or to describe, or to evaluate."""
        if self.asked:
            return self.asked
        if self.goal == "description":
            return _DESCRIBING * self.encoding(min(rows, 16 * (self.smallest_site or rows)))
        if self.goal == "evaluation":
            return self.judging(rows) * (1 if self.horizontal else 2) * (2 if classes >= MANY_CLASSES else 1)
        rho = self._whole(rows, classes) - self.encoding(rows)
        if not self.linear:
            return rho
        part = _SITE_OUT_PART if self.leaves_site_out else _LINEAR_PART
        blanked = Spending(horizontal=True, linear=False).model(rows, classes)
        return min(rho, self._factor * max(part * blanked, (1 - ENCODING_PART) * _LEAST) + self.judging(rows))

    def judging(self, rows: int) -> float:
        """What results by site, or an evaluation, would like to cost. A linear job adds it, and any other finds it."""
        if self.goal == "model" and not self.smallest_site:
            return 0.0
        rho = min(_JUDGING_TIMES_ROWS / min(rows, self.smallest_site or rows), _MOST_JUDGING)
        if self.goal == "evaluation":
            return max(rho, _LEAST_JUDGING)
        return rho if self.leaves_site_out else _IN_PASSING * rho

    def for_sites(self, rows: int, classes: int, rho: float) -> float:
        """The part of a model's cost `rho` that goes to its results by site."""
        added = self.model(rows, classes) - replace(self, smallest_site=None).model(rows, classes)
        return min(max(added, min(self.judging(rows), _IN_PASSING * rho)), _MOST_FOR_SITES * rho)

    def job(self, rows: int, classes: int, *, encodes: bool) -> float:
        return self.asked or self.model(rows, classes) + (
            self.unknown * self.encoding(rows) if encodes and self.goal != "evaluation" else 0
        )

    def signal(self, rows: int, rho: float) -> float:
        """The rows over the noise in a count that cost this much."""
        return rows * math.sqrt(rho / self._factor)

    def least_asked(self, rows: int, columns: int, *, encodes: bool) -> float:
        """The least cost that is worth advising. A comparison's is for both its jobs."""
        if self.goal == "evaluation":
            return 0.0
        if encodes and self.type == "c-svc":
            columns = max(columns, _SAFE_NAMING)
        rho = columns * (_LEAST_SIGNAL / self.signal(self._fewest(rows), 1)) ** 2
        return rho * (2 if self.alone_part else 1) / (self._encoding_part if encodes else 1)

    def check_size(
        self, rows: int, columns: int, rho: float, delta: float, *, charged: bool = False, exact: str | None = None
    ) -> None:
        """Refuse, from public sizes, a table whose encoding at this cost would be all noise.

        `exact` are the flags with which the job would run without noise, if there are any.
        """
        without = " and no --dp-epsilon" if self.asked else ""
        instead = [f"{exact}{without}, to which every party must consent"] if exact else []
        if columns >= MAX_WIDTH:
            cause = f"--disclose model takes at most {MAX_WIDTH - 1:,} columns, not {columns:,}."
            raise BadInput(cause, f"Use {', or '.join(['--drop', *instead])}.")
        fewest, names_classes = self._fewest(rows), self.type == "c-svc"
        rho = min(rho, self.model(rows, 2)) if self.alone_part else rho
        if (borne := (self.signal(fewest, rho) / _LEAST_SIGNAL) ** 2) >= columns:
            return
        epsilon = math.ceil(10 * epsilon_of(self.least_asked(rows, columns, encodes=True), delta)) / 10
        ways = [
            f"{math.ceil(fewest * math.sqrt(max(columns, _SAFE_NAMING * names_classes) / borne)):,} rows",
            *[f"at most {int(borne):,} columns (--drop)"] * (borne >= (_BARE_NAMING if names_classes else 1)),
            f"--dp-epsilon {epsilon:g} with budgets that cover it",
            *instead,
        ]
        whose = " of that party alone" * (fewest < rows)
        cost = "Only the cohort's count was" if charged else "Nothing was"
        raise BadInput(
            f"{fewest:,} rows{whose} are too few for {columns:,} columns: the noise would drown them. {cost} charged.",
            f"It would take {', '.join(ways[:-1])}, or {ways[-1]}.",
        )

    def _fewest(self, rows: int) -> int:
        return max(1, round(rows * (self.alone_part or 1)))

    @property
    def _encoding_part(self) -> float:
        return 1 / (1 + _DESCRIBING) if self.goal == "description" else self._usual_part

    @property
    def _usual_part(self) -> float:
        return _DETECTOR_ENCODING_PART if self.type == "one-class" else ENCODING_PART

    @property
    def _factor(self) -> float:
        return 1 if self.horizontal else _REPLACED_FACTOR

    def _whole(self, rows: int, classes: int) -> float:
        rho = _RHO_TIMES_ROWS / rows * (_MANY_CLASSES_FACTOR if classes >= MANY_CLASSES else 1)
        return min(self._factor * max(rho, _LEAST), _MOST if self.horizontal else _MOST_REPLACED)
