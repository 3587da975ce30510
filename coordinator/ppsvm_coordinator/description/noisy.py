"""Buy a description's counts and moments, and work out the noise in each figure."""

import math
from collections.abc import Sequence, Set

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.data.encoding import NumberColumn
from ppsvm_common.study.site_figures import named_levels
from ppsvm_common.sums.queries import LABEL, CohortSize, Moments, Tallies
from ppsvm_coordinator.description.exact import by_column
from ppsvm_coordinator.description.records import CellFigures, Measured, Noisy, Window
from ppsvm_coordinator.description.windows import Windows
from ppsvm_coordinator.private.purchase import Prepared
from ppsvm_coordinator.private.sums import Sums

_FEW_SITES, _POOLED_PART = 4, 0.25  # The total of more sites has too much noise, so a pooled sum is bought too.
_COHORT_PART, _TAILS_PART = 0.08, 0.15
_MOMENTS_WEIGHT = 1.5  # Beside 1 for a column's counts.
_LEAST_FILLED = 4  # Times the noise in their count. A mean of fewer cells would be mostly noise.
_MADE_UP_ROWS = 1000


async def measure_privately(
    sums: Sums, prepared: Prepared, tables: Sequence[Sequence[int]], binary: Set[int], *, cohort: bool
) -> Measured:
    """`tables` lists each table's columns."""
    summary, rho, sites = prepared.summary, prepared.rho, sums.sites if len(sums.sites) > 1 else {}
    rows = [Noisy(value=size) for size in (sums.rows, *sites.values())]
    if cohort:
        sizes, noises = await _buy(sums, CohortSize(rho=rho * _COHORT_PART))
        rows = [Noisy(value=max(size, 1), noise=noise) for (size,), noise in zip(sizes, noises, strict=True)]
        rho *= 1 - _COHORT_PART

    levels = named_levels(summary, LABEL)
    numbers = {at: each for at, each in enumerate(summary.encoding.columns) if each.kind == "number"}
    for_counts = rho * len(levels) / (len(levels) + _MOMENTS_WEIGHT * len(numbers))
    tallies, noises = await _buy(sums, Tallies(rho=for_counts, levels=levels))
    counts, cells, windows = by_column(tallies, levels), {}, {}
    for at in levels.keys() - numbers.keys():
        cells[at] = [
            CellFigures.of_levels(size, dict(zip(levels[at], named, strict=True)), missing, noise)
            for size, (*named, missing), noise in zip(rows, counts[at].tolist(), noises, strict=True)
        ]
    if numbers:
        rho -= for_counts
        chosen = _first_windows(prepared, numbers, tables, binary)
        typical = max(float(np.median([size.value for size in rows[bool(sites) :]])), rows[0].value / 8)
        noise_per_row = sums.noise.total(chosen.query(rho, by_site=bool(sites))) / typical
        chosen = await chosen.widened(sums, rho * _TAILS_PART, noise_per_row, binary)
        moments, moment_noises = await _buy(sums, chosen.query(rho * (1 - _TAILS_PART)))
        windows = chosen.records()
        for place, at in enumerate(numbers):
            parts = zip(rows, counts[at][:, -1], noises, moments[:, place], moment_noises, strict=True)
            cells[at] = [
                _numbers(size, Noisy(value=missing, noise=noise), totals, totals_noise, windows[at])
                for size, missing, noise, totals, totals_noise in parts
            ]
    return Measured(rows, cells, {at: each for at, each in windows.items() if at not in binary}, list(sites))


def _first_windows(
    prepared: Prepared, numbers: dict[int, NumberColumn], tables: Sequence[Sequence[int]], binary: Set[int]
) -> Windows:
    encoding = prepared.summary.encoding.model_copy(update={"scale": "standard"})
    population = prepared.population
    rows = population.draw(encoding, np.ones(_MADE_UP_ROWS), np.random.default_rng(0))
    fewest = min(filter(None, (len(numbers.keys() & set(table)) for table in tables)))
    return Windows.around(numbers, rows[:, encoding.features_of(list(numbers))], fewest, binary)


async def _buy(sums: Sums, query: CohortSize | Tallies | Moments) -> tuple[Floats, list[float]]:
    """Return the pooled total and then each site's, with the noise of each."""
    assert query.rho is not None
    if (sites := len(sums.sites)) < 2:
        return (await sums.total(query))[None], [sums.noise.total(query)]
    part = _POOLED_PART * (sites > _FEW_SITES)
    by_site = query.model_copy(update={"by_site": True, "rho": query.rho * (1 - part)})
    totals, noise = await sums.total(by_site), sums.noise.total(by_site)
    pooled, variance = totals.sum(axis=0), sites * noise**2
    if part:
        whole = query.model_copy(update={"rho": query.rho * part})
        weight = variance / (variance + sums.noise.total(whole) ** 2)
        pooled, variance = pooled + weight * (await sums.total(whole) - pooled), variance * (1 - weight)
    return np.concatenate([pooled[None], totals]), [math.sqrt(variance), *[noise] * sites]


def _numbers(rows: Noisy, missing: Noisy, totals: Floats, noise: float, window: Window) -> CellFigures:
    """The number of filled cells is noisy too, and the errors are carried through to first order."""
    filled, filled_noise = rows.value - missing.value, math.hypot(rows.noise, missing.noise)
    if filled < _LEAST_FILLED * max(filled_noise, noise):
        return CellFigures(missing=missing.share_of(rows))
    mean, square = np.clip(totals / filled, -1, 1).tolist()
    mean_noise = math.hypot(noise, mean * filled_noise) / filled
    variance = max(square - mean**2, 0)
    error = math.hypot(noise, 2 * mean * noise, (2 * mean**2 - square) * filled_noise) / filled
    # Near zero a root's error is lopsided, so its noise is taken from the further end of the interval.
    deviation = math.sqrt(variance)
    furthest = max(math.sqrt(variance + 2 * error) - deviation, deviation - math.sqrt(max(variance - 2 * error, 0)))
    reach = (window.high - window.low) / 2
    return CellFigures(
        missing=missing.share_of(rows),
        mean=Noisy(value=window.low + reach * (1 + mean), noise=reach * mean_noise),
        deviation=Noisy(value=reach * deviation, noise=reach * furthest / 2),
    )
