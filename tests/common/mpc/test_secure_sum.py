"""The arithmetic behind the pooled encoding, against exact fractions and plain counting."""

import math
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from hypothesis import given, settings
from hypothesis import strategies as st

from ppsvm_common.data.exact_sums import exact_sums, mean_and_deviation
from ppsvm_common.mpc.iblt import decode_iblt, make_iblt
from ppsvm_common.mpc.secure_sum import WIDE, from_wide, read_name, to_wide, weighted_name
from ppsvm_common.net.prg import Prg

quick = settings(derandomize=True, deadline=None, max_examples=60, database=None)


@quick
@given(st.lists(st.floats(-1e30, 1e30) | st.just(math.nan), max_size=30))
def test_sums_are_exact_and_survive_the_wire(cells):
    present = [Fraction(cell) for cell in cells if not math.isnan(cell)]
    total, squares = from_wide(to_wide(exact_sums(np.array(cells, float))))
    assert Fraction(total, 2**1074) == sum(present)
    assert Fraction(squares, 4**1074) == sum(cell * cell for cell in present)


def test_timestamps_keep_their_deviation():
    offsets = np.random.default_rng(0).integers(-50, 50, 1000).astype(float)
    mean, deviation = mean_and_deviation(1000, *exact_sums(1.7e15 + offsets))
    assert (mean, deviation) == (
        pytest.approx(1.7e15 + offsets.mean(), abs=0.25),
        pytest.approx(offsets.std(), rel=1e-14),
    )


def test_summed_sketches_decode_to_pooled_counts_or_say_that_they_cannot():
    random = np.random.default_rng(0)
    items = [tuple(item) for item in random.integers(0, 2**32, (1500, 3)).tolist()]
    parties = [
        Counter({item: int(random.integers(1, 10**7)) for item in items if random.random() < 0.5}) for _ in range(3)
    ]
    assert decode_iblt(sum(make_iblt(party, 2048) for party in parties), 2048) == sum(parties, Counter())
    assert decode_iblt(sum(make_iblt(party, 256) for party in parties), 256) is None


@quick
@given(st.text(max_size=60), st.lists(st.integers(1, 2 * 10**7), min_size=1, max_size=16))
def test_a_name_comes_out_of_its_weighted_sum(name, weights):
    assert read_name(sum(weighted_name(name, weight) for weight in weights)) == name


def test_a_stream_is_aes_ctr_and_only_moves_forward():
    masks = Prg(bytes(range(32)))
    drawn = b"".join(masks.draw("s", shape).tobytes() for shape in [(3,), (0, 4), (200, 101), (1,)])
    cipher = Cipher(algorithms.AES(masks._derive("stream/s")), modes.CTR((2).to_bytes(16)))
    assert drawn == cipher.encryptor().update(bytes(len(drawn)))
    assert masks.draw("t", (3,)).tobytes() != drawn[:24]


@pytest.mark.parametrize("holders", [2, 3, 16])
def test_shares_of_zero_cancel_only_all_together(holders):
    shares = [Prg(bytes(32)).share_of_zero("z", (50,), holder, holders) for holder in range(holders)]
    assert not sum(shares).any()
    assert sum(shares[1:]).all()


def test_wide_sums_carry_as_whole_numbers_do():
    random = np.random.default_rng(0)
    edges = [0, 1, -1, 2**64 - 1, 2**64, -(2**64), 2**1280 - 1, 2**2559 - 1, -(2**2559)]
    numbers = edges + [int.from_bytes(random.bytes(320), signed=True) for _ in range(9)]
    left, right = np.array([(a, b) for a in numbers for b in numbers], object).T
    np.testing.assert_array_equal(WIDE.add(to_wide(left), to_wide(right)), to_wide(left + right))
    np.testing.assert_array_equal(WIDE.subtract(to_wide(left), to_wide(right)), to_wide(left - right))
