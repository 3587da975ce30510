"""A column that varies in a few rows must not let the model show those rows."""

import numpy as np
import pytest
from sklearn.preprocessing import PolynomialFeatures

from ppsvm_common.secure_svm.features import nystrom as features
from tests.support.feature_maps import rings
from tests.support.secure_jobs import train


def with_column(values, rows=400):
    cells, labels = rings(rows)
    column = np.zeros(rows)
    column[: len(values)] = values
    return np.column_stack([cells, (column - column.mean()) / column.std()]), labels


@pytest.mark.parametrize("split", ["horizontal", "vertical", "arbitrary"])
@pytest.mark.parametrize(
    ("values", "left_out"),
    [([7], True), ([1] * 9, True), ([-3, 5, 0.1], True), ([1] * 10, False), ([1e4, *range(-99, 99)], False)],
    ids=["one", "nine", "unequal", "ten", "outlier"],
)
def test_which_columns_are_left_out(values, left_out, split):
    trained = train(*with_column(values), split, max_weights=50, kernel="rbf")
    assert any('no weight to "x3"' in notice for notice in trained.notices) == left_out
    assert (np.ptp(trained.predictor.centres, axis=0) == 0).tolist() == [False, False, False, left_out]


def test_a_polynomial_at_a_small_c_does_not_show_the_one_row(monkeypatch):
    cells, labels = with_column([7])

    def error():
        """At a small C, the weight of x3 x_k is the sum of y x3 x_k over the rows, less what the linear terms give."""
        predictor = train(cells, labels, kernel="poly", degree=2, gamma=0.1, coef0=1.0, C=1e-4).predictor
        points, monomials = np.random.default_rng(0).normal(size=(200, 4)), PolynomialFeatures(2)
        fitted = np.linalg.lstsq(monomials.fit_transform(points), predictor.scores(points)[:, 0])[0]
        weight = dict(zip(monomials.get_feature_names_out(), fitted, strict=True))
        sums = [weight[f"x{k} x3"] / 0.02 - cells[1, 3] * weight[f"x{k}"] / 0.2 for k in range(3)]
        guess = np.array(sums) / np.linalg.norm(sums)
        return 1 - abs(guess @ cells[0, :3]) / np.linalg.norm(cells[0, :3])

    assert error() > 0.01

    async def none(*_):
        return []

    monkeypatch.setattr(features, "near_constant_columns", none)
    assert error() < 0.001
