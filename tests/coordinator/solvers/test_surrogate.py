from itertools import islice

import numpy as np
import pytest
from sklearn import datasets
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.preprocessing import scale
from sklearn.svm import LinearSVC

from ppsvm.api.estimators import SurrogateSVC
from ppsvm_common.errors import NotConverged
from ppsvm_coordinator.solvers.surrogate import multiplicative_updates


def table(count=200, columns=6, classes=2):
    rows, labels = datasets.make_classification(
        count, columns, n_informative=4, n_classes=classes, flip_y=0.1, random_state=0
    )
    return scale(rows), labels


@pytest.mark.parametrize("cost", [0.01, 1.0, 1000.0])
@pytest.mark.parametrize("shape", [(500, 6, 2), (500, 6, 4), (40, 300, 2)])
def test_the_linear_model_is_liblinears(shape, cost):
    rows, labels = table(*shape)
    ours = SurrogateSVC(kernel="linear", C=cost).fit(rows, labels)
    peer = LinearSVC(C=cost, dual=shape[1] > shape[0], tol=1e-10, max_iter=100_000).fit(rows, labels)
    np.testing.assert_allclose(ours.coef_, peer.coef_, atol=1e-4)
    np.testing.assert_allclose(ours.intercept_, peer.intercept_, atol=1e-4)
    np.testing.assert_array_equal(ours.predict(rows), peer.predict(rows))


@pytest.mark.parametrize("cost", [0.001, 1.0, 30.0])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "sigmoid"])
def test_a_kernel_model_is_liblinears_on_the_kernels_features(kernel, cost):
    rows, labels = table()
    values, vectors = np.linalg.eigh(pairwise_kernels(rows, metric=kernel, filter_params=True, gamma=0.2, coef0=0.0))
    features = vectors * np.sqrt(np.maximum(values, 0))
    ours = SurrogateSVC(kernel=kernel, gamma=0.2, C=cost).fit(rows, labels)
    peer = LinearSVC(C=cost, dual=False, tol=1e-10).fit(features, labels)
    np.testing.assert_allclose(ours.decision_function(rows), peer.decision_function(features), atol=0.01, rtol=0.01)


def test_the_multiplicative_update_never_raises_the_objective():
    rows, labels = table()
    signed = (2.0 * labels - 1)[:, None] * np.c_[rows, np.ones(len(rows))]
    updates = islice(multiplicative_updates(signed, np.ones(len(rows))), 500)
    objectives = [u @ u / 4 + np.sum((u @ signed) ** 2) / 2 - u.sum() for u in updates]
    assert np.all(np.diff(objectives) < 0) and objectives[-1] < 0


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_both_routes_reach_one_optimum(kernel):
    rows, labels = table(60)
    newton, multiplicative = (
        SurrogateSVC(kernel=kernel, C=0.1, tol=1e-6, surrogate_route=route).fit(rows, labels).decision_function(rows)
        for route in ("newton", "multiplicative")
    )
    np.testing.assert_allclose(multiplicative, newton, atol=0.01)


def test_a_multiplicative_run_that_stays_short_gives_no_model(monkeypatch):
    monkeypatch.setattr("ppsvm_coordinator.solvers.surrogate._MOST_UPDATES", 50)
    with pytest.raises(NotConverged, match='surrogate_route="newton"'):
        SurrogateSVC(kernel="linear", surrogate_route="multiplicative").fit(*table())
