"""Each operation on shares, opened and held to Python's exact integers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ppsvm_common.data.blocks import Region
from ppsvm_common.errors import BadInput
from ppsvm_common.mpc import DealerRole, Engine, Masked
from tests.support.memory import opened, run_program, run_roles, secret

quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)
party_counts = st.sampled_from([2, 3, 5])


def integers(bits):
    """Lists from [-2^bits, 2^bits), which always hold the edges."""
    edges = [-(2**bits), -1, 0, 1, 2**bits - 1]
    return st.lists(st.integers(-(2**bits), 2**bits - 1), max_size=20).map(lambda drawn: edges + drawn)


def wrapped(number):
    return (number + 2**63) % 2**64 - 2**63


@quick
@given(integers(63), st.integers(-(2**63), 2**63), party_counts)
def test_sums_and_products_are_exact(values, factor, parties):
    async def program(engine):
        x, y = await engine.mask(secret(engine, values)), await engine.mask(secret(engine, values[::-1]))
        product = engine.multiply(x, y)
        one = engine.constant(np.ones(1, np.uint64))
        return [x * factor - y, product + x, engine.multiply(await engine.mask(product), -x + one)]

    pairs = list(zip(values, values[::-1], strict=True))
    linear, product, triple = opened(program, parties)
    assert linear.tolist() == [wrapped(x * factor - y) for x, y in pairs]
    assert product.tolist() == [wrapped(x * y + x) for x, y in pairs]
    assert triple.tolist() == [wrapped(x * y * (1 - x)) for x, y in pairs]


@pytest.mark.parametrize("parties", [2, 3, 16])
def test_matrix_products_reuse_one_mask(parties):
    rng = np.random.default_rng(parties)
    matrix, square = (rng.integers(0, 2**64, shape, dtype=np.uint64) for shape in [(40, 7), (7, 7)])
    regions = [[Region(np.arange(party, 40, parties), np.arange(7))] for party in range(parties)]

    async def program(engine):
        index, own = engine.role.index, None
        if index is not None:
            own = matrix * (np.arange(40)[:, None] % parties == index)
        masked = Masked.zeros(matrix.shape)
        masked[:] = await engine.input_cells(own, matrix.shape, regions if index is None else [regions[index]])
        product = await engine.mask(
            await engine.matmul(masked, await engine.mask(secret(engine, square.view(np.int64))))
        )
        gram = await engine.gram(masked)
        return [
            gram,
            await engine.matmul(masked.apply(np.transpose), product),
            await engine.matmul_public(gram, square),
        ]

    gram, twice, public = (result.view(np.uint64) for result in opened(program, parties))
    assert np.array_equal(gram, matrix.T @ matrix)
    assert np.array_equal(twice, matrix.T @ matrix @ square)
    assert np.array_equal(public, twice)


@quick
@given(integers(62), st.integers(1, 62), party_counts)
def test_truncation_rounds_up_or_down(values, shift, parties):
    async def program(engine):
        return [await engine.truncate(secret(engine, values), shift)]

    for value, result in zip(values, opened(program, parties)[0].tolist(), strict=True):
        assert result in (value >> shift, -(-value >> shift))


def test_a_shift_past_the_range_still_rounds_up_or_down():
    async def program(engine):
        return [await engine.truncate(secret(engine, [-(2**61), -1, 0, 2**61] * 50), 70)]

    assert np.isin(opened(program, 2)[0].reshape(-1, 4) * [-1, -1, 2, 1], [0, 1]).all()


def test_shifts_may_differ_and_may_go_left():
    async def program(engine):
        shifts = np.array([-3, 0, 4]), np.array([-3, 0, -1])
        return [await engine.truncate(secret(engine, [-48, -48, -48]), shift) for shift in shifts]

    assert [result.tolist() for result in opened(program, 2)] == [[-384, -48, -3], [-384, -48, -96]]


@pytest.mark.parametrize("parties", [2, 3, 5])
def test_ten_million_truncations_are_unbiased_and_none_is_far_off(parties):
    async def program(engine):
        total = 0.0
        for batch in range(100):
            values = np.random.default_rng(batch).integers(-(2**62), 2**62, 100_000)
            result = await engine.open(await engine.truncate(secret(engine, values), 20), "result")
            if engine.is_coordinator:
                errors = (result.view(np.int64) - (values >> 20)) - (values & (2**20 - 1)) / 2**20
                assert np.abs(errors).max() < 1
                total += errors.sum()
        return total / 10**7

    assert abs(run_program(program, parties)[0]) < 1e-3


@quick
@given(st.data(), st.integers(1, 63), party_counts)
def test_comparison_is_exact(data, bits, parties):
    # Each value meets many masks. Powers of two make every digit the deciding one.
    values = (data.draw(integers(bits)) + [sign * 2**power for power in range(bits) for sign in (1, -1)]) * 20

    async def program(engine):
        return [await engine.is_negative(secret(engine, values), bits)]

    assert opened(program, parties)[0].tolist() == [value < 0 for value in values]


@quick
@given(st.data(), st.integers(30, 62), st.integers(0, 29), st.integers(1, 29), party_counts)
def test_the_relu_keeps_one_side_outside_the_ignored_bits(data, bits, ignored, shift, parties):
    values = np.minimum([*data.draw(integers(bits)), 2**ignored, -(2**ignored)] * 20, 2**bits - 2**ignored)
    flips = np.arange(len(values)) * 2 // len(values)

    async def program(engine):
        flip = await engine.mask(secret(engine, flips))
        return await engine.truncate_relu(secret(engine, values), shift, bits, ignored, flip)

    whole, kept = opened(program, parties)
    sure = (values >= 0) | (values <= -(2**ignored))
    assert np.isin(whole - (values >> shift), [0, 1]).all()
    assert np.array_equal(kept[sure], np.where((values < 0) != flips, whole, 0)[sure])
    assert ((kept == 0) | (kept == whole)).all()


def test_a_batch_that_ends_inside_an_array_is_a_violation():
    async def as_coordinator(dealer_end):
        engine = Engine(DealerRole(dealer_end))
        for _ in range(2):
            await engine.mask(engine.input(None, (4,)))

    with pytest.raises(BadInput, match="party-1 broke the protocol"):
        run_roles(as_coordinator, lambda party_end: party_end.channel.send("shares/masked", np.zeros(6, np.uint64)), 2)
