"""Figures and intervals from counts, against scikit-learn and against a population whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binom
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from ppsvm_common.svm.calibration import Platt
from ppsvm_common.svm.estimates import estimated, from_confusion, from_errors, from_scores
from ppsvm_common.svm.metrics import Estimate, Validation
from ppsvm_common.svm.score_counts import ScoreCounts
from ppsvm_common.svm.selection import Selection
from ppsvm_common.svm.verdicts import worse_sites

PLATT, EDGES = Platt(slopes=(2.0,), offsets=(-1.0,)), np.linspace(-1.5, 1.5, 7)


def drawn(rows, random):
    """The sigmoid of `PLATT` is too steep for these rows."""
    scores = random.normal(size=rows)
    return scores, random.random(rows) < expit(1.5 * scores - 1)


def by_scikit_learn(scores, positive):
    return {
        "auc": metrics.roc_auc_score(positive, scores),
        "pr_auc": metrics.average_precision_score(positive, scores),
        "brier": metrics.brier_score_loss(positive, expit(2 * scores - 1)),
        "calibration_slope": LogisticRegression(C=1e9, tol=1e-10).fit(2 * scores[:, None], positive).coef_[0, 0],
        "sensitivity": metrics.recall_score(positive, scores > 0),
        "specificity": metrics.recall_score(~positive, scores <= 0),
        "precision": metrics.precision_score(positive, scores > 0),
        "accuracy": metrics.accuracy_score(positive, scores > 0),
    }


def from_histogram(scores, positive, noise, random):
    counts = np.zeros((2, len(EDGES) + 1))
    np.add.at(counts, (positive.astype(int), np.searchsorted(EDGES, scores)), 1)
    counts += random.normal(0, noise, counts.shape)
    middles, widths = np.r_[-1.95, EDGES[1:] - 0.25, 1.95], np.r_[0.9, np.diff(EDGES), 0.9]
    binned = ScoreCounts(middles, widths, counts[1], counts[0], noise)
    return from_scores([binned], PLATT) | from_confusion(counts.reshape(2, 2, 4).sum(axis=2), 2 * noise)


@pytest.mark.parametrize("digits", [1, 9])
def test_exact_rows_give_scikit_learns_figures(digits):
    scores, positive = drawn(700, np.random.default_rng(0))
    scores = scores.round(digits)
    found = from_scores([ScoreCounts.of_rows(scores, positive)], PLATT)
    found |= from_confusion(metrics.confusion_matrix(positive, scores > 0).astype(float))
    expected = by_scikit_learn(scores, positive)
    assert {name: found[name].value for name in expected} == pytest.approx(expected, abs=1e-4)


def test_eight_bins_are_enough_for_the_figures():
    random = np.random.default_rng(1)
    scores, positive = drawn(200_000, random)
    found, expected = from_histogram(scores, positive, 0, random), by_scikit_learn(scores, positive)
    assert found.pop("calibration_slope").value == pytest.approx(expected.pop("calibration_slope"), rel=0.05)
    assert {name: found[name].value for name in expected} == pytest.approx(expected, abs=0.004)


@pytest.mark.parametrize(("rows", "noise"), [(300, 0), (300, 4), (5000, 30)])
def test_intervals_hold_the_truth_and_are_not_idly_wide(rows, noise):
    random, runs = np.random.default_rng(2), 120
    truth = by_scikit_learn(*drawn(300_000, random))
    found = [from_histogram(*drawn(rows, random), noise, random) for _ in range(runs)]
    for name, true in truth.items():
        assert sum(each[name].low <= true <= each[name].high for each in found) >= binom.ppf(1e-3, runs, 0.95), name
        width = np.median([each[name].high - each[name].low for each in found])
        assert width < 8 * np.std([each[name].value for each in found]), name


def test_a_side_that_is_lost_in_the_noise_gives_no_certainty():
    counts = ScoreCounts(np.arange(4.0), np.ones(4), np.array([9.0, 20, 40, 50]), np.array([3.0, -1, 0, 0]), 2.0)
    auc = from_scores([counts], None)["auc"]
    assert (auc.low, auc.high) == (0, 1)
    assert from_scores([replace(counts, negatives=np.zeros(4), noise=0.0)], PLATT).keys() == {
        "pr_auc",
        "brier",
        "mean_risk",
    }


def test_no_error_among_few_rows_is_not_taken_as_certain():
    sensitivity = from_confusion(np.array([[50.0, 5], [0, 10]]))["sensitivity"]
    assert sensitivity.value == 1 and 0.65 < sensitivity.low < 0.85


def test_the_rmse_is_beside_that_of_the_mean():
    targets, fitted = np.random.default_rng(0).normal(size=(2, 500))
    found = from_errors(targets, targets + fitted / 2)
    assert found["rmse"].value == pytest.approx(metrics.root_mean_squared_error(targets, targets + fitted / 2))
    assert found["rmse"].low < 0.5 < found["rmse"].high < found["baseline_rmse"].low < 1 < found["baseline_rmse"].high


@pytest.mark.parametrize("target", [{"sensitivity": 0.8}, {"sensitivity": 0.999}, {"specificity": 0.9}])
def test_a_threshold_just_reaches_its_target(target):
    scores, positive = drawn(500, np.random.default_rng(3))
    flagged = scores > ScoreCounts.of_rows(scores, positive).threshold(Selection(**target))
    ((name, wanted),) = target.items()
    hits = flagged[positive] if name == "sensitivity" else ~flagged[~positive]
    assert wanted <= hits.mean() < wanted + 1 / len(hits)


def test_the_tables_are_those_of_the_rows():
    scores, positive = drawn(2000, np.random.default_rng(4))
    confusion = metrics.confusion_matrix(positive, scores > 0)
    found = estimated(Validation.of(confusion, 1), confusion * 1.0, [ScoreCounts.of_rows(scores, positive)], PLATT)
    assert len(found.cutoffs) > 5 and sum(group.rows for group in found.calibration) == 2000
    for cutoff in found.cutoffs:
        assert cutoff.sensitivity.value == pytest.approx(np.mean(scores[positive] > cutoff.score))
        assert cutoff.precision.value == pytest.approx(np.mean(positive[scores > cutoff.score]))
        assert cutoff.risk == pytest.approx(expit(2 * cutoff.score - 1))
    lowest = np.argsort(scores)[: found.calibration[0].rows]
    assert found.calibration[0].observed.value == pytest.approx(positive[lowest].mean())
    assert found.calibration[0].predicted == pytest.approx(expit(2 * scores[lowest] - 1).mean())


def with_aucs(**sites):
    judged = {
        name: Validation(rows=200, folds=1, estimates={"auc": Estimate(value=auc, low=auc - reach, high=auc + reach)})
        for name, (auc, reach) in sites.items()
    }
    return Validation(rows=600, folds=1, sites=judged)


def test_a_site_is_worse_only_beyond_its_interval():
    assert list(worse_sites(with_aucs(a=(0.88, 0.03), b=(0.86, 0.03), c=(0.7, 0.05)))) == ["c"]
    assert not worse_sites(with_aucs(a=(0.88, 0.03), b=(0.86, 0.03), c=(0.7, 0.25)))


def test_reaching_the_published_model_moves_only_the_better_end():
    judged = with_aucs(a=(0.7, 0.05)).model_copy(
        update={"estimates": {"auc": Estimate(value=0.8, low=0.78, high=0.82)}}
    )
    wider = judged.reaching({"auc": Estimate(value=0.82, low=0.7, high=0.9)})
    assert wider.estimates["auc"].model_dump() == pytest.approx({"value": 0.8, "low": 0.78, "high": 0.9})
    assert wider.sites["a"].estimates["auc"].high == pytest.approx(0.83)
