"""Validation on shares over real sockets, against LIBLINEAR on the pooled table, and what it opens."""

import numpy as np
import pytest
from sklearn import metrics
from sklearn.svm import LinearSVC

import ppsvm
from ppsvm_common.secure_svm.validation import held_out
from ppsvm_common.study.disclosures import Disclosure, disclosed_by, traits_of
from ppsvm_party.protocol import train as training
from tests.support.pooled_folds import pooled, recorded
from tests.support.studies import LocalStudy, patients

COSTS = [0.001, 0.03, 1]
EXACT = {"disclose": "exact-model"}


def out_of_fold(rows, targets, folds, cost, weights=None):
    """The held-out rows' classes, their scores by LIBLINEAR, and its predictions."""
    held, scores = folds >= 0, np.zeros((len(rows), 1 if targets.max() == 1 else targets.max() + 1))
    weights = np.ones(len(rows)) if weights is None else weights
    for fold in range(folds.max() + 1):
        used = folds != fold
        predictor = LinearSVC(C=cost, tol=1e-8).fit(rows[used], targets[used], weights[used])
        scores[~used] = predictor.decision_function(rows[~used]).reshape(-1, scores.shape[1])
    return targets[held], scores[held], scores[held].argmax(axis=1) if targets.max() > 1 else scores[held, 0] > 0


def assert_figures_agree(validation, targets, scores, predicted):
    assert validation.rows == len(targets)
    np.testing.assert_array_equal(np.sum(validation.confusion, axis=1), np.bincount(targets))
    np.testing.assert_allclose(validation.confusion, metrics.confusion_matrix(targets, predicted), atol=2)
    sides = targets[:, None] == np.arange(targets.max() + 1)[-scores.shape[1] :]
    assert validation.auc == pytest.approx(metrics.roc_auc_score(sides, scores), abs=0.006)
    for bins, own in zip(validation.bins, scores.T, strict=True):
        sizes = np.add(bins.positives, bins.negatives)
        assert sizes.min() >= 10
        means = [part.mean() for part in np.split(np.sort(own), np.cumsum(sizes)[:-1])]
        np.testing.assert_allclose(bins.scores, means, atol=0.02)


@pytest.mark.parametrize(("metric", "cells"), [("accuracy", 1 << 20), ("auc", 800)], ids=["together", "two at a time"])
def test_each_candidates_score_is_that_of_plain_folds(hospitals, monkeypatch, metric, cells):
    monkeypatch.setattr(held_out, "_BATCH_CELLS", cells)
    ours = ppsvm.Study(hospitals.coordinator).tune(kernel="linear", C=COSTS, folds=3, metric=metric, tol=1e-5, **EXACT)
    rows, targets, folds = pooled(hospitals, folds=3)
    plain = [out_of_fold(rows, targets, folds, cost) for cost in COSTS]
    theirs = [metrics.roc_auc_score(y, scores) if metric == "auc" else np.mean(y == said) for y, scores, said in plain]
    np.testing.assert_allclose([candidate.score for candidate in ours.grid.candidates], theirs, atol=0.006)
    assert_figures_agree(ours.validation, *plain[ours.grid.best])
    assert ours.fold_scores == ()

    refitted = LinearSVC(C=COSTS[ours.grid.best], tol=1e-8).fit(rows, targets).decision_function(rows)
    scores = ours.decision_function(hospitals.read(0))
    np.testing.assert_allclose(scores, refitted[: len(scores)], atol=0.02)


def test_a_held_out_fraction(hospitals, monkeypatch):
    chosen, own_folds = {}, training.own_folds

    def noted(alignment, local, classifies, selection, party):
        folds = own_folds(alignment, local, classifies, selection, party)
        chosen[party] = folds[np.argsort(alignment.tables[0].picked)]
        return folds

    monkeypatch.setattr(training, "own_folds", noted)
    study, options = ppsvm.Study(hospitals.coordinator), {"kernel": "linear", "holdout": 0.3, "tol": 1e-5}
    ours = study.train(**options, **EXACT)
    folds = np.concatenate([chosen[party] for party in study.parties])
    assert abs(ours.validation.rows - 120) <= 3
    assert_figures_agree(ours.validation, *out_of_fold(*pooled(hospitals)[:2], folds, 1))

    study.train(disclose="kernel", **options)
    np.testing.assert_array_equal(np.concatenate([chosen[party] for party in study.parties]), folds)


