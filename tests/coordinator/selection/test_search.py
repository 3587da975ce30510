"""Tuning where the coordinator holds the kernel, against GridSearchCV on the pooled table."""

import numpy as np
import pytest
from sklearn import metrics
from sklearn.model_selection import GridSearchCV, PredefinedSplit, cross_val_predict
from sklearn.svm import SVC, SVR

import ppsvm
from ppsvm_common.errors import NotConverged
from ppsvm_common.steps import Step
from ppsvm_coordinator.solvers.problem import Problem
from tests.support.pooled_folds import pooled
from tests.support.studies import LocalStudy, assert_scores_agree, patients, run

GRID = {"C": [0.3, 3, 30], "gamma": [0.02, 0.2]}
TOL = 1e-6  # So that both solvers put every row on the same side.


def searched(estimator, rows, targets, folds, scoring):
    search = GridSearchCV(estimator, GRID, cv=PredefinedSplit(folds), scoring=scoring).fit(rows, targets)
    return search, np.column_stack([search.cv_results_[f"split{fold}_test_score"] for fold in range(folds.max() + 1)])


@pytest.mark.parametrize(
    ("metric", "scoring", "weights"),
    [("accuracy", "accuracy", None), ("balanced-accuracy", "balanced_accuracy", "balanced"), ("auc", "roc_auc", None)],
)
def test_fold_scores_are_those_of_grid_search(hospitals, metric, scoring, weights):
    study, options = ppsvm.Study(hospitals.coordinator), {"class_weight": weights, "tol": TOL}
    ours = study.tune(disclose="kernel", metric=metric, folds=4, seed=3, **GRID, **options)
    rows, targets, folds = pooled(hospitals, folds=4, seed=3)
    search, theirs = searched(SVC(**options), rows, targets, folds, scoring)
    np.testing.assert_allclose(ours.fold_scores, theirs, rtol=0, atol=1e-9)
    assert search.best_params_ == {"C": ours.header.options.C, "gamma": ours.header.options.gamma}

    validation, split = ours.validation, PredefinedSplit(folds)
    scores = cross_val_predict(search.best_estimator_, rows, targets, cv=split, method="decision_function")
    np.testing.assert_array_equal(validation.confusion, metrics.confusion_matrix(targets, scores > 0))
    assert validation.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(targets, scores > 0))
    assert validation.auc == pytest.approx(metrics.roc_auc_score(targets, scores), abs=1e-4)
    assert min(np.add(validation.bins[0].positives, validation.bins[0].negatives)) >= 10


def test_four_classes_over_split_columns(tmp_path):
    study = LocalStudy(tmp_path / "study", patients(classes=4), "vertical", 2)
    with study.serving():
        ours = ppsvm.Study(study.coordinator).tune(disclose="kernel", folds=3, tol=TOL, **GRID)
    _, theirs = searched(SVC(tol=TOL), *pooled(study, folds=3), "accuracy")
    np.testing.assert_allclose(ours.fold_scores, theirs, rtol=0, atol=1e-9)


def test_regression_takes_the_least_error(tmp_path):
    study = LocalStudy(tmp_path / "study", patients().assign(label=lambda frame: frame.a * frame.d), parties=2)
    with study.serving():
        ours = ppsvm.Study(study.coordinator).tune(disclose="kernel", type="epsilon-svr", folds=3, tol=TOL, **GRID)
    search, theirs = searched(SVR(tol=TOL), *pooled(study, False, folds=3), "neg_root_mean_squared_error")
    np.testing.assert_allclose(ours.fold_scores, -theirs, rtol=1e-3)
    assert ours.grid.best == search.best_index_
    assert ours.validation.rmse == pytest.approx(np.sqrt(np.mean(theirs[search.best_index_] ** 2)), rel=5e-3)


def test_one_job_publishes_only_the_best_trained_on_all_rows(hospitals):
    folders = [folder / "models" for folder in [hospitals.coordinator, *hospitals.parties]]
    before = [set(folder.glob("*")) for folder in folders]
    flags = ["--disclose", "kernel", "--kernel", "linear", "--C", "0.001,1,10", "--json"]
    result = run("tune", hospitals.coordinator, *flags).json
    assert result["best"] == max(result["candidates"], key=lambda candidate: candidate["score"])
    rows, targets, _ = pooled(hospitals)
    theirs = SVC(kernel="linear", C=result["best"]["C"]).fit(rows, targets).decision_function(rows)
    for folder, earlier in zip(folders, before, strict=True):
        (published,) = set(folder.glob("*")) - earlier
        ours = ppsvm.load_model(published).decision_function(hospitals.read(0))
        assert_scores_agree(ours, theirs[: len(ours)])
    record = ppsvm.load_model(result["model"]).header.run
    assert [cost.stage for cost in record.costs].count(Step.MASKED_PRODUCT) == 1
    assert record.convergence[-1][1] < 1e-3 < record.convergence[0][1]


def test_a_candidate_that_does_not_converge_is_skipped_with_those_above_it(monkeypatch):
    solve = Problem.solve

    def stalling(problem, options, *arguments):
        if options.C == 3:
            raise NotConverged("stalled")
        return solve(problem, options, *arguments)

    monkeypatch.setattr(Problem, "solve", stalling)
    model = ppsvm.fit(patients(), "label", C=GRID["C"], folds=2)
    assert [candidate.skipped for candidate in model.grid.candidates] == [None, "not converged", "not converged"]
    assert any("2 not converged" in notice for notice in model.header.run.notices)
    with pytest.raises(NotConverged, match="stalled"):
        ppsvm.fit(patients(), "label", C=[3, 30], folds=2)


def test_among_equal_scores_the_smoothest_model_wins():
    apart = {"x": np.r_[:20, 100:120] / 2, "label": ["low"] * 20 + ["high"] * 20}
    model = ppsvm.fit(apart, "label", C=[100, 1, 10], gamma=[1, 0.5])
    assert {candidate.score for candidate in model.grid.candidates} == {1}
    assert (model.header.options.C, model.header.options.gamma) == (1, 0.5)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--folds", 1], "folds"),
        (["--folds", 3, "--holdout", 0.2], "one or the other"),
        (["--holdout", 0.01], "fewer than 10"),
        (["--metric", "rmse"], "does not suit"),
        (["--kernel", "linear", "--gamma", "1,2"], "no gamma"),
        (["--type", "nu-svc", "--C", "1,2"], "no C"),
        (["--type", "one-class"], "no labels"),
    ],
)
def test_a_search_that_makes_no_sense_is_refused(hospitals, flags, cause):
    result = run("tune", hospitals.coordinator, "--disclose", "kernel", *flags)
    assert result.code == 2 and cause in result.err
