"""Rows in 16 bits, held to numpy's 64."""

import numpy as np
import pytest

from ppsvm_common.compute.short_rows import ShortRows


@pytest.mark.parametrize("precision", [np.float32, np.float64])
@pytest.mark.parametrize("columns", [1, 3, 40])
def test_lengths_products_and_sums_are_those_of_the_rounded_rows(precision, columns):
    random = np.random.default_rng(columns)
    values, offsets = (random.normal(size=shape).astype(precision) * 3000 for shape in [(5000, 37), 37])
    values[::9] *= 15
    rows, squares = ShortRows.rounded(values, offsets)
    whole = rows.digits.astype(np.int64) * rows.units[:, None]
    assert set(rows.units) == {1, 8} and (abs(whole - (values + offsets)) <= rows.units[:, None] * 0.51).all()
    assert np.array_equal(squares, (whole**2).sum(axis=1))

    matrix = random.normal(size=(37, columns)).astype(precision)
    np.testing.assert_allclose(rows.times(matrix), whole @ matrix, atol=4e6 * np.finfo(precision).eps)
    factors = random.integers(-(2**22), 2**22, (5000, columns), np.int32) * (random.random((5000, columns)) < 0.5)
    assert np.array_equal(rows[7:].weighted_sums(factors[7:]), whole[7:].T @ factors[7:])


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e30, -(2.0**18)])
def test_what_does_not_fit_makes_a_long_row(value):
    rows, squares = ShortRows.rounded(np.array([[value, 1.0]]), np.zeros(2))
    assert squares[0] == (8 * int(rows.digits[0, 0])) ** 2 > 2**35
