"""A regression's RMSE beside that of predicting the mean, pooled and by site.

A histogram of the errors shows how far they clearly reach. Their squares are then clipped there, and summed.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.data.encoding import NumberColumn
from ppsvm_common.sums.bounds import MAX_AIM, MAX_NORM
from ppsvm_common.sums.exact import ERROR_EDGES
from ppsvm_common.sums.queries import Bins, Errors
from ppsvm_common.svm.metrics import Estimate, Validation
from ppsvm_coordinator.private.descent import SLOPE_WIDTH
from ppsvm_coordinator.private.judging.classifier import added_counts, pooled_and_by_site, with_sites
from ppsvm_coordinator.private.judging.scores import Scorer

_ENDS = np.append(ERROR_EDGES[ERROR_EDGES > 0], 2 * ERROR_EDGES[-1])  # Of the bins of the errors' sizes.
_MIDDLES = 0.68 * _ENDS
_HISTOGRAM_PART, _BASELINE_PART = 0.5, 0.45
_CLEAR, _LIKELY = 5.5, 2.0  # Deviations of the noise: for a bin anywhere, and for one beside a clear one.
_LACKING = 1.5, 4.0  # The same, of the rows that are missing: between these the bar for a far bin falls.
_STRAYS = 10
_THINNING = 0.25  # The most rows that the bin after the last one is taken to hide, for each of that one's.


async def judge_regression(
    scorer: Scorer, rho: float | None, target: NumberColumn, *, by_site: bool = True
) -> Validation:
    """The scores predict the label as `target` standardises it. With no `rho` the sums are exact.

    At each site too, the baseline predicts the pooled mean.
    """
    own, constant = rho and rho * (1 - _BASELINE_PART), rho and rho * _BASELINE_PART
    guess = replace(scorer.through(0.0, 0.0), handicaps=0)
    labels = await _Reach.of(guess, constant and constant * _HISTOGRAM_PART)
    guess = guess.through(0.0, -labels.mean)
    guesses = await labels.measure(guess, constant and constant * (1 - _HISTOGRAM_PART), target, by_site)
    reach = replace(await _Reach.of(scorer, own and own * _HISTOGRAM_PART), label_cap=labels.cap)
    errors = await reach.measure(scorer, own and own * (1 - _HISTOGRAM_PART), target, by_site)
    whole, *sites = (
        Validation(
            rows=rows, folds=scorer.folds.models, rmse=rmse.value, estimates={"rmse": rmse, "baseline_rmse": mean}
        )
        for (rows, rmse), (_, mean) in zip(errors, guesses, strict=True)
    )
    return with_sites(scorer, whole.model_copy(update={"rows": scorer.rows}), sites)


async def rough_rmse(scorer: Scorer, rho: float, target: NumberColumn) -> float:
    """The pooled figure alone, by which to rank a candidate."""
    reach = await _Reach.of(scorer, rho * _HISTOGRAM_PART)
    (summed,) = await reach.squares(scorer, rho * (1 - _HISTOGRAM_PART), False)
    return reach.estimate(*summed, 0.0, target).value


@dataclass(frozen=True)
class _Reach:
    """The errors' rough shape, in the label's deviations."""

    cap: float  # Few errors are larger, if any.
    fractions: Floats  # Of the rows, in each bin of sizes up to there.
    sure: int  # The number of those bins, from the first, that the noise cannot have made up.
    mean: float
    hidden: float  # The most rows that the noise may well hide beyond the cap.
    rows: int
    label_cap: float = 0.0  # The same cap for the labels themselves.

    @classmethod
    async def of(cls, scorer: Scorer, rho: float | None) -> Self:
        fields = _fields(scorer, 1.0)
        query = Bins(rho=rho, edges=ERROR_EDGES[:, None] * fields["aim"], **fields)
        counts, noise = (await scorer.sums.total(query))[:, 0, 1], scorer.sums.noise.total(query)
        sides = np.stack([counts[len(_ENDS) :], counts[: len(_ENDS)][::-1]])
        sizes, (clear, last) = sides.sum(axis=0), _last_bins(sides, noise, scorer.rows)
        kept = np.maximum(sizes[: last + 1], 1e-9)
        mean = float((sides[0] - sides[1])[: last + 1] @ _MIDDLES[: last + 1]) / max(kept.sum(), scorer.rows / 2)
        mean *= mean**2 / (mean**2 + 2 * (2 * noise * _ENDS[last] / scorer.rows) ** 2 + 1e-30)  # It may be all noise.
        beyond = max(0.0, float(sizes[last + 1 : last + 2].sum())) + 2 * noise
        hidden = min(beyond, _THINNING * kept[-1] + noise)
        return cls(float(_ENDS[last]), kept / kept.sum(), clear + 2, mean, hidden, scorer.rows)

    async def measure(
        self, scorer: Scorer, rho: float | None, target: NumberColumn, by_site: bool
    ) -> list[tuple[int, Estimate]]:
        """Return the rows and the RMSE: pooled, and then at each site."""
        if by_site:
            pooled, sites = await pooled_and_by_site(scorer, rho, partial(self.squares, scorer), added_counts)
        else:
            (pooled,), sites = await self.squares(scorer, rho, False), []
        pull = float(np.mean(scorer.handicaps))
        return [
            (max(1, round(sums.sum())), self.estimate(sums, noise, pull, target)) for sums, noise in [pooled, *sites]
        ]

    async def squares(self, scorer: Scorer, rho: float | None, by_site: bool) -> list[tuple[Floats, float]]:
        """Return the sum of the squares and the rest of the rows, in units of the cap, with the noise in each."""
        query = Errors(rho=rho, by_site=by_site, **_fields(scorer, 1 / self.cap))
        sums, noise = await scorer.sums.total(query), scorer.sums.noise.total(query)
        stretch = (query.aim * self.cap) ** -2  # Over 1 only if the weights are too long for so small a cap.
        return [
            (np.array([own[0] * stretch, own.sum() - own[0] * stretch]), noise * stretch)
            for own in (sums if by_site else [sums])
        ]

    def estimate(self, sums: Floats, noise: float, pull: float, target: NumberColumn) -> Estimate:
        """`pull` is how far a row at full slope has moved its own score, if the model was trained on it."""
        rows, sizes = max(float(sums.sum()), 1.0), _MIDDLES[: len(self.fractions)]
        usual = float(self.fractions @ sizes**2)
        blur = self.cap**2 * noise / rows
        measured = max(self.cap**2 * float(sums[0]) / rows, 1e-12)
        if measured < _LIKELY * blur:  # The sum is lost in its noise, and so does not confirm a far bin.
            measured = max(float((self.fractions * sizes**2)[: self.sure].sum()), 1e-12)
        flattery = float(self.fractions @ (sizes + pull * np.minimum(sizes / SLOPE_WIDTH, 1)) ** 2) / usual
        # A square's own spread, from the histogram.
        spread = math.sqrt(max(float(self.fractions @ sizes**4) / usual**2 - 1, 2.0) / rows)
        error = math.hypot(blur, measured * spread, measured * (flattery - 1) / 4) * flattery
        mean, unit = measured * flattery, target.deviation or 1.0
        # Clipping hides the rest of each larger error, which is taken to be half as large again as the cap.
        clipped = 1.25 * self.cap**2 * (self.hidden + 1) / self.rows
        # Where the labels reach much further, a few rows that the model misses altogether are too few to be seen.
        strays = _STRAYS * self.cap * max(0.0, self.label_cap - self.cap) / self.rows
        low = math.sqrt(max(0.0, mean - 1.96 * error))
        high = math.sqrt(
            max(mean, self.cap**2 * float(sums[0]) / rows) + math.hypot(1.96 * error, clipped) + clipped / 2 + strays
        )
        return Estimate(value=math.sqrt(mean) * unit, low=low * unit, high=high * unit)


def _last_bins(sides: Floats, noise: float, rows: int) -> tuple[int, int]:
    """The furthest bin that clearly holds rows, and that seems to. `sides` counts the positive and negative errors."""
    signs = sides.max(axis=0) / max(noise, 1e-9)
    # If no bin is clear, the errors are taken to be as large as the label's own.
    clear = last = int(max(np.flatnonzero(signs > _CLEAR), default=np.searchsorted(_ENDS, 2)))
    for further in range(last + 1, len(_ENDS)):
        # Rows that the nearer bins lack must lie somewhere, as where most labels are zero.
        lacking = (rows - sides[:, : last + 1].sum()) / max(noise * math.sqrt(2 * last + 2), 1e-9)
        bar = np.interp(lacking, _LACKING, [_CLEAR, _LIKELY])
        if signs[further] > (_LIKELY if further == last + 1 else bar):
            last = further
    return clear, last


def _fields(scorer: Scorer, aim: float) -> dict[str, Any]:
    """A query whose scores are the errors times a power of two: `aim`, unless the parties would refuse that."""
    longest = max(float(np.linalg.norm(scorer.weights, axis=0).max()), 1e-30)
    aim = min(aim, MAX_AIM, 2.0 ** math.floor(math.log2(0.99 * MAX_NORM / longest)))
    return {"weights": scorer.weights * aim, "aim": aim, "folds": scorer.folds}
