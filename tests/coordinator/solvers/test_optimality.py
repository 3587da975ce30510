"""The optimality conditions, checked directly on awkward tables, and what the solver promises beside them."""

import threading

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from ppsvm_common.errors import BadInput, NotConverged
from ppsvm_common.options import Kernel, SvmOptions
from ppsvm_coordinator.solvers import check_problem, decomposition, kernel_rows, solve, working_sets
from ppsvm_coordinator.solvers.thesis_rules import wolfe_step

RBF = Kernel(name="rbf", gamma=0.3)


def awkward_table(seed, count=150, columns=4):
    """Duplicate rows, some of them with conflicting labels, and a constant column."""
    random = np.random.default_rng(seed)
    rows = random.normal(size=(count, columns))
    rows[:, 0] = 3.0
    rows[: count // 5] = rows[-(count // 5) :]
    return rows, (rows[:, 1] * rows[:, 2] + rows[:, 3] + random.normal(size=count) / 2 > 0).astype(np.int64)


def fitted(solution, rows):
    """Each row's coefficient and score, from the definition of the kernel."""
    beta, kernel = np.zeros(len(rows)), solution.predictor.kernel
    beta[solution.support] = solution.dual_coefficients[:, 0]
    gram = rows @ rows.T if kernel.name == "linear" else np.exp(-kernel.gamma * cdist(rows, rows, "sqeuclidean"))
    return beta, gram @ beta + solution.predictor.intercepts[0]


def assert_optimal(solution, rows, labels, cost, tol):
    (beta, scores), signs = fitted(solution, rows), 2.0 * labels - 1
    alpha, margins = signs * beta / cost, signs * scores
    assert alpha.min() >= 0 and alpha.max() <= 1 + 1e-12
    assert abs(beta.sum()) <= 1e-8 * np.max(cost)
    assert margins[alpha < 1 - 1e-12].min(initial=1) > 1 - tol
    assert margins[alpha > 0].max() < 1 + tol


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kernel", [RBF, Kernel(name="linear")], ids=["rbf", "linear"])
@pytest.mark.parametrize("cost", [1e-6, 0.01, 1.0, 1e3, 1e5])
def test_classification_is_optimal(cost, kernel, seed):
    rows, labels = awkward_table(seed)
    weights = np.random.default_rng(seed).uniform(0.5, 2, len(rows))
    solution = solve(rows, labels, SvmOptions(C=cost, kernel=kernel.name), kernel, weights=weights)
    assert_optimal(solution, rows, labels, cost * weights, 1e-3)


@pytest.mark.parametrize("cost", [1e-4, 1.0, 100.0])
@pytest.mark.parametrize("formulation", ["epsilon-svr", "nu-svr"])
def test_regression_is_optimal(formulation, cost):
    rows, labels = awkward_table(0)
    values = labels + rows[:, 1]
    beta, scores = fitted(solve(rows, values, SvmOptions(type=formulation, C=cost), RBF), rows)
    errors = values - scores
    inside, outside = np.abs(errors[np.abs(beta) < cost * (1 - 1e-12)]), (np.sign(beta) * errors)[beta != 0]
    assert abs(beta.sum()) < 1e-9 * cost and np.abs(beta).max() <= cost * (1 + 1e-12)
    assert inside.max() < outside.min() + 2e-3
    if formulation == "epsilon-svr":
        assert inside.max() < 0.1 + 1e-3 and outside.min() > 0.1 - 1e-3
    else:
        assert np.abs(beta).sum() <= cost * 0.5 * len(rows) * (1 + 1e-9)


@pytest.mark.parametrize(("cost", "tol"), [(1.0, 1e-3), (1.0, 1e-9), (300.0, 1e-3)])
def test_float32_and_shrinking_leave_no_violator(cost, tol):
    rows, labels = awkward_table(1, 2600)
    assert_optimal(solve(rows, labels, SvmOptions(C=cost, tol=tol), RBF), rows, labels, cost, tol)


def test_a_cache_that_keeps_evicting_changes_nothing(monkeypatch):
    monkeypatch.setattr(kernel_rows, "CACHE_BYTES", 1 << 20)
    rows, labels = awkward_table(2, 2200, columns=working_sets._CACHED_WORK)
    assert_optimal(solve(rows, labels, SvmOptions(), Kernel(name="rbf", gamma=0.005)), rows, labels, 1.0, 1e-3)


def test_float32_on_text_columns_leaves_no_violator():
    rows, labels = awkward_table(2, 2600)
    rows = np.column_stack([rows, np.eye(40)[np.random.default_rng(0).integers(40, size=len(rows))]])
    assert_optimal(solve(rows, labels, SvmOptions(), RBF), rows, labels, 1.0, 1e-3)


@pytest.mark.parametrize("count", [400, 5000], ids=["compiled", "blas"])
@pytest.mark.parametrize("rotated", [False, True])
def test_unscaled_columns_at_a_large_cost_give_optimal_linear_weights(rotated, count):
    random = np.random.default_rng(0)
    signal, levels = random.normal(size=(count, 3)), random.integers(30, size=count)
    rows = np.column_stack([signal * [10, 7e3, 1e5] + [40, 1e3, 2e5], np.eye(30)[levels]])
    rows = rows @ np.linalg.qr(random.normal(size=(33, 33)))[0] if rotated else rows
    signs = np.where(signal.sum(axis=1) + levels % 3 + random.normal(size=count) > 1, 1, -1)
    solution = solve(rows, (signs + 1) // 2, SvmOptions(C=1000, kernel="linear"), Kernel(name="linear"))
    predictor, beta = solution.predictor, solution.dual_coefficients[:, 0]
    primal = (
        np.sum(predictor.coefficients**2) / 2 + 1000 * np.maximum(1 - signs * predictor.scores(rows)[:, 0], 0).sum()
    )
    dual = np.abs(beta).sum() - np.sum((beta @ (rows - rows.mean(axis=0))[solution.support]) ** 2) / 2
    assert np.abs(beta).max() <= 1000 and abs(beta.sum()) < 1e-5 and primal == pytest.approx(dual, rel=1e-6)


def test_a_warm_start_reaches_the_optimum_in_fewer_steps():
    rows, labels = awkward_table(3, 2600)
    start = solve(rows, labels, SvmOptions(C=1.0), RBF)
    warm, cold = (solve(rows, labels, SvmOptions(C=1.2), RBF, start=given) for given in (start, None))
    assert_optimal(warm, rows, labels, 1.2, 1e-3)
    assert warm.iterations < cold.iterations
    with pytest.raises(BadInput, match="same rows"):
        solve(rows, 1 - labels, SvmOptions(C=2.0), RBF, start=start)


def test_row_order_does_not_matter_even_to_a_kernel_that_is_not_convex():
    rows, labels = awkward_table(4, 400)
    order, kernel = np.argsort(labels), Kernel(name="sigmoid", gamma=0.3, coef0=-2)
    first, second = (solve(rows[o], labels[o], SvmOptions(kernel="sigmoid"), kernel) for o in (order, slice(None)))
    np.testing.assert_allclose(first.predictor.scores(rows), second.predictor.scores(rows), atol=1e-9)


def test_rows_of_weight_zero_are_left_out():
    rows, labels = awkward_table(5, 20)
    weighted = solve(rows, labels, SvmOptions(), RBF, weights=np.r_[np.zeros(3), np.ones(17)])
    dropped = solve(rows[3:], labels[3:], SvmOptions(), RBF)
    np.testing.assert_array_equal(weighted.support, dropped.support + 3)
    np.testing.assert_array_equal(weighted.predictor.centres, rows[weighted.support])
    np.testing.assert_allclose(weighted.predictor.scores(rows), dropped.predictor.scores(rows), atol=1e-12)
    with pytest.raises(BadInput, match='class "0" has a weight of zero'):
        solve(rows, labels, SvmOptions(), RBF, weights=labels * 1.0)
    with pytest.raises(BadInput, match="every weight is zero"):
        solve(rows, labels, SvmOptions(), RBF, weights=np.zeros(20))


@pytest.mark.parametrize(
    ("options", "counts", "message"),
    [
        ({"type": "nu-svc"}, [90, 10], r"largest feasible value is 0\.2\."),
        ({}, [100, 0], 'only one class, "a"'),
        ({"class_weight": {"c": 2.0}}, [5, 5], '"c", which is not a class'),
    ],
)
def test_class_counts_alone_refuse_a_hopeless_problem(options, counts, message):
    with pytest.raises(BadInput, match=message):
        check_problem(SvmOptions(**options), ["a", "b"], counts)


def test_the_largest_feasible_nu_is_feasible():
    rows, labels = np.random.default_rng(0).normal(size=(100, 3)), np.repeat([0, 1], [90, 10])
    assert solve(rows, labels, SvmOptions(type="nu-svc", nu=0.2), RBF).class_sizes[1] == 10


def test_a_nu_that_leaves_no_margin_gives_no_model():
    rows, labels = awkward_table(0)
    with pytest.raises(NotConverged, match="--nu"):
        solve(rows, labels, SvmOptions(type="nu-svc", nu=0.05, kernel="linear"), Kernel(name="linear"))


def test_unscaled_rows_at_a_large_cost_end_with_advice(monkeypatch):
    monkeypatch.setattr(decomposition, "_MOST_STEPS", 200_000)
    rows, labels = awkward_table(0, 40)
    with pytest.raises(NotConverged, match="--scale standard"):
        solve(rows * [1, 1e4, 1, 1e-2], labels, SvmOptions(C=1e6, kernel="poly"), Kernel(name="poly"))


@pytest.mark.parametrize("classes", [2, 4])
def test_progress_comes_on_the_calling_thread_and_can_cancel(classes):
    rows, labels, calls = awkward_table(0)[0], np.arange(150) % classes, []
    solve(rows, labels, SvmOptions(), RBF, progress=lambda done: calls.append((done, threading.get_ident())))
    assert calls == sorted(calls) and calls[-1] == (1.0, threading.get_ident())
    assert len({thread for _, thread in calls}) == 1
    with pytest.raises(ZeroDivisionError):
        solve(rows, labels, SvmOptions(), RBF, progress=lambda done: 1 // 0)


@pytest.mark.parametrize("curvature", [1e-3, 1.0, 1e4])
def test_the_line_search_meets_the_wolfe_conditions(curvature):
    step = wolfe_step(-2.0, curvature, np.inf)
    assert -2 * step + curvature * step**2 / 2 <= -2e-4 * step and abs(-2 + step * curvature) <= 0.2
    assert wolfe_step(-2.0, curvature, 1e-5) == 1e-5


@pytest.mark.parametrize(
    ("options", "flag"),
    [
        ({"solver": "surrogate", "type": "nu-svr"}, "--solver decomposition"),
        ({"solver": "surrogate", "working_set": "mixed"}, "--solver decomposition"),
        ({"surrogate_route": "multiplicative"}, "--solver surrogate"),
        ({"type": "one-class", "class_weight": "balanced"}, "--type c-svc"),
    ],
)
def test_a_combination_that_is_not_offered_names_the_flag(options, flag):
    with pytest.raises(BadInput, match=flag):
        SvmOptions.parse(options, "flags")
