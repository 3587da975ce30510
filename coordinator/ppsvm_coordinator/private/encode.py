"""The classes and the encoding, from noisy counts and sums. The encoding need not be accurate."""

import math
from collections.abc import Sequence

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.data.columns import Column
from ppsvm_common.data.encoding import Encoding, NumberColumn, TextColumn
from ppsvm_common.limits import MAX_CLASSES
from ppsvm_common.spelling import label_key, sort_labels
from ppsvm_common.sums.bounds import MAX_WIDTH
from ppsvm_common.sums.queries import LABEL, MAGNITUDES, Levels, Magnitudes, Moments, Names
from ppsvm_coordinator.private.sums import Sums

CLIP = 3.0  # In deviations. Otherwise the rare cells of a sparse column would make their rows very long.
_TEXT_WEIGHT = 3  # A text column gets this many times a numeric one's part of the budget.
_MAGNITUDES_PART, _ROUND_PART, _ROUNDS = 0.3, 0.16, 3
_LATE_ROUND_PART, _LATE_ROUNDS = 0.055, 4  # For the columns whose windows are still far too wide or narrow.
_SLIGHT_NOISE, _CROWDED = 0.03, 0.4
_MOST_SHIFT, _MOST_WIDENING = 0.5, 1.7  # In deviations.


async def find_classes(sums: Sums, rho: float, known: Sequence[str]) -> tuple[dict[str, int], float]:
    """Return the classes with their noisy counts, and the deviation of a count. `known` names are counted too."""
    query = Names(rho=rho, columns=(LABEL,))
    spellings = sorted({name for _, name in await sums.name(query)} | set(known), key=lambda name: (len(name), name))
    counts, spelled = dict[str, float](), dict[str, str]()
    found = await sums.count(Levels(levels=tuple((LABEL, name) for name in spellings)))
    for name, count in zip(spellings, found.tolist(), strict=True):
        name = spelled.setdefault(label_key(name), name)  # The shortest spelling names the class.
        counts[name] = counts.get(name, 0) + count
    common = sorted(counts, key=lambda name: -counts[name])[:MAX_CLASSES]
    return {name: max(1, round(counts[name])) for name in sort_labels(common)}, sums.noise.of_levels(query)


async def encode_columns(
    sums: Sums, columns: Sequence[Column], rho: float, min_rows: int
) -> list[NumberColumn | TextColumn]:
    numbers, texts = ([at for at, column in enumerate(columns) if column.kind == kind] for kind in ("number", "text"))
    each = rho / (len(numbers) + _TEXT_WEIGHT * len(texts))
    encoded: dict[int, NumberColumn | TextColumn] = {}
    if texts:
        counts = await _levels(sums, texts, each * _TEXT_WEIGHT * len(texts), min_rows, MAX_WIDTH - 1 - len(numbers))
        encoded |= {at: TextColumn(name=columns[at].name, counts=counts[at]) for at in texts}
    if numbers:
        figures = await _centres_and_scales(sums, np.array(numbers), each * len(numbers))
        for at, (present, mean, deviation) in zip(numbers, np.transpose(figures).tolist(), strict=True):
            encoded[at] = NumberColumn(name=columns[at].name, present=round(present), mean=mean, deviation=deviation)
    return [encoded[at] for at in range(len(columns))]


async def moved_columns(sums: Sums, encoding: Encoding, rho: float) -> list[str]:
    """Name the numeric columns whose cells now lie clearly off their centres, as after a change of unit."""
    numbers = {at: column for at, column in enumerate(encoding.columns) if column.kind == "number"}
    query = Moments(
        rho=rho,
        columns=tuple(numbers),
        centres=tuple(column.mean for column in numbers.values()),
        windows=tuple(CLIP * column.deviation for column in numbers.values()),
        radius=_radius(len(numbers)),
    )
    mean, square = (await sums.total(query)).T / sums.rows
    margin = 5.5 * sums.noise.total(query) / sums.rows
    moved = (abs(mean) > _MOST_SHIFT / CLIP + margin) | (square > (_MOST_WIDENING / CLIP) ** 2 + margin)
    return [column.name for column, has_moved in zip(numbers.values(), moved, strict=True) if has_moved]


def _radius(columns: int) -> float:
    """Among many columns, few of a row's cells are far out."""
    return 0.6 if columns > 4 else 1.0


async def _levels(sums: Sums, columns: list[int], rho: float, min_rows: int, most: int) -> dict[int, dict[str, int]]:
    """Keep the `most` commonest of the named levels that seem to have `min_rows` rows."""
    named = tuple(sorted(await sums.name(Names(rho=rho, columns=tuple(columns)))))
    found = await sums.count(Levels(levels=named))
    counts: dict[int, dict[str, int]] = {column: {} for column in columns}
    for at in np.sort(np.argsort(-found)[: min(most, (found >= min_rows).sum())]).tolist():
        column, level = named[at]
        counts[column][level] = min(round(found[at]), sums.rows)
    return counts


async def _centres_and_scales(sums: Sums, columns: np.ndarray, rho: float) -> tuple[Floats, Floats, Floats]:
    """Find each column's magnitude, then shrink a window around its cells. Also returns the filled cells' counts."""
    present, windows = await _magnitudes(sums, columns, rho * _MAGNITUDES_PART)
    centres, scales, asked = np.zeros(len(columns)), windows.copy(), np.arange(len(columns))
    for done, part in enumerate([_ROUND_PART] * _ROUNDS + [_LATE_ROUND_PART] * _LATE_ROUNDS, 1):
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
        if done >= _ROUNDS:
            asked = asked[lost | (square > _CROWDED)]  # Asking about fewer columns takes less noise.
            if not len(asked):
                break
    return present, centres, scales


async def _magnitudes(sums: Sums, columns: np.ndarray, rho: float) -> tuple[Floats, Floats]:
    """Return each column's number of filled cells, and a power of four above most of them."""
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
    return present, 4.0 ** (MAGNITUDES[peak] + 1)
