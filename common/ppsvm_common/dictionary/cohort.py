"""Which rows meet the cohort's conditions."""

import operator
from collections.abc import Mapping

import numpy as np

from ppsvm_common.arrays import Flags
from ppsvm_common.dictionary.derived import compared_with
from ppsvm_common.dictionary.entries import Condition, Entry, as_number
from ppsvm_common.dictionary.levels import speller
from ppsvm_common.dictionary.reading import ReadTable

_COMPARISONS = {"above": operator.gt, "at_least": operator.ge, "below": operator.lt, "at_most": operator.le}


def in_cohort(table: ReadTable, cohort: Mapping[str, Condition]) -> Flags:
    met = np.ones(table.rows, bool)
    for name, condition in cohort.items():
        for key, compare in _COMPARISONS.items():
            if (bound := getattr(condition, key)) is not None:
                met &= compare(compared_with([bound], table, name), as_number(bound))
        if condition.one_of is not None:
            met &= holds_one_of(table, name, condition.one_of)
        if condition.none_of is not None:
            met &= ~holds_one_of(table, name, condition.none_of)
        if condition.present is not None:
            met &= table.filled(name) == condition.present
    return met


def holds_one_of(table: ReadTable, name: str, cells: tuple[str, ...]) -> Flags:
    entry = table.entry(name)
    wanted = wanted_levels(entry, cells)
    codes, levels = table.spelled(name)
    return np.asarray(np.array([entry.loose_key(level) in wanted for level in levels])[codes])


def wanted_levels(entry: Entry, cells: tuple[str, ...]) -> dict[str, str]:
    """Return the levels that a condition lists, by their `loose_key`."""
    return {entry.loose_key(level): level for level in map(speller(entry), cells) if level}
