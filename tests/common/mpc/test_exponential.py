"""The exponential on shares, and the rescaling of its products."""

import numpy as np
import pytest

from ppsvm_common.mpc.exponential import Exponential
from tests.support.memory import opened, run_program, secret

BITS = 42


def powers_of(exponents, exponential):
    elements = (exponents / exponential.period * 2**63).astype(np.int64) << 1

    async def program(engine):
        return [await engine.exp2((await engine.mask(secret(engine, elements))).masking, exponential, BITS)]

    return program


@pytest.mark.parametrize(("reach", "parties"), [(0.01, 2), (3, 3), (16.99, 3), (17, 2), (33, 5), (200, 3)])
def test_every_exponent_within_the_reach_gives_its_power(reach, parties):
    exponents, exponential = np.linspace(0, 1, 20_000) ** 3 * reach, Exponential.reaching(reach)
    errors = opened(powers_of(exponents, exponential), parties)[0] / 2**BITS - np.exp2(-exponents)
    # At worst, half a unit of each factor times the other, and a place that is cut to 24 bits.
    bound = 2 ** ((exponential.width + 1 - BITS) / 2) + exponential.width * 2**-23
    assert abs(errors).max() < bound and errors.std() < 2e-5


def test_what_is_dealt_does_not_grow_with_the_parties():
    def dealt(parties):
        async def program(engine):
            await engine.open((await powers_of(np.ones(100), Exponential.reaching(30))(engine))[0], "result")

        run_program(program, parties, log := [])
        return sum(array.size for _, _, tag, array in log if tag == "shares/dealt")

    assert dealt(2) == dealt(16) == 300


@pytest.mark.parametrize("parties", [2, 3, 16])
def test_a_matrix_is_rescaled_without_bias_and_can_be_a_factor(parties):
    values = np.random.default_rng(0).integers(-(2**61), 2**61, (2001, 7))

    async def program(engine):
        matrix = await engine.rescale_matrix(secret(engine, values.copy()), BITS, [slice(0, 999), slice(999, 2001)])
        return matrix, engine.multiply(matrix, matrix)

    rescaled, squares = opened(program, parties)
    errors = rescaled - values / 2**BITS
    assert abs(errors).max() < 1 + parties / 2**10 and abs(errors.mean()) < 0.025 + parties / 2**11
    assert np.array_equal(squares, rescaled**2)
