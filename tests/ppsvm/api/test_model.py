"""A trained model takes records, and serves scikit-learn's scorers."""

import functools
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.inspection import permutation_importance

import ppsvm
from tests.support.studies import patients

NEW = patients(150, seed=1, classes=3)
X = NEW.drop(columns="label")
EVENT = (NEW.label == "poor").to_numpy()
NAMES = ["accuracy", "roc_auc", "average_precision", "f1", "neg_brier_score", "neg_log_loss"]


@functools.cache
def model_of(kind):
    frame = patients(classes=3)
    event = frame.label == "poor"
    labels, options = {
        "numbers": (event.astype(int), {}),
        "positive first": (event.map({True: "ill", False: "well"}), {"positive": "ill"}),
        "groups": (frame.label, {"groups": {"bad": ["poor"]}, "positive": "bad"}),
        "pairs": (frame.label, {}),
    }[kind]
    return ppsvm.fit(frame.assign(label=labels), "label", kernel="linear", probability=True, **options)


def expected(model, name):
    scores, risks, called = (
        model.decision_function(X),
        model.predict_proba(X)[:, 1],
        model.predict(X) == model.classes_[1],
    )
    assert metrics.roc_auc_score(EVENT, scores) > 0.8
    return {
        "accuracy": np.mean(called == EVENT),
        "roc_auc": metrics.roc_auc_score(EVENT, scores),
        "average_precision": metrics.average_precision_score(EVENT, scores),
        "f1": metrics.f1_score(EVENT, called),
        "neg_brier_score": -np.mean((risks - EVENT) ** 2),
        "neg_log_loss": np.mean(np.log(np.where(EVENT, risks, 1 - risks))),
    }[name]


@pytest.mark.parametrize("name", NAMES)
def test_scorers_take_a_model_as_it_is(name):
    model = model_of("numbers")
    for rows in X, X[model.feature_names_in_].to_numpy():
        assert metrics.get_scorer(name)(model, rows, EVENT.astype(int)) == pytest.approx(expected(model, name))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("kind", "y"),
    [
        ("positive first", np.where(EVENT, "ill", "well")),
        ("groups", NEW.label),
        ("groups", np.where(EVENT, "bad", "rest")),
    ],
)
def test_no_scorer_is_silently_wrong_and_the_advice_works(kind, y, name):
    model = model_of(kind)
    if kind == "positive first" and name == "accuracy":
        assert metrics.get_scorer(name)(model, X, y) == expected(model, name)
    else:  # scikit-learn's own refusal is that 1 is no class.
        with pytest.raises(ValueError, match=r"model\.scorer|pos_label=1"):
            metrics.get_scorer(name)(model, X, y)
    assert model.scorer(name)(model, X, y) == pytest.approx(expected(model, name))
    assert model.score(X, y) == expected(model, "accuracy")


def test_scores_of_pairs_are_not_taken_for_those_of_classes():
    model = model_of("pairs")
    assert metrics.get_scorer("accuracy")(model, X, NEW.label) == model.score(NEW)
    with pytest.raises(ppsvm.BadInput, match="pairs"):
        metrics.get_scorer("average_precision")(model, X, NEW.label)
    assert model.scorer("average_precision")(model, X, NEW.label) > 0.6


@pytest.mark.parametrize(
    ("kind", "y", "error"),
    [
        ("groups", EVENT, "None of the labels"),
        ("numbers", NEW.label, "none of the model's classes"),
        ("numbers", [None] + [1] * 149, "no label for 1 rows"),
        ("numbers", [0, 1], "150 rows, and 2 labels"),
        ("numbers", None, "y is None"),
    ],
)
def test_labels_that_do_not_fit_are_refused(kind, y, error):
    with pytest.raises(ppsvm.BadInput, match=error):
        model_of(kind).score(X, y)


def test_a_binned_label_is_given_raw_or_by_class():
    dictionary = {"label": "high", "derived": {"high": {"bins": "a", "edges": [0], "names": ["under", "over"]}}}
    model = ppsvm.fit(patients(), dictionary=dictionary, kernel="linear")
    assert model.score(NEW, NEW.a) == model.score(NEW, np.where(NEW.a < 0, "under", "over")) == model.score(NEW)


def test_regression_has_rmse_for_a_table_and_r_squared_with_y():
    model, weights = ppsvm.fit(patients(classes=3), "a", type="epsilon-svr", kernel="linear"), np.arange(150)
    rows, fitted = NEW.drop(columns="a"), model.predict(NEW)
    assert model.score(NEW) == pytest.approx(-metrics.get_scorer("neg_root_mean_squared_error")(model, rows, NEW.a))
    assert model.score(rows, NEW.a) == pytest.approx(metrics.get_scorer("r2")(model, rows, NEW.a))
    assert model.score(rows, NEW.a, weights) == pytest.approx(metrics.r2_score(NEW.a, fitted, sample_weight=weights))
    found = permutation_importance(model, rows, NEW.a, n_repeats=1, random_state=0).importances_mean
    assert rows.columns[found.argmax()] == "label" and found.max() > 0.3


def test_a_detector_is_scored_as_inside_against_outside():
    model = ppsvm.fit(patients().drop(columns="label"), type="one-class")
    rows = pd.concat([X, X.assign(a=X.a + 8)])
    assert metrics.get_scorer("roc_auc")(model, rows, [1] * 150 + [-1] * 150) > 0.95


@pytest.mark.parametrize("as_array", [False, True])
@pytest.mark.parametrize("scoring", [None, "roc_auc", "adapted"])
def test_permutation_importance_gives_each_notice_once(scoring, as_array):
    model = ppsvm.TrainedModel(model_of("groups" if scoring == "adapted" else "numbers").model)
    y, scoring = (NEW.label, model.scorer("f1")) if scoring == "adapted" else (EVENT.astype(int), scoring)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        found = permutation_importance(model, X.to_numpy() if as_array else X, y, scoring=scoring, random_state=0)
    assert X.columns[found.importances_mean.argmax()] == "a"
    assert sum("not in the model's list" in str(each.message) for each in said) == 1
    with pytest.warns(ppsvm.Notice, match="not in the model's list"):
        model.predict(X)


def test_scoring_does_not_import_scikit_learn(tmp_path):
    model_of("numbers").save(tmp_path / "model")
    code = (
        "import sys, ppsvm; model = ppsvm.load_model('model'); model.importance(); model.scorer('f1');"
        f"model.score([{X.iloc[5].to_dict()}], [1]); assert 'sklearn' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


@pytest.mark.parametrize("method", ["predict", "predict_proba", "decision_function"])
def test_records_score_as_their_table_does(method):
    score, rows = getattr(model_of("numbers"), method), X[:20].copy()
    rows.loc[4, ["a", "ward"]] = None
    records = rows.astype(object).where(rows.notna(), None).to_dict("records")
    records[1] = dict(reversed(records[1].items()))
    np.testing.assert_allclose(score(records), score(rows))
    for at, record in enumerate(records):
        np.testing.assert_allclose(score(record), score(rows)[at : at + 1], strict=True)


def test_a_record_needs_every_key():
    model, whole = model_of("numbers"), X.iloc[5].to_dict()
    short = {key: cell for key, cell in whole.items() if key != "ward"}
    for rows, error in [
        (short, 'no column "ward"'),
        ([whole, short], 'record 2 has no key "ward"'),
        ([whole, [1, 2]], "record 2 is not a dict"),
        (whole | {"a": [1, 2]}, "flat list"),
        ({}, "at least one column"),
    ]:
        with pytest.raises(ppsvm.BadInput, match=error):
            model.predict(rows)
