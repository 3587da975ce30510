"""The naming of levels. Each statistical check fails once in 10^9 runs."""

import math

import numpy as np
import pytest
from scipy import stats

from ppsvm_common.compute.ring import from_ring
from ppsvm_common.sums import column_sums
from ppsvm_common.sums.column_sums import NoisyLevels
from ppsvm_common.sums.queries import COUNT_BITS, Levels, Names

CHANCE, LEVELS = 1e-9, 40_000
LONE = {(0, str(level)): 1 for level in range(LEVELS)}


def named(counts, rho, chance, replaced=False, columns=(0,)):
    return NoisyLevels(Names(rho=rho, columns=columns), counts, replaced, chance).named.levels


@pytest.mark.parametrize("rho", [1e-4, 1, 1e12])
def test_a_level_of_one_row_is_never_named_and_a_common_one_always(rho):
    assert named(LONE | {(0, "common"): 2000}, rho, CHANCE / LEVELS) == ((0, "common"),)


def test_without_the_bar_such_levels_are_named(monkeypatch):
    monkeypatch.setattr(column_sums, "_bar", lambda _deviation, _chance: 0)
    assert len(named(LONE, 1, CHANCE / LEVELS)) > LEVELS / 2


@pytest.mark.parametrize(("replaced", "columns"), [(False, (0,)), (True, (0,)), (True, (0, 1, 2))])
def test_the_chance_is_shared_among_all_levels_that_neighbours_can_differ_in(replaced, columns):
    low, high = stats.binom.interval(1 - CHANCE, LEVELS, 0.2 / len(columns) / (1 + replaced))
    assert low <= len(named(LONE, 0.3, 0.2, replaced, columns)) <= high


@pytest.mark.parametrize("deviation", [16, 17, 1000, 1 << 16])
@pytest.mark.parametrize("chance", [0.01, 1e-8, 1e-30])
def test_the_bar_has_the_right_tail_under_the_exact_probabilities(deviation, chance):
    noise = np.arange(20 * deviation)
    weights = np.exp(-((noise / deviation) ** 2) / 2)
    over = weights[noise + (1 << COUNT_BITS) > column_sums._bar(deviation, chance)].sum() / (2 * weights.sum() - 1)
    assert chance / 8 < over <= chance


@pytest.mark.parametrize("replaced", [False, True])
def test_counts_are_those_behind_the_names_however_often_they_are_asked_for(replaced):
    levels = NoisyLevels(Names(rho=0.25, columns=(0, 1)), LONE, replaced, 0.2)
    absent = [(1, str(level)) for level in range(LEVELS)]
    asked = Levels(levels=(*LONE, *absent, absent[0]))
    first, again = (from_ring(levels.counts(asked), COUNT_BITS) for _ in range(2))
    assert (first == again).all() and first[-1] == first[LEVELS]
    is_named = np.isin([name for _, name in LONE], [name for _, name in levels.named.levels])
    assert first[:LEVELS][is_named].min() > first[:LEVELS][~is_named].max()
    # A level that the party lacks has the same noise as one that it has.
    for noise in first[:LEVELS] - 1, first[LEVELS:-1]:
        assert stats.kstest(noise / math.sqrt(2 * (1 + replaced) / (2 * 0.25)), "norm").pvalue > CHANCE
