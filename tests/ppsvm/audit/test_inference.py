"""The attacker's arithmetic, against enumeration and scikit-learn."""

import itertools

import numpy as np
from scipy.special import expit, softmax
from sklearn.linear_model import BayesianRidge, LogisticRegression

from ppsvm.audit import inference
from ppsvm.audit.equations import Equations, Terms


def plain(features):
    return Terms([(features, np.ones((len(features), 1)))])


def test_terms_act_as_if_they_were_multiplied_out():
    random = np.random.default_rng(0)
    features, factors, total = random.normal(size=(6, 4)), random.normal(size=(6, 3)), random.normal(size=(4, 3))
    terms, whole = Terms([(features, factors)]), np.einsum("ij,ik->ijk", features, factors).reshape(6, -1)
    np.testing.assert_allclose(terms.products(terms), whole @ whole.T)
    np.testing.assert_allclose(terms.squares(), (whole**2).sum(axis=1))
    np.testing.assert_allclose(terms.along([total]), whole @ total.ravel())
    np.testing.assert_allclose(terms.taken_from([total])[0].ravel(), total.ravel() - whole.sum(axis=0))


def test_the_odds_of_bits_are_those_of_enumeration():
    random = np.random.default_rng(0)
    zeros, ones, prior = random.normal(size=(12, 30)) / 5, random.normal(size=(12, 30)) / 5, random.normal(size=12)
    every = np.array(list(itertools.product([0, 1], repeat=12)))
    sums = every @ ones + (1 - every) @ zeros
    total = sums[1234] + random.normal(size=30)
    exact = softmax(every @ prior - ((total - sums) ** 2).sum(axis=1) / 2) @ every
    odds = inference.odds_of_bits([total[:, None]], plain(zeros), plain(ones), prior)
    np.testing.assert_allclose(expit(odds), exact, atol=0.02)
    assert abs(expit(prior) - exact).max() > 0.2  # So the equations matter.


def test_a_third_as_many_exact_equations_as_rows_settle_rare_bits():
    random = np.random.default_rng(0)
    ones, truth = random.normal(size=(300, 100)) * 100, random.random(300) < 0.1
    odds = inference.odds_of_bits([(truth @ ones)[:, None]], None, plain(ones), np.full(300, -2.2))
    np.testing.assert_array_equal(odds > 0, truth)


def test_under_linear_equations_the_likeliest_row_is_that_of_generalised_least_squares():
    random = np.random.default_rng(0)
    rows, matrix = random.normal(size=(200, 4)) * [1, 2, 3, 4] + 5, random.normal(size=(4, 6)) / 3
    total = rows.sum(axis=0) @ matrix + random.normal(size=6)
    equations = Equations([total[:, None]], [lambda rows, _: plain(rows @ matrix).parts[0]])
    others = rows[1:]
    precision, mean = np.linalg.inv(np.cov(others.T, ddof=0)), others.mean(axis=0)
    left = total - (others.sum(axis=0) + mean) @ matrix
    expected = mean + np.linalg.solve(matrix @ matrix.T + precision, matrix @ left)
    np.testing.assert_allclose(inference.likeliest_row(equations, others, np.zeros(199, int)), expected, atol=1e-4)


def test_prediction_alone_finds_a_signal_and_does_not_see_a_rows_own_target():
    random = np.random.default_rng(0)
    rows, noise = random.normal(size=(400, 5)), random.normal(size=(400, 1))
    targets = rows[:, :1] + noise
    errors = inference.predictions(rows, targets) - targets
    fitted = BayesianRidge().fit(rows, targets[:, 0]).predict(rows) - targets[:, 0]
    assert fitted.std() < errors.std() < 1.05 * fitted.std()


def test_scores_are_calibrated_as_by_logistic_regression():
    random = np.random.default_rng(0)
    scores = random.normal(size=2000) * 7
    truth = random.random(2000) < expit(scores / 5 - 1)
    expected = LogisticRegression().fit(scores[:, None], truth).decision_function(scores[:, None])
    np.testing.assert_allclose(inference.calibrated(scores, truth, offset=True), expected, atol=0.05)
