"""Fixed-point arithmetic on shares, opened and held to floats. Every number here is exact in both."""

import numpy as np
import pytest

from ppsvm_common.compute.ring import to_ring
from ppsvm_common.mpc import Fixed, in_one_round, join
from tests.support.memory import run_program

X = np.array([[1.5, -2.25], [0.0, 7.75], [-0.5, 3.0]])
Y = np.array([[0.125, 4.0], [-3.0, 0.375], [2.5, -1.0]])


def run(formula, log=None):
    """`formula(x, y)` at every role, for X with 4 fraction bits and Y with 20. The last party's result."""

    async def program(engine):
        x, y = [
            await Fixed(engine, engine.constant(to_ring(values, bits)), bits).mask()
            for values, bits in [(X, 4), (Y, 20)]
        ]
        result = await formula(x, y)
        await x.open("end")  # A party holds small messages back until it waits.
        return result

    return run_program(program, 2, log)[-1]


@pytest.mark.parametrize(
    ("formula", "bits"),
    [
        (lambda x, y: x + y, 20),
        (lambda x, y: y - x, 20),
        (lambda x, y: x * y, 24),
        (lambda x, y: 1.75 * x - 3 * -x, 6),
        (lambda x, y: 1 - x + 0.5, 4),
        (lambda x, y: X - y, 20),
        (lambda x, y: x.T[1:] * y.T[:1], 24),
    ],
)
def test_a_formula_is_exact_and_knows_its_scale(formula, bits):
    async def opened(x, y):
        return formula(x, y).bits, await formula(x, y).open("result")

    scale, values = run(opened)
    assert scale == bits and np.array_equal(values, formula(X, Y))


def test_matrices_sums_and_signs():
    async def opened(x, y):
        results = [await (x.T @ y), await y.gram(), await x.matmul_public(Y.T, 3), x.sum(axis=0), join([x, y], 1)]
        results += [await (x - y).is_negative(4), *await y.truncate_relu(3, 3, 20)]
        return [await result.open("result") for result in results]

    expected = [X.T @ Y, Y.T @ Y, X @ Y.T, X.sum(axis=0, keepdims=True), np.c_[X, Y], X < Y, Y, np.minimum(Y, 0)]
    assert [values.tolist() for values in run(opened)] == [values.tolist() for values in expected]


def test_each_row_takes_a_public_factor_of_any_size():
    factors = np.array([1e-3, 1 / 3, 5e4])

    async def opened(_, y):
        return await (await y.times(factors, 14).truncate(to=30)).open("result")

    np.testing.assert_allclose(run(opened), Y * factors[:, None], rtol=2**-14)


@pytest.mark.parametrize("operation", [Fixed.truncate, Fixed.rescale])
def test_several_values_take_one_round(operation):
    async def opened(x, y):
        results = await in_one_round(operation, (x, 8), (y[:2], 3), ((x * y).ldexp(np.array([[0], [1], [2]])), 5))
        return [(result.bits, (await result.open("result")).tolist()) for result in results]

    log = []
    assert run(opened, log) == [(8, X.tolist()), (3, Y[:2].tolist()), (5, (X * Y * [[1], [2], [4]]).tolist())]
    assert [tag for _, _, tag, _ in log].count("shares/dealt") == 1


@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        (lambda x, y: x * 0.1, ValueError),
        (lambda x, y: y.extended(4), ValueError),
        (lambda x, y: x * y * y, TypeError),
        (lambda x, y: x.times(np.array([1.0, 2.0, 4.0]), 8) + y, TypeError),
        (lambda x, y: x.times(np.array([1.0, 2.0, 4.0]), 8).sum(), TypeError),
    ],
    ids=["long fraction", "lost bits", "factor not masked", "sum of scales by row", "total of scales by row"],
)
def test_what_cannot_be_exact_raises(mistake, error):
    async def program(x, y):
        mistake(x, y)

    with pytest.raises(error):
        run(program)


@pytest.mark.parametrize("secret", [lambda x: x, lambda x: x.masked, lambda x: x.unmasked.secret])
def test_a_secret_has_no_truth_value(secret):
    async def program(x, _):
        bool(secret(x))

    with pytest.raises(TypeError, match="no truth value"):
        run(program)
