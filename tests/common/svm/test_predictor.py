import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import pairwise_kernels

from ppsvm_common.compute import kernels
from ppsvm_common.errors import BadInput
from ppsvm_common.options import Kernel
from ppsvm_common.svm.predictor import Predictor

RBF = Kernel(name="rbf", gamma=0.1)


@pytest.mark.parametrize("shape", [(1, 1, 1), (37, 5, 3), (1500, 203, 9), (900, 30, 700)])
@pytest.mark.parametrize("name", ["linear", "rbf", "poly", "sigmoid"])
def test_scores_are_accurate_in_float64(name, shape):
    (count, centres, columns), random = shape, np.random.default_rng(0)
    rows, centres = random.normal(size=(count, columns)), random.normal(size=(centres, columns))
    coefficients, parameters = random.normal(size=(len(centres), 2)), {"gamma": 1 / columns, "coef0": -0.5, "degree": 4}
    predictor = Predictor(Kernel(name=name, **parameters), coefficients, np.array([1.0, -2.0]), centres)
    expected = pairwise_kernels(rows, centres, metric=name, filter_params=True, **parameters) @ coefficients + [1, -2]
    np.testing.assert_allclose(predictor.scores(rows), expected, rtol=1e-11, atol=1e-11)


def test_rows_far_from_the_origin_or_from_every_centre_keep_their_accuracy():
    rows = np.random.default_rng(0).normal(size=(50, 2)) + np.array([1.7e9, 0])
    rows[-1] = 1e15
    expected = np.exp(-0.1 * cdist(rows, rows[:9], "sqeuclidean")).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(
        Predictor(RBF, np.ones((9, 1)), np.zeros(1), rows[:9]).scores(rows), expected, atol=1e-11
    )


def test_no_rows_or_no_centres():
    assert Predictor(RBF, np.ones((2, 1)), np.ones(1), np.eye(2)).scores(np.empty((0, 2))).shape == (0, 1)
    assert Predictor(RBF, np.empty((0, 1)), np.ones(1), np.empty((0, 2))).scores(np.eye(2)).tolist() == [[1], [1]]


@pytest.mark.parametrize(
    "damage",
    [
        {"centres": None, "class_sizes": None},
        {"centres": np.ones((5, 3))},
        {"centres": np.full((4, 3), np.nan)},
        {"intercepts": np.ones(2)},
        {"class_sizes": np.array([1, 1, 1])},
        {"class_sizes": np.array([5, -2, 1])},
        {"voting": "one-against-rest"},
    ],
)
def test_a_damaged_predictor_is_refused(damage):
    sound = {"intercepts": np.ones(3), "centres": np.ones((4, 3)), "class_sizes": np.array([1, 2, 1])}
    assert Predictor(RBF, np.ones((4, 2)), **sound).features == 3
    with pytest.raises(BadInput, match="damaged"):
        Predictor(RBF, np.ones((4, 2)), **sound | damage)


@pytest.mark.parametrize("name", ["rbf", "poly"])
def test_skipping_the_zeros_of_text_columns_changes_no_score(name):
    random = np.random.default_rng(0)
    rows = np.column_stack([random.normal(size=300) + 5, random.random((300, 60)) < 0.08])
    centres, coefficients = rows[:70], random.normal(size=(70, 3)) * (random.random((70, 3)) < 0.3)
    kernel = Kernel(name=name, gamma=0.1)
    assert kernels.Points.of(kernels.to_cells(kernel, centres, kernels.origin_of(centres))).nonzero.size
    expected = pairwise_kernels(rows, centres, metric=name, filter_params=True, gamma=0.1, coef0=0) @ coefficients
    np.testing.assert_allclose(Predictor(kernel, coefficients, np.zeros(3), centres).scores(rows), expected, atol=1e-10)


def test_a_processor_without_avx512_gets_narrower_lanes_and_the_same_scores(tmp_path):
    script = """
import numpy as np
from ppsvm_common import options
from ppsvm_common.compute import kernels, simd
rows = np.random.default_rng(0).normal(size=(99, 5))
sums = kernels.expansion(options.Kernel(name="rbf"), rows, rows, np.ones((99, 1)), np.array([99]))
print(simd.LANE_BYTES, abs(sums - np.exp(-((rows - rows[:, None]) ** 2).sum(axis=2)).sum(axis=1)).max())
"""
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    width, error = subprocess.check_output([sys.executable, "-c", script], env=environment).split()
    assert int(width) == 64 and float(error) < 1e-11
