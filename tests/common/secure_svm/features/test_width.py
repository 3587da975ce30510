import pytest

from ppsvm_common.data.encoding import Encoding, NumberColumn, Summary
from ppsvm_common.errors import BadInput
from ppsvm_common.limits import MAX_MAP_WIDTH
from ppsvm_common.options import Kernel
from ppsvm_common.secure_svm.features.bounds import Bounds
from ppsvm_common.secure_svm.features.width import map_size


def summary(rows=1000):
    encoding = Encoding(
        rows=rows, scale="standard", columns=(NumberColumn(name="a", present=rows, mean=4, deviation=2),)
    )
    return Summary(encoding=encoding, classes=("no", "yes"), class_counts=(1, rows - 1), bound_bits=4)


@pytest.mark.parametrize("max_weights", [2, 100, 257, 513])
def test_a_map_and_its_bias_fill_the_cap_on_weights(max_weights):
    landmarks, width = map_size(summary(), max_weights)
    assert width + 1 == max_weights and landmarks >= width


def test_a_map_grows_with_the_rows_until_memory_bounds_it():
    widths = [map_size(summary(rows), rows // 4)[1] for rows in (200, 5000, 80_000, 2**20)]
    assert widths == [49, 512, MAX_MAP_WIDTH, 128]


@pytest.mark.parametrize(
    ("rows", "max_weights", "cause"), [(1000, 1, "min_rows_per_weight"), (2_000_000, 100, "at most 1,048,576 rows")]
)
def test_a_table_too_small_or_too_large_is_refused_before_any_work(rows, max_weights, cause):
    with pytest.raises(BadInput, match=cause):
        map_size(summary(rows), max_weights)


def test_a_polynomial_beyond_the_range_of_the_ring_is_refused():
    with pytest.raises(BadInput, match="Lower --degree"):
        Bounds.of(summary(), Kernel(name="poly", degree=15))
