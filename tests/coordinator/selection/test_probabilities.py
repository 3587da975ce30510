"""Platt scaling from out-of-fold scores, against scikit-learn's sigmoid calibration."""

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss
from sklearn.model_selection import PredefinedSplit
from sklearn.svm import SVC, LinearSVC

import ppsvm
from tests.support.pooled_folds import pooled
from tests.support.studies import LocalStudy, patients


def assert_predicts_the_most_probable(model, rows):
    probabilities = model.predict_proba(rows)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_array_equal(model.predict(rows), model.classes_[probabilities.argmax(axis=1)])
    return probabilities


@pytest.mark.parametrize(
    ("disclose", "peer", "error"), [("kernel", SVC(kernel="linear"), 0.005), ("exact-model", LinearSVC(), 0.02)]
)
def test_probabilities_are_those_of_scikit_learn(hospitals, disclose, peer, error):
    ours = ppsvm.Study(hospitals.coordinator).train(disclose=disclose, kernel="linear", probability=True, tol=1e-5)
    rows, targets, folds = pooled(hospitals)
    theirs = CalibratedClassifierCV(peer, cv=PredefinedSplit(folds), ensemble=False).fit(rows, targets)
    probabilities = assert_predicts_the_most_probable(ours, hospitals.read(0))
    np.testing.assert_allclose(probabilities, theirs.predict_proba(rows[: len(probabilities)]), atol=error)


@pytest.mark.parametrize("disclose", ["kernel", "exact-model"])
def test_many_classes_get_useful_probabilities(tmp_path, disclose):
    study, new = LocalStudy(tmp_path / "study", patients(classes=3), "arbitrary"), patients(1000, 1, classes=3)
    with study.serving():
        ours = ppsvm.Study(study.coordinator).train(disclose=disclose, kernel="linear", probability=True, folds=3)
    probabilities = assert_predicts_the_most_probable(ours, new)
    assert log_loss(new.label, probabilities) < 0.75 * np.log(3)
    assert ours.validation.accuracy > 0.6


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("signal", [0, 2])
def test_thirty_rows_at_five_to_one(seed, signal):
    random, rare = np.random.default_rng(seed), np.arange(30) < 5
    frame = pd.DataFrame(random.normal(size=(30, 3)) + signal * rare[:, None], columns=list("xyz"))
    model = ppsvm.fit(frame.assign(label=rare), "label", probability=True)
    rows = pd.concat([frame, 3 * frame])
    probabilities = assert_predicts_the_most_probable(model, rows)
    assert (np.diff(probabilities[np.argsort(model.decision_function(rows)), 1]) >= 0).all()
    assert np.ptp(probabilities[:, 1]) > 0


def test_thirty_rows_at_five_to_one_on_shares(tmp_path):
    random, rare = np.random.default_rng(0), np.arange(30) < 5
    frame = pd.DataFrame(random.normal(size=(30, 3)) + rare[:, None], columns=list("xyz")).assign(label=rare)
    study = LocalStudy(tmp_path / "study", frame, "vertical", 2, min_rows=5)
    with study.serving():
        model = ppsvm.Study(study.coordinator).train(disclose="exact-model", kernel="linear", probability=True)
    probabilities = assert_predicts_the_most_probable(model, frame)
    assert (np.diff(probabilities[np.argsort(model.decision_function(frame)), 1]) > 0).all()


@pytest.mark.parametrize("disclose", ["kernel", "exact-model"])
def test_probabilities_do_not_undo_a_class_weight(hospitals, disclose):
    study, options = ppsvm.Study(hospitals.coordinator), {"kernel": "linear", "class_weight": {"good": 30}, "folds": 3}
    plain, calibrated = (study.train(disclose=disclose, probability=asked, **options) for asked in (False, True))
    assert np.sum(plain.validation.confusion, axis=0)[1] > 260
    np.testing.assert_allclose(calibrated.validation.confusion, plain.validation.confusion, atol=3)
    frame = patients()
    assert np.mean(calibrated.predict(frame) == plain.predict(frame)) > 0.99
    assert calibrated.predict_proba(frame)[:, 1].mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(("validation", "factor"), [({"folds": 5}, 1.3), ({"holdout": 0.5}, 2.5)])
def test_a_rare_class_keeps_its_rate_at_a_small_c(tmp_path, validation, factor):
    """There the bias is most of a score, and grows with the rows. One half's 40 rare rows give only a rough slope."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(3000, 3)), columns=list("xyz"))
    frame["label"] = frame.x + random.normal(size=3000) / 5 > 2
    options, study = {"kernel": "linear", "C": 1e-4, "probability": True, **validation}, LocalStudy(tmp_path, frame)
    with study.serving():
        on_shares = ppsvm.Study(study.coordinator).train(disclose="exact-model", **options)
    for model in on_shares, ppsvm.fit(frame, "label", solver="surrogate", **options):
        assert 1 / factor < model.predict_proba(frame)[:, 1].mean() / frame.label.mean() < factor
