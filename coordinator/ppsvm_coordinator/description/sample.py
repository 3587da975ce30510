"""Make up a table from a description's figures alone. No row of it is anyone's."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.dictionary.entries import UNDECLARED, Entry
from ppsvm_common.errors import BadInput
from ppsvm_common.spelling import column_key
from ppsvm_coordinator.description.raw_table import Drawn, raw_table
from ppsvm_coordinator.description.records import ColumnProfile, Noisy
from ppsvm_coordinator.description.store import Kept

MOST_ROWS, _MOST_CELLS = 1_000_000, 50_000_000
MARK = "MADE-UP-"
# For unnamed levels. Three such cells make a column one of codes, even if its other levels are like 250.01.
_UNNAMED = ("RARE1", "RARE2", "RARE3")


def check_rows(rows: object, features: int = 1) -> None:
    most = min(MOST_ROWS, _MOST_CELLS // features)
    if isinstance(rows, bool) or not isinstance(rows, int | np.integer) or not 0 < rows <= most:
        raise BadInput(f"A made-up table has from 1 to {most:,} rows, not {rows!r}.")


def made_up(kept: Kept, rows: int, seed: int = 0) -> dict[str, Any]:
    """Each column has its described shares, or mean and deviation. The population decides only which rows get what."""
    if seed < 0:
        raise BadInput(f"A seed is 0 or more, not {seed}.")
    profile, random = kept.profile, np.random.default_rng(seed)
    encoding, entries = profile.summary.encoding, profile.reading.dictionary.entries()
    check_rows(rows, encoding.features)
    scores = random.normal(size=(rows, encoding.features))
    if kept.population:
        standard = encoding.model_copy(update={"scale": "standard", "clip": None})
        scores = kept.population.draw(standard, np.ones(rows), random) + 1e-6 * scores
    ends = np.cumsum([column.width for column in encoding.columns])
    by_column = dict(zip(profile.columns, np.split(scores, ends[:-1], axis=1), strict=True))

    drawn: dict[str, Drawn] = {}
    for name, column in profile.with_label.items():
        entry, is_label = entries.get(column_key(name), UNDECLARED), column is profile.label
        own = random.normal(size=(rows, max(1, len(column.shares)))) if is_label else by_column[name]
        missing = 0 if is_label else _clear(column.missing)
        if column.kind == "category":
            unnamed = 0 if is_label or entry.level_names else _clear(column.other)
            drawn[name] = _levels(column.shares, unnamed, missing, own, random)
        else:
            cells = np.sort(_numbers(column, entry, rows, random))[own[:, 0].argsort().argsort()]
            drawn[name] = np.where(random.random(rows) < missing, np.nan, cells)
    ids = [f"{MARK}{row:0{len(str(rows))}}" for row in range(1, rows + 1)]
    return {profile.reading.id_column: ids} | raw_table(drawn, profile, rows, random)


def _clear(share: Noisy | None) -> float:
    """A share that may be all noise is taken for none."""
    return share.value if share and share.value > 2.5 * share.noise else 0.0


def _levels(
    shares: Mapping[str, Noisy], unnamed: float, missing: float, scores: Floats, random: np.random.Generator
) -> Drawn:
    """The rarest level first, each takes the free rows that score highest for it."""
    rows, weights = len(scores), np.array([*(each.value for each in shares.values()), unnamed]) + 1e-9
    cells, free = np.resize(np.array(_UNNAMED if unnamed else [None], object), rows), random.random(rows) >= missing
    cells[~free] = None
    sizes = np.diff(np.rint(np.cumsum(weights) / weights.sum() * free.sum()).astype(int), prepend=0)
    for size, at, level in sorted(zip(sizes.tolist(), itertools.count(), shares, strict=False)):
        places = np.flatnonzero(free)
        taken = places[np.argsort(-scores[places, at])[:size]]
        cells[taken], free[taken] = level, False
    return cells


def _numbers(column: ColumnProfile, entry: Entry, rows: int, random: np.random.Generator) -> Floats:
    if not (column.mean and column.deviation):
        return np.full(rows, np.nan)
    mean, deviation = column.mean.value, max(column.deviation.value, column.deviation.noise)
    if column.kind == "binary":
        return (random.random(rows) < mean).astype(np.float64)
    if not deviation:
        return np.full(rows, mean)
    low, high = entry.ends if entry.range else (-math.inf, math.inf)
    if entry.range:  # A beta distribution can have these moments within the range, and is skewed as it must be.
        part = min(max((mean - low) / (high - low), 1e-6), 1 - 1e-6)
        size = max(part * (1 - part) * ((high - low) / deviation) ** 2 - 1, 0.05)
        cells = low + (high - low) * random.beta(part * size, (1 - part) * size, rows)
    else:
        cells = mean + deviation * random.normal(size=rows)
        cells = abs(cells) if mean > 2 * deviation else cells
    whole = column.kind == "date" or (entry.range and low.is_integer() and high.is_integer() and deviation >= 0.5)
    places = 0 if whole or deviation >= 5 else 1 - math.floor(math.log10(deviation / 2))
    return np.clip(cells.round(places), low, high) + 0.0
