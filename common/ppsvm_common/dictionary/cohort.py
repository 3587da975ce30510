"""Which rows meet the cohort's conditions, and the table of those rows."""

import operator
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np

from ppsvm_common.arrays import Flags, Floats, Indices
from ppsvm_common.dictionary.booleans import SPELLINGS, are_booleans, truth_of
from ppsvm_common.dictionary.entries import Condition, Entry
from ppsvm_common.dictionary.levels import speller
from ppsvm_common.dictionary.reading import ReadTable
from ppsvm_common.tables import Categories
from ppsvm_common.tables.table import Spelled

_COMPARISONS = {"above": operator.gt, "at_least": operator.ge, "below": operator.lt, "at_most": operator.le}


def in_cohort(table: ReadTable, cohort: Mapping[str, Condition]) -> Flags:
    met = np.ones(table.rows, bool)
    for name, condition in cohort.items():
        for key, compare in _COMPARISONS.items():
            if (bound := getattr(condition, key)) is not None:
                values, bounds = table.beside(name, [bound])
                met &= compare(values, bounds[0])
        if condition.one_of is not None:
            met &= _holds_one_of(table, name, condition.one_of)
        if condition.none_of is not None:
            met &= ~_holds_one_of(table, name, condition.none_of)
        if condition.present is not None:
            met &= table.filled(name) == condition.present
    return met


def unmatched(table: ReadTable, cohort: Mapping[str, Condition]) -> Iterator[tuple[str, list[str]]]:
    """Yield each column with the values that a condition lists and no row has, as a misspelled one."""
    for name, condition in cohort.items():
        if cells := (*(condition.one_of or ()), *(condition.none_of or ())):
            entry = table.entry(name)
            found = set(map(entry.loose_key, table.level_counts(name)))
            if absent := [cell for cell in cells if not wanted_levels(entry, (cell,)).keys() & found]:
                yield name, absent


def _holds_one_of(table: ReadTable, name: str, cells: tuple[str, ...]) -> Flags:
    entry = table.entry(name)
    wanted, (codes, levels) = wanted_levels(entry, cells), table.spelled(name)
    return np.asarray(np.array([entry.loose_key(level) in wanted for level in levels])[codes])


def wanted_levels(entry: Entry, cells: tuple[str, ...]) -> dict[str, str]:
    """Return the levels that a condition lists, by their `loose_key`."""
    if are_booleans(cells) and not entry.level_names:  # "yes" is met by 1 too, where a site has such numbers.
        cells = tuple(spelling for cell in cells for spelling in SPELLINGS[bool(truth_of(cell))])
    return {entry.loose_key(level): level for level in map(speller(entry), cells) if level}


class Cohort(ReadTable):
    """Some rows of a table. Each column is read whole and then cut, so that no fault tells who is among them."""

    def __init__(self, whole: ReadTable, rows: Indices) -> None:
        vars(self).update(vars(whole))
        self._show(whole.raw.only(rows))
        self._whole, self._rows = whole, rows

    def with_entries(self, entries: Mapping[str, Entry]) -> Self:
        table = super().with_entries(entries)
        table._whole = self._whole.with_entries(entries)
        return table

    def numbers(self, name: str, *, among_codes: bool = False) -> Floats:
        """The copy is not kept, or a party would hold its table twice."""
        return self._whole.numbers(name, among_codes=among_codes)[self._rows]

    def numbers_at(self, name: str, rows: Indices | slice) -> Floats:
        return self._whole.numbers_at(name, self._rows[rows])

    def dates(self, name: str) -> Floats:
        return self._whole.dates(name)[self._rows]

    def spelled(self, name: str, *, label: bool = False) -> Spelled:
        codes, levels = self._whole.spelled(name, label=label)
        return codes[self._rows], levels

    def categories(self, name: str) -> Categories:
        return self._whole.categories(name).only(self._rows)

    def labels(self, name: str) -> Categories:
        return self._whole.labels(name).only(self._rows)

    def cells_at(self, name: str, rows: Indices) -> Any:
        return self._whole.cells_at(name, self._rows[rows])
