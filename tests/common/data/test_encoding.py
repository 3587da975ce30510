"""The bound on a row's length, against the rows themselves."""

import numpy as np
import pytest

from ppsvm_common.data.encoding import Encoding, NumberColumn, TextColumn


@pytest.mark.parametrize("scale", ["standard", "none"])
def test_the_bound_on_a_rows_length_is_reached_by_one_far_row(scale):
    cells = np.append(np.full(99, 3.0), 50.0)
    number = NumberColumn(name="x", present=100, mean=cells.mean(), deviation=cells.std())
    encoding = Encoding(rows=100, scale=scale, columns=(number, TextColumn(name="ward", counts={"a": 60, "b": 40})))
    shift, divisor = encoding.shift_and_divisor(number)
    assert encoding.row_square_bound(6) == pytest.approx(((50 - shift) / divisor) ** 2 + 1)
    assert encoding.row_square_bound(2) == 4**2 + 1
    assert encoding.row_square_bound(6, new_rows=True) == 64**2 + 1
