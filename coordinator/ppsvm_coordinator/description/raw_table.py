"""From made-up columns as a job sees them to a table as a party would hold it, which the study's dictionary reads."""

import contextlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppsvm_common.data.labels import grouped
from ppsvm_common.dictionary.entries import UNDECLARED, Condition, Derived, Entry, any_date, as_number
from ppsvm_common.spelling import column_key, is_number
from ppsvm_coordinator.description.records import Profile
from ppsvm_coordinator.description.wording import dates

# Floats with NaN for a missing cell, or text with None. A date is a number of days.
Drawn = NDArray[Any]
_SOME_DAY = 18_262.0  # 2020-01-01.


def raw_table(drawn: dict[str, Drawn], profile: Profile, rows: int, random: np.random.Generator) -> dict[str, Any]:
    reading, dictionary = profile.reading, profile.reading.dictionary
    entries, label = dictionary.entries(), column_key(reading.label or "")
    names = {column_key(name): name for name in (*dictionary.inputs(dictionary.derived), *dictionary.cohort)}
    names |= {column_key(name): name for name in (*dictionary.columns, *drawn)}
    cells = {column_key(name): column for name, column in drawn.items()}
    dated = {column_key(name) for name, column in profile.columns.items() if column.kind == "date"}
    dated |= {key for key, entry in entries.items() if entry.kind == "date"}
    if label in cells and reading.label_groups and cells[label].dtype == object:
        known = [*dictionary.classes_of(reading.label), *(each[0] for each in reading.label_groups.values())]
        member = dict(zip(grouped(tuple(known), reading.label_groups), known, strict=True))
        cells[label] = np.array([member.get(name, name) for name in cells[label]], object)
    for name, condition in dictionary.cohort.items():
        key = column_key(name)
        cells[key] = _meeting(condition, cells.get(key, np.full(rows, np.nan)), entries.get(key, UNDECLARED), random)
        dated |= {key} if any_date(bound for _, bound in condition) else set()
    # A column that others are derived from has its turn after them.
    while waiting := [key for key in cells if isinstance(entries.get(key), Derived)]:
        key = max(waiting, key=lambda each: _depth(entries, each))
        entry = entries[key]
        assert isinstance(entry, Derived)
        sources = list(map(column_key, entry.sources))
        found = _sources(entry, cells.pop(key), [cells.get(each) for each in sources], random)
        cells |= {source: column for source, column in zip(sources, found, strict=True) if source not in cells}
        dated |= set(sources) if entry.days or any_date(entry.edges or ()) else set()
    # The dictionary expects even the columns that were left out.
    for name, entry in dictionary.columns.items():
        if entry.kind not in ("id", "ignored") and column_key(name) != label:
            cells.setdefault(column_key(name), np.full(rows, np.nan))
    cells.pop(column_key(reading.id_column), None)
    return {names[key]: _written(cells[key], key in dated) for key in sorted(cells, key=lambda key: key == label)}


def _depth(entries: dict[str, Entry], key: str) -> int:
    entry = entries.get(key)
    return 1 + max(_depth(entries, column_key(name)) for name in entry.sources) if isinstance(entry, Derived) else 0


def _written(cells: Drawn, is_date: bool) -> Any:
    if is_date and cells.dtype != object:
        return [None if blank else day for blank, day in zip(np.isnan(cells), dates(np.nan_to_num(cells)), strict=True)]
    return cells.tolist() if cells.dtype == object else cells


def _sources(entry: Derived, cells: Drawn, given: list[Drawn | None], random: np.random.Generator) -> list[Drawn]:
    """Cells from which the operation gives these. Of two sources, one may be `given` already."""
    if entry.prefix:
        return [cells]
    if entry.edges:
        edges = np.array(list(map(as_number, entry.edges)))
        step = np.diff(edges).min() if len(edges) > 1 else 1
        inside = dict(zip(entry.bin_names, [edges[0] - step, *edges], strict=True))
        return [np.array([inside.get(level, np.nan) for level in cells])]
    if entry.log:
        return [np.exp(np.minimum(cells, 60)) - (entry.plus or 0)]
    first, second = (each if each is not None and each.dtype != object else None for each in given)
    if entry.ratio:
        with np.errstate(all="ignore"):
            second = np.ones(len(cells)) if first is None and second is None else second
            second = np.where(cells == 0, np.nan, first / cells) if second is None else second
        return [cells * second, second]
    gap = -cells if entry.days else cells  # The first less the second.
    if second is None:
        start = _SOME_DAY + random.integers(365, size=len(cells)) if entry.days else np.zeros(len(cells))
        second = start if first is None else first - gap
    return [second + gap, second]


def _meeting(condition: Condition, cells: Drawn, entry: Entry, random: np.random.Generator) -> Drawn:
    """Change the cells that would put a made-up row outside the cohort."""
    if condition.present is False:
        return np.full(len(cells), np.nan)
    if cells.dtype == object:  # Its levels were counted in the cohort, though noise may have given others a share.
        allowed = condition.one_of or [level for level in dict.fromkeys(cells) if level]
        allowed = [level for level in allowed if level not in (condition.none_of or ())]
        fine = {*allowed, *([] if condition.one_of or condition.present else [None])}
        return np.array([cell if cell in fine or not allowed else random.choice(allowed) for cell in cells], object)
    if condition.one_of:
        with contextlib.suppress(ValueError):
            if all(map(is_number, condition.one_of)):
                return random.choice(np.array(condition.one_of, float), len(cells))
        return random.choice(np.array(condition.one_of, object), len(cells))
    low, high = (
        [as_number(bound) for bound in bounds if bound is not None]
        for bounds in ((condition.above, condition.at_least), (condition.below, condition.at_most))
    )
    least, most = max(low, default=-np.inf), min(high, default=np.inf)
    fits = (cells > least if condition.above is not None else cells >= least) & (
        cells < most if condition.below is not None else cells <= most
    )
    if not (low or high or condition.present):
        return cells
    if fits.any():
        return np.where(fits, cells, random.choice(cells[fits], len(cells)))
    if not (low or high) and entry.level_names:
        return np.full(len(cells), entry.level_names[0], object)
    return np.full(len(cells), (least + most) / 2 if low and high else least + 1 if low else most - 1 if high else 1.0)
