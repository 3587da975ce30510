import numpy as np
import pytest

from ppsvm_common.data.encoding import Encoding, NumberColumn, Summary, TextColumn
from ppsvm_common.errors import BadInput
from ppsvm_common.options import Kernel
from ppsvm_common.secure_svm.features.bounds import Bounds
from ppsvm_common.secure_svm.features.landmarks import checked_rows, synthetic_rows
from ppsvm_common.secure_svm.features.width import attempts

MIXED = Encoding(
    rows=1000,
    scale="standard",
    columns=(
        NumberColumn(name="age", present=1000, mean=40, deviation=12),
        NumberColumn(name="rare", present=1000, mean=0.01, deviation=0.0099**0.5),
        NumberColumn(name="constant", present=1000, mean=7, deviation=0),
        TextColumn(name="colour", counts={"red": 700, "blue": 200}),
        TextColumn(name="unnamed", counts={}),
    ),
)
RBF = Kernel(name="rbf", gamma=0.2)


def summary(rows=1000, bound_bits=4):
    return Summary(encoding=MIXED.model_copy(update={"rows": rows}), bound_bits=bound_bits)


def test_synthetic_rows_have_the_public_moments():
    rows = synthetic_rows(MIXED, 4000, "test")
    means, variances = MIXED.feature_moments()
    assert rows.mean(axis=0) == pytest.approx(means, abs=0.03)
    assert rows.var(axis=0) == pytest.approx(variances, rel=0.1)


def test_synthetic_rows_keep_levels_and_zero_one_columns_whole():
    rows = synthetic_rows(MIXED, 1000, "test")
    assert set(map(tuple, rows[:, 3:])) == {(1, 0), (0, 1), (0, 0)}
    assert np.unique(rows[:, 1]) * 0.0099**0.5 + 0.01 == pytest.approx([0, 1])


@pytest.mark.parametrize("rows", [1, 1000, 1025, 10**6])
def test_the_checked_rows_are_distinct_and_cover_the_table(rows):
    checked = checked_rows(rows)
    assert len(checked) == min(rows, 1024)
    assert (np.diff(checked) > 0).all()
    assert 0 <= checked[0] <= rows // 1000
    assert rows - 1 - rows // 1000 <= checked[-1] < rows


@pytest.mark.parametrize("max_weights", [2, 100, 257, 258, 600])
def test_no_attempt_passes_the_cap_on_weights(max_weights):
    widths = [attempt.width for attempt in attempts(summary(), Kernel(name="rbf", gamma=5.0), max_weights)]
    assert widths == sorted(set(widths))
    assert widths[-1] + 1 == max_weights


@pytest.mark.parametrize(
    ("public", "kernel", "max_weights", "cause"),
    [
        (summary(), RBF, 1, "min_rows_per_weight"),
        (summary(rows=2_000_000), RBF, 100, "at most 1,048,576 rows"),
    ],
)
def test_a_table_too_small_or_too_large_is_refused_before_any_work(public, kernel, max_weights, cause):
    with pytest.raises(BadInput, match=cause):
        attempts(public, kernel, max_weights)


def test_a_polynomial_beyond_the_range_of_the_ring_is_refused():
    with pytest.raises(BadInput, match="Lower --degree"):
        Bounds.of(summary(), Kernel(name="poly", degree=15))
