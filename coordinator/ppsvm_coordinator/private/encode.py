"""The classes and the encoding, from noisy counts and sums. The encoding need not be accurate."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ppsvm_common.arrays import Flags, Floats
from ppsvm_common.data.columns import Column
from ppsvm_common.data.encoding import NumberColumn, TextColumn
from ppsvm_common.data.labels import merged_classes
from ppsvm_common.dictionary.entries import UNDECLARED, Entry
from ppsvm_common.limits import MAX_CLASSES
from ppsvm_common.spelling import column_key
from ppsvm_common.study.config import StudyConfig
from ppsvm_common.sums.bounds import MAX_WIDTH
from ppsvm_common.sums.queries import LABEL, MAGNITUDES, CohortSize, Levels, Magnitudes, Moments, Names
from ppsvm_coordinator.private.sums import Sums

CLIP = 3.0  # In deviations. Otherwise the rare cells of a sparse column would make their rows very long.
_TEXT_WEIGHT = 3  # A text column gets this many times a numeric one's part of the budget.
# The parts of a numeric column's cost: for its magnitudes, and for each round. After the early rounds, only the
# columns whose windows are still far too wide or narrow go on. With a range, rougher magnitudes will do.
_EARLY, _LATE = 0.16, 0.055
_WITHOUT_RANGE = (0.3, _EARLY, _EARLY, _EARLY, _LATE, _LATE, _LATE, _LATE)
_WITH_RANGE = (0.15, _EARLY, _EARLY, _LATE, _LATE)
_SHORT_LIST = 8  # Levels.
_SLIGHT_NOISE, _CROWDED = 0.03, 0.4
_MOST_SHIFT, _MOST_WIDENING = 0.5, 1.7  # In deviations.


class FigureParts(NamedTuple):
    """Fractions of the figures' full cost. Of classes, levels and ranges that are known, only counts are bought."""

    classes: float = 0.12  # Or a regression's label.
    columns: float = 0.45
    population: float = 0.43

    @classmethod
    def of(cls, study: StudyConfig, columns: Sequence[Column]) -> Self:
        full = sum(_TEXT_WEIGHT if column.kind == "text" else 1 for column in columns)
        part = sum(map(_weight, columns, entries_of(study, columns))) / full
        return cls(FULL_PARTS.classes / (3 if study.known_classes else 1), FULL_PARTS.columns * part)


FULL_PARTS = FigureParts()


def entries_of(study: StudyConfig, columns: Sequence[Column]) -> list[Entry]:
    declared = study.declared.entries()
    return [column.entry(declared) for column in columns]


def _weight(column: Column, entry: Entry) -> float:
    if column.kind == "text":
        return _TEXT_WEIGHT / (3 if entry.level_names else 1)
    return sum(_WITH_RANGE) if entry.range else 1


async def count_cohort(sums: Sums, rho: float) -> tuple[float, float]:
    """Return the cohort's noisy number of rows, and its deviation."""
    query = CohortSize(rho=rho)
    return float((await sums.total(query))[0]), sums.noise.total(query)


async def find_classes(
    sums: Sums, rho: float, known: Sequence[str], *, declared: bool = False
) -> tuple[dict[str, int], float]:
    """Return the classes with their noisy counts, and the deviation of a count. `known` names are counted too."""
    query = Names(rho=rho, columns=(LABEL,))
    spellings = sorted({name for _, name in await sums.name(query)} | set(known))
    found = await sums.count(Levels(levels=tuple((LABEL, name) for name in spellings)))
    counts = merged_classes(dict(zip(spellings, found.tolist(), strict=True)), declared=declared)
    common = set(sorted(counts, key=lambda name: -counts[name])[:MAX_CLASSES])
    return {name: max(1, rows) for name, rows in counts.items() if name in common}, sums.noise.of_levels(query)


async def find_target(sums: Sums, study: StudyConfig, rho: float) -> NumberColumn:
    """Return the centre and the scale of a label that is a quantity. As for any column, far cells count for little."""
    assert study.label is not None
    entry = study.declared.entries().get(column_key(study.label), UNDECLARED)
    ends = np.transpose([entry.ends]) if entry.range else None
    _, (mean,), (deviation,) = await _centres_and_scales(sums, np.array([LABEL]), ends, rho)
    return NumberColumn(name=study.label, present=sums.rows, mean=mean, deviation=deviation)


async def encode_columns(
    sums: Sums, columns: Sequence[Column], entries: Sequence[Entry], rho: float, min_rows: int
) -> list[NumberColumn | TextColumn]:
    weights = np.array(list(map(_weight, columns, entries)))
    costs, texts = rho * weights / weights.sum(), np.array([column.kind == "text" for column in columns])
    known = np.array(
        [bool(entry.level_names if text else entry.range) for entry, text in zip(entries, texts, strict=True)]
    )
    encoded: dict[int, NumberColumn | TextColumn] = {}
    room = MAX_WIDTH - 1 - int((~texts).sum())
    for group in filter(len, map(np.flatnonzero, [texts & known, texts & ~known])):
        listed = {at: entries[at].level_names for at in group.tolist()}
        counts = await _levels(sums, listed, costs[group].sum(), min_rows, room)
        encoded |= {at: TextColumn(name=columns[at].name, counts=counts[at]) for at in listed}
        room -= sum(map(len, counts.values()))
    for group in filter(len, map(np.flatnonzero, [~texts & known, ~texts & ~known])):
        ends = np.transpose([entries[at].ends for at in group.tolist()]) if known[group[0]] else None
        figures = await _centres_and_scales(sums, group, ends, costs[group].sum())
        for at, (present, mean, deviation) in zip(group.tolist(), np.transpose(figures).tolist(), strict=True):
            encoded[at] = NumberColumn(name=columns[at].name, present=round(present), mean=mean, deviation=deviation)
    return [encoded[at] for at in range(len(columns))]


