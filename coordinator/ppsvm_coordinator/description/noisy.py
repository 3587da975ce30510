"""Buy a description's counts and moments, and work out the noise in each figure."""

import math
from collections.abc import Sequence, Set

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.study.site_figures import named_levels
from ppsvm_common.sums.queries import LABEL, CohortSize, Moments, Tallies
from ppsvm_coordinator.description.exact import by_column
from ppsvm_coordinator.description.records import CellFigures, Measured, Noisy, Window
from ppsvm_coordinator.description.windows import Windows
from ppsvm_coordinator.private.purchase import Prepared
from ppsvm_coordinator.private.sums import Sums

_FEW_SITES, _POOLED_PART = 4, 0.25  # The total of more sites has too much noise, so a pooled sum is bought too.
_COHORT_PART, _TAILS_PART, _CORES_PART = 0.08, 0.15, 0.12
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

    levels, encoding = named_levels(summary, LABEL), summary.encoding.model_copy(update={"scale": "standard"})
    numbers = {at: each for at, each in enumerate(encoding.columns) if each.kind == "number"}
    random, groups = np.random.default_rng(0), list[Windows]()
    if numbers:
        made_up = prepared.population.draw(encoding, np.ones(_MADE_UP_ROWS), random)
        fewest = min(filter(None, (len(numbers.keys() & set(table)) for table in tables)))
        groups.append(Windows.around(numbers, made_up[:, encoding.features_of(list(numbers))], fewest, binary))
    if summary.target:  # A party shortens the label by itself, so among the others it would force their radius up.
        groups.append(Windows.around({LABEL: summary.target}, random.normal(size=(_MADE_UP_ROWS, 1)), 1, binary))
    weights = [_MOMENTS_WEIGHT * max(2, len(group.places)) for group in groups]
    rho /= len(levels) + sum(weights)

    tallies, noises = await _buy(sums, Tallies(rho=rho * len(levels), levels=levels))
    counts, cells, windows = by_column(tallies, levels), {}, dict[int, Window]()
    for at in levels.keys() - numbers.keys():
        cells[at] = [
            CellFigures.of_levels(size, dict(zip(levels[at], named, strict=True)), missing, noise)
            for size, (*named, missing), noise in zip(rows, counts[at].tolist(), noises, strict=True)
        ]
    blanks = {at: [Noisy(value=n, noise=e) for n, e in zip(counts[at][:, -1], noises, strict=True)] for at in numbers}
    blanks[LABEL] = [Noisy(value=0)] * len(rows)
    for group, weight in zip(groups, weights, strict=True):
        found, chosen = await _measure_numbers(sums, group, rho * weight, rows, blanks, binary)
        cells, windows = cells | found, windows | chosen.records()
    return Measured(rows, cells, {at: each for at, each in windows.items() if at not in binary}, list(sites))


async def _measure_numbers(
    sums: Sums, first: Windows, rho: float, rows: list[Noisy], blanks: dict[int, list[Noisy]], binary: Set[int]
) -> tuple[dict[int, list[CellFigures]], Windows]:
    async def within(windows: Windows, part: float) -> dict[int, list[CellFigures]]:
        totals, noises = await _buy(sums, windows.query(rho * part))
        return {
            at: [_numbers(*each, window) for each in zip(rows, blanks[at], totals[:, place], noises, strict=True)]
            for place, (at, window) in enumerate(windows.records().items())
        }

    by_site = len(rows) > 1
    typical = max(float(np.median([size.value for size in rows[by_site:]])), rows[0].value / 8)
    noise_per_row = sums.noise.total(first.query(rho, by_site=by_site)) / typical
    chosen = await first.widened(sums, rho * _TAILS_PART, noise_per_row, binary)
    cores = first.cores(chosen) if by_site else None
    cells = await within(chosen, 1 - _TAILS_PART - _CORES_PART * bool(cores))
    for at, narrow in (await within(cores, _CORES_PART)).items() if cores else ():
        pairs = zip(cells[at], narrow, strict=True)
        cells[at] = [wide.model_copy(update={"core_deviation": core.deviation}) for wide, core in pairs]
    return cells, chosen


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
