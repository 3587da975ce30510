"""The discrete Gaussian against its exact probabilities, and against OpenDP's. Each check fails once in 10^9 runs."""

import sys

import numpy as np
import opendp.prelude as dp
import pytest
from scipy import stats

from ppsvm_common.errors import BadInput
from ppsvm_common.net.prg import KEY_BYTES, Prg
from ppsvm_common.sums import sampler
from ppsvm_common.sums.noise import whole_deviation
from ppsvm_common.sums.sampler import MAX_DEVIATION, discrete_gaussian

CHANCE, DRAWS = 1e-9, 300_000


def fits_the_exact_probabilities(drawn, deviation):
    """Hold the count of each value, out to where none is expected, to its own binomial distribution."""
    values = np.arange(-12 * deviation, 12 * deviation + 1)
    weights = np.exp(-((values / deviation) ** 2) / 2)
    low, high = stats.binom.interval(1 - CHANCE / len(values), len(drawn), weights / weights.sum())
    counts = np.bincount(drawn - values[0], minlength=len(values))
    return bool(((low <= counts) & (counts <= high)).all())


@pytest.mark.parametrize("deviation", [1, 2, 3, 16, 17])
def test_small_deviations_have_the_exact_probabilities(deviation):
    assert fits_the_exact_probabilities(discrete_gaussian(deviation, (DRAWS,)), deviation)


def test_a_rounded_continuous_gaussian_would_not_pass():
    assert not fits_the_exact_probabilities(np.rint(np.random.default_rng().normal(size=DRAWS)).astype(int), 1)


@pytest.mark.parametrize("deviation", [(1 << 32) + 1, 3 << 40, MAX_DEVIATION - 1, MAX_DEVIATION])
def test_huge_deviations_are_gaussian_down_to_the_last_bits(deviation):
    """A sampler that worked in floats would leave the low bits of a sum bare."""
    drawn = discrete_gaussian(deviation, (DRAWS,))
    assert stats.kstest(drawn / deviation, "norm").pvalue > CHANCE
    low, high = stats.binom.interval(1 - CHANCE, DRAWS, 2 * stats.norm.sf(3.5))
    assert low <= (abs(drawn) > 3.5 * deviation).sum() <= high
    assert stats.chisquare(np.bincount(drawn[abs(drawn) > 2 * deviation] & 15)).pvalue > CHANCE


@pytest.mark.parametrize("deviation", [1, 16, 1 << 40])
def test_it_agrees_with_opendp(deviation):
    dp.enable_features("contrib")
    integers = dp.vector_domain(dp.atom_domain(T="i64")), dp.l2_distance(T="i64")
    theirs = dp.m.make_gaussian(*integers, float(deviation))([0] * 15_000)
    # With ties, this test's chance of failing is only lower.
    assert stats.ks_2samp(discrete_gaussian(deviation, (DRAWS,)), theirs).pvalue > CHANCE
    assert stats.ks_2samp(discrete_gaussian(deviation + 1 + deviation // 2, (DRAWS,)), theirs).pvalue < CHANCE


@pytest.mark.parametrize("deviation", [1, 16, MAX_DEVIATION - 1])
def test_running_out_of_words_changes_no_draw(monkeypatch, deviation):
    """Under one key, the draws are the same however often they must wait for more words."""
    monkeypatch.setattr(Prg, "fresh", lambda: Prg(bytes(KEY_BYTES)))
    found = []
    for words in 1000, 1:
        monkeypatch.setattr(sampler, "_WORDS_PER_DRAW", words)
        found.append([discrete_gaussian(deviation, (count,)).tolist() for count in (1, 2, 500)])
    assert found[0] == found[1]


def test_running_out_of_words_leaks_no_memory(monkeypatch):
    monkeypatch.setattr(sampler, "_WORDS_PER_DRAW", 1000)
    plenty = discrete_gaussian(16, (50,))
    monkeypatch.setattr(sampler, "_WORDS_PER_DRAW", 1)
    short = discrete_gaussian(16, (50,))
    assert sys.getrefcount(short.base) == sys.getrefcount(plenty.base)


def test_no_two_calls_draw_alike():
    first, second = (discrete_gaussian(1 << 50, (10, 10)) for _ in range(2))
    assert len({*first.flat, *second.flat}) == 200


def test_a_deviation_is_rounded_up_and_never_to_nothing():
    assert whole_deviation(1.0, 16) == (1 << 16) + 1 and whole_deviation(0.0, 16) == 16
    for deviation in 2.0**40, np.inf, np.nan:
        with pytest.raises(BadInput, match="too large"):
            whole_deviation(deviation, 16)
    with pytest.raises(ValueError, match="deviation of 0"):
        discrete_gaussian(0, (1,))
