"""Every formulation, kernel and rule against scikit-learn's LIBSVM and LIBLINEAR."""

from typing import get_args

import numpy as np
import pytest
from sklearn import datasets, svm
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.preprocessing import scale

from ppsvm.api import estimators
from ppsvm_common.options import WorkingSet

NAMES = ["SVC", "NuSVC", "OneClassSVM", "SVR", "NuSVR"]
KERNELS = ["linear", "rbf", "poly", "sigmoid"]


def table(name):
    if name.endswith("SVR"):
        rows, values = datasets.load_diabetes(return_X_y=True)
        return scale(rows), scale(values)
    rows, labels = datasets.load_breast_cancer(return_X_y=True)
    return scale(rows) + (name == "OneClassSVM"), labels


def scores(model, rows):
    return getattr(model, "decision_function", model.predict)(rows)


def quadratic_term(model, **kernel):
    gram = pairwise_kernels(model.support_vectors_, metric=model.kernel, filter_params=True, **kernel)
    return model.dual_coef_[0] @ gram @ model.dual_coef_[0] / 2


def dual_objective(model, targets, **kernel):
    beta, name = model.dual_coef_[0], type(model).__name__
    objective = quadratic_term(model, **kernel)
    if name == "SVC":
        return objective - np.abs(beta).sum()
    if name.endswith("SVR"):
        return objective - targets[model.support_] @ beta + getattr(model, "epsilon", 0) * np.abs(beta).sum()
    return objective / np.abs(beta).sum() ** 2


def assert_same_solution(name, rows, targets, weights=None, rule="two-level", **parameters):
    ours = getattr(estimators, name)(working_set=rule, **parameters).fit(rows, targets, sample_weight=weights)
    peer = getattr(svm, name)(tol=1e-5, **parameters).fit(rows, targets, sample_weight=weights)
    kernel = {"gamma": peer._gamma, "coef0": peer.coef0}
    assert dual_objective(ours, targets, **kernel) == pytest.approx(dual_objective(peer, targets, **kernel), rel=1e-4)
    np.testing.assert_allclose(scores(ours, rows[:500]), scores(peer, rows[:500]), rtol=0.02, atol=0.02)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("name", NAMES)
def test_each_formulation_and_kernel(name, kernel):
    # A small gamma keeps the sigmoid problem close enough to convex to have one optimum.
    gamma = 0.002 if kernel == "sigmoid" else 0.03
    assert_same_solution(name, *table(name), kernel=kernel, gamma=gamma, coef0=-0.2 if kernel == "sigmoid" else 0.5)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("name", NAMES)
def test_tables_too_large_for_one_block(name, kernel):
    rows, labels = datasets.make_classification(2600, 8, n_clusters_per_class=1, flip_y=0.1, random_state=0)
    targets = np.sin(rows[:, 0]) + labels if name.endswith("SVR") else labels
    assert_same_solution(name, scale(rows) + (name == "OneClassSVM"), targets, kernel=kernel)


@pytest.mark.parametrize("name", NAMES)
def test_sample_weights(name):
    rows, targets = table(name)
    assert_same_solution(name, rows, targets, np.random.default_rng(0).uniform(0.2, 3, len(rows)), gamma=0.03)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 5.0}])
def test_class_weights(class_weight):
    assert_same_solution("SVC", *table("SVC"), class_weight=class_weight)


@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR"])
@pytest.mark.parametrize("rule", get_args(WorkingSet))
def test_every_rule_reaches_the_optimum(rule, name):
    rows, targets = table(name)
    assert_same_solution(
        name, rows[: 120 if name == "SVR" else 300], targets[: 120 if name == "SVR" else 300], rule=rule
    )


def test_more_columns_than_rows():
    rows, labels = datasets.make_classification(60, 2500, random_state=0)
    assert_same_solution("SVC", rows, labels, kernel="linear")


@pytest.mark.parametrize("shape", ["ovo", "ovr"])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_many_classes_have_libsvms_layout(kernel, shape):
    rows, digits = datasets.load_digits(n_class=5, return_X_y=True)
    rows, labels = rows[:400] / 16, np.array(list("edcba"))[digits[:400]]
    parameters = {"kernel": kernel, "decision_function_shape": shape, "tol": 1e-8}
    ours, peer = estimators.SVC(**parameters).fit(rows, labels), svm.SVC(**parameters).fit(rows, labels)
    for attribute in ("classes_", "support_", "n_support_", "support_vectors_"):
        np.testing.assert_array_equal(getattr(ours, attribute), getattr(peer, attribute))
    for attribute in ("dual_coef_", "intercept_", *["coef_"] * (kernel == "linear")):
        np.testing.assert_allclose(getattr(ours, attribute), getattr(peer, attribute), atol=1e-3)
    unseen = np.random.default_rng(0).uniform(size=(100, 64))
    np.testing.assert_allclose(ours.decision_function(unseen), peer.decision_function(unseen), atol=1e-3)
    np.testing.assert_array_equal(ours.predict(unseen), peer.predict(unseen))


@pytest.mark.parametrize("name", NAMES)
def test_fitted_attributes_have_scikit_learns_signs(name):
    rows, targets = table(name)
    ours, peer = (getattr(source, name)(tol=1e-8).fit(rows, targets) for source in (estimators, svm))
    for attribute in ("support_", "n_support_", "dual_coef_", "intercept_", *["offset_"] * (name == "OneClassSVM")):
        np.testing.assert_allclose(getattr(ours, attribute), getattr(peer, attribute), atol=2e-3)
