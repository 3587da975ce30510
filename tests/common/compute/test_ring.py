import os
import subprocess
import sys

import numpy as np
import pytest

from ppsvm_common.compute import ring


def uniform(*shape):
    return np.random.default_rng(shape).integers(0, 2**64, shape, dtype=np.uint64)


@pytest.mark.parametrize(
    ("rows", "inner", "columns"),
    [
        (1, 1, 1),
        (6, 128, 4),
        (7, 129, 5),
        (70, 300, 259),
        (7, 129, 17),
        (3, 0, 9),
        (0, 3, 9),
        (13, 5, 1),
        (23, 70, 2),
        (70, 23, 8),
        (5, 1, 1),
        (2, 9, 1),
        (0, 3, 4),
        (3, 0, 4),
        (3, 0, 1),
    ],
)
@pytest.mark.parametrize(
    "layout", [np.ascontiguousarray, np.asfortranarray, lambda left: np.repeat(left, 2, 1)[:, ::2]]
)
def test_product_wraps_as_numpy_does(rows, inner, columns, layout):
    left, right = uniform(rows, inner), uniform(inner, columns)
    assert np.array_equal(ring.matmul(layout(left), right), left @ right)


@pytest.mark.parametrize("shape", [(1, 1), (1100, 67), (5, 270)])
def test_gram_is_the_product_with_the_transpose(shape):
    matrix = uniform(*shape)
    assert np.array_equal(ring.gram(matrix), matrix.T @ matrix)


def test_the_product_on_a_processor_without_wide_vectors(tmp_path):
    code = """
import numpy as np
from ppsvm_common.compute import ring
left = np.random.default_rng(0).integers(0, 2**64, (70, 300), dtype=np.uint64)
print(ring.TILE_COLUMNS, np.array_equal(ring.matmul(left, left.T), left @ left.T))
"""
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", code], env=os.environ | plain, text=True) == "4 True\n"


def test_mismatched_factors_are_refused():
    with pytest.raises(ValueError, match="cannot multiply"):
        ring.matmul(uniform(2, 3), uniform(4, 2))


def test_fixed_point_rounds_to_the_nearest():
    assert ring.from_ring(ring.to_ring(np.array([-1.3, 0.12, 2.0**40]), 2), 2).tolist() == [-1.25, 0.0, 2.0**40]