def test_three_weighted_classes_over_split_columns(tmp_path):
    study, weights = LocalStudy(tmp_path / "study", patients(classes=3), "vertical", 2), {"good": 3}
    with study.serving():
        ours = ppsvm.Study(study.coordinator).tune(
            kernel="linear", C=[0.1], folds=2, class_weight=weights, metric="balanced-accuracy", tol=1e-5, **EXACT
        )
    rows, targets, folds = pooled(study, folds=2)
    assert_figures_agree(ours.validation, *out_of_fold(rows, targets, folds, 0.1, np.where(targets == 1, 3.0, 1.0)))
    assert ours.grid.candidates[0].score == pytest.approx(ours.validation.balanced_accuracy)


def test_held_out_rows_teach_the_folds_model_nothing(tmp_path):
    """With as many weights as rows, a model fits any labels, so one that had seen them would score well."""
    random = np.random.default_rng(0)
    noise = {f"x{at}": random.normal(size=80) for at in range(100)} | {"label": ["heads", "tails"] * 40}
    study = LocalStudy(tmp_path / "study", noise, parties=2, min_rows_per_weight=0)
    with study.serving():
        ours = ppsvm.Study(study.coordinator).train(kernel="linear", C=0.1, folds=2, **EXACT)
    assert ours.score(noise) == 1 and ours.validation.accuracy < 0.7


def test_a_gamma_whose_kernel_is_poorly_approximated_is_tried_and_loses(hospitals):
    ours = ppsvm.Study(hospitals.coordinator).tune(gamma=[0.03, 5], folds=2, **EXACT)
    good, poor = ours.grid.candidates
    assert good.score > 0.75 > poor.score and ours.header.kernel.gamma == 0.03


def test_a_tuning_job_opens_just_the_totals_of_the_table_of_disclosures(hospitals):
    header, log = recorded(hospitals, kernel="linear", C=COSTS, folds=4, probability=True, **EXACT)
    tags = [tag for _, tag, _ in log]
    on_shares = log[tags.index("public/site-rows") : tags.index("open/weights") + 1]
    assert {tag for way, tag, _ in on_shares if way == "received"} == {"shares/masked"}
    opened = {}
    for way, tag, array in on_shares:
        if way == "sent":
            opened.setdefault(tag, []).append(array)
    listed = disclosed_by(traits_of("horizontal", "exact-model", header.options, validates=True))
    assert set(opened) == {
        "public/sigmoids",
        "public/site-rows",
        *(entry for entry in listed if entry.startswith("open/")),
    }
    assert Disclosure.FOLDS not in tags

    bits = [array for tag in (Disclosure.CONVERGED, Disclosure.SMALL_BINS) for array in opened.pop(tag)]
    assert set(np.concatenate(bits, axis=None)) == {0, 1}
    right = [count.item() / 400 for count in opened.pop(Disclosure.HITS)]
    assert right == [candidate.score for candidate in header.grid.candidates]
    (bins,), by_site = opened.pop(Disclosure.SCORE_BINS)
    assert min(np.diff(own[:, 0].astype(int)).min() for own in [bins, *by_site]) >= 10
    # The sites' bins add up to whole pooled ones, so no difference between the two singles out a row.
    assert len(by_site) == 3 and set(map(tuple, by_site.sum(axis=0))) < set(map(tuple, bins))
    # Each of the rest is opened once, pooled and perhaps by site, and none has an entry for each fold or row.
    assert {tag: [array.size for array in arrays] for tag, arrays in opened.items()} == {
        "public/site-rows": [3],
        Disclosure.HELD_OUT_ROWS: [2, 3],
        Disclosure.SCORE_MOMENTS: [2],
        Disclosure.AUC: [1, 3],
        Disclosure.CONFUSION: [4, 12],
        "public/sigmoids": [2],
        Disclosure.WEIGHTS: [header.summary.encoding.features + 1],
    }
