import numpy as np
import pytest

from ppsvm_common import bits


@pytest.fixture(params=[1, 63, 64, 65, 1000])
def flags(request):
    return np.random.default_rng(request.param).random(request.param) < 0.3


def test_parity_and_counts_agree_with_a_running_sum(flags):
    packed, bounds = bits.pack(flags), np.arange(len(flags) + 1)
    np.testing.assert_array_equal(bits.unpack(bits.parity(packed), len(flags)), flags.cumsum() % 2)
    np.testing.assert_array_equal(bits.count_between(packed, bounds), flags)
    np.testing.assert_array_equal(bits.flags_at(packed, bounds[:-1]), flags)


@pytest.mark.parametrize("by", [-200, -64, -1, 1, 64, 70])
def test_a_shift_crosses_words(flags, by):
    moved = np.flatnonzero(bits.unpack(bits.shift(bits.pack(flags), by), len(flags)))
    assert moved.tolist() == [at + by for at in np.flatnonzero(flags) if 0 <= at + by < len(flags)]


@pytest.mark.parametrize(("step", "run"), [(1, range(301, 700)), (-1, range(5, 300))])
def test_a_seed_spreads_through_one_whole_run(step, run):
    through = bits.spans(1000, np.array([0, 5, 301, 701]), np.array([4, 300, 700, 900]))
    reached = bits.spread(bits.pack(np.arange(1000) == 300), through, step)
    assert np.flatnonzero(bits.unpack(reached, 1000)).tolist() == list(run)