async def moved_columns(sums: Sums, numbers: dict[int, NumberColumn], rho: float) -> list[str]:
    """Name the columns whose cells now lie clearly off their centres, as after a change of unit."""
    query = moments_within(numbers, CLIP, rho)
    mean, square = (await sums.total(query)).T / sums.rows
    margin = 5.5 * sums.noise.total(query) / sums.rows
    moved = (abs(mean) > _MOST_SHIFT / CLIP + margin) | (square > (_MOST_WIDENING / CLIP) ** 2 + margin)
    return [column.name for column, has_moved in zip(numbers.values(), moved, strict=True) if has_moved]


def moments_within(numbers: dict[int, NumberColumn], deviations: float, rho: float) -> Moments:
    return Moments(
        rho=rho,
        columns=tuple(numbers),
        centres=tuple(column.mean for column in numbers.values()),
        windows=tuple(deviations * column.deviation for column in numbers.values()),
        radius=_radius(len(numbers)),
    )


def _radius(columns: int) -> float:
    """Among many columns, few of a row's cells are far out."""
    return 0.6 if columns > 4 else 1.0


async def _levels(
    sums: Sums, listed: dict[int, tuple[str, ...]], rho: float, min_rows: int, most: int
) -> dict[int, dict[str, int]]:
    """Keep the `most` commonest of the listed or named levels that seem to have `min_rows` rows.

    A short list is kept whole, since noise could hide a level that matters. A long one's empty levels only add noise.
    """
    query = Names(rho=rho, columns=tuple(listed))
    named = tuple(sorted(await sums.name(query) | {(at, level) for at in listed for level in listed[at]}))
    found, noise = await sums.count(Levels(levels=named)), sums.noise.of_levels(query)
    sizes = np.array([len(listed[column]) for column, _ in named])
    enough = (found >= np.maximum(min_rows, 2 * noise * (sizes > 0))) | ((sizes > 0) & (sizes <= _SHORT_LIST))
    counts: dict[int, dict[str, int]] = {column: {} for column in listed}
    for at in np.sort(np.argsort(np.where(enough, -found, np.inf))[: min(most, enough.sum())]).tolist():
        column, level = named[at]
        counts[column][level] = min(max(1, round(found[at])), sums.rows)
    return counts


async def _centres_and_scales(
    sums: Sums, columns: np.ndarray, ends: Floats | None, rho: float
) -> tuple[Floats, Floats, Floats]:
    """Shrink a window around each column's cells, from its range or its magnitude. Also counts the filled cells."""
    first, *parts = schedule = _WITHOUT_RANGE if ends is None else _WITH_RANGE
    rho /= sum(schedule)
    present, windows, clear = await _magnitudes(sums, columns, rho * first)
    centres = np.zeros(len(columns))
    if ends is not None:
        # A range may be far more generous than the cells, and a window could not shrink from there in time.
        loose = clear & (4 * windows < (ends[1] - ends[0]) / 2)
        centres, windows = np.where(loose, 0, ends.mean(axis=0)), np.where(loose, windows, (ends[1] - ends[0]) / 2)
    scales, asked = windows.copy(), np.arange(len(columns))
    for done, part in enumerate(parts, 1):
        window = windows[asked]
        query = Moments(
            rho=rho * part,
            columns=columns[asked].tolist(),
            centres=centres[asked].tolist(),
            windows=window.tolist(),
            radius=_radius(len(asked)),
        )
        mean, square = (await sums.total(query)).T / present[asked]
        error, mean = sums.noise.total(query) / present[asked], np.clip(mean, -1, 1)
        scales[asked] = window * np.sqrt(np.clip(square - mean**2, np.minimum(error, 1), 1))
        centres[asked] += window * mean
        windows[asked] = np.minimum(2 * window, CLIP * scales[asked] + 2 * error * window)
        # A spread that is lost in slight noise may be far smaller still, as where all cells share a large offset.
        lost = (square - mean**2 < 3 * error) & (error < _SLIGHT_NOISE)
        windows[asked[lost]] = (window * (np.sqrt(error) + 3 * error))[lost]
        if done >= parts.count(_EARLY):
            asked = asked[lost | (square > _CROWDED)]  # Asking about fewer columns takes less noise.
            if not len(asked):
                break
    return present, centres, scales


async def _magnitudes(sums: Sums, columns: np.ndarray, rho: float) -> tuple[Floats, Floats, Flags]:
    """Return each column's number of filled cells, a power of four above most of them, and whether that is clear."""
    query, rows = Magnitudes(rho=rho, columns=columns.tolist()), sums.rows
    counts, noise = await sums.total(query), sums.noise.total(query)
    missing, counts = counts[:, -1], np.pad(counts[:, :-1], ((0, 0), (1, 1)))
    smooth = counts[:, 1:-1] + 0.6 * (counts[:, :-2] + counts[:, 2:])
    peak = (smooth - 0.4 * noise * abs(MAGNITUDES)).argmax(axis=1)  # Ordinary magnitudes are likelier.
    # Where one small value is common, as a mean that fills gaps is, the column's other cells lie far above the peak.
    common = counts[:, 1:-1] > max(6 * noise, rows / 10)
    peak = np.maximum(peak, (common * np.arange(len(MAGNITUDES))).max(axis=1))
    for _ in range(3):
        above = counts[np.arange(len(columns)), peak + 2]
        peak += above > max(2 * noise, rows / 100)
    present = np.where(missing > 3 * noise, np.clip(rows - missing, math.ceil(rows / 20), rows), rows)
    return present, 4.0 ** (MAGNITUDES[peak] + 1), smooth.max(axis=1) > 5.5 * noise
