"""Folds, a held-out part, probabilities and tuning in the default mode."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tests.support.charges import assert_all_is_charged
from tests.support.private_studies import LINEAR, ROWS, accuracy, blobs, enrol, model_of, notices, rings, trained
from tests.support.studies import run

# The classes overlap, so a true figure is far from both chance and one.
TRAINING, TEST = blobs(2 * ROWS, apart=2), blobs(2 * ROWS, seed=1, apart=2)


def tuned(study, *flags):
    with study.serving():
        return model_of(run("tune", study.coordinator, "--json", *flags))


@pytest.mark.parametrize(("flags", "rows"), [(["--folds", 3], 2 * ROWS), (["--holdout", 0.5], ROWS)])
@pytest.mark.parametrize("partition", ["horizontal", "vertical"])
def test_validation_figures_are_those_of_new_rows(tmp_path, partition, flags, rows):
    study = enrol(tmp_path, TRAINING, partition)
    model = trained(study, *LINEAR, *flags)
    validation, auc = model.validation, roc_auc_score(TEST.label, model.decision_function(TEST))
    assert validation.rows == rows and np.sum(validation.confusion) == pytest.approx(rows, rel=0.05)
    assert accuracy(model, TEST) > 0.8
    assert (validation.accuracy, validation.auc) == pytest.approx((accuracy(model, TEST), auc), abs=0.06)
    assert_all_is_charged(study)


@pytest.mark.parametrize(
    ("partition", "shares"), [("horizontal", (0.7, 0.3)), ("arbitrary", (0.7, 0.3)), ("horizontal", (0.5, 0.3, 0.2))]
)
def test_probabilities_are_calibrated(tmp_path, partition, shares):
    model = trained(enrol(tmp_path, blobs(2 * ROWS, 0, shares, 2), partition), *LINEAR, "--probability")
    test = blobs(2 * ROWS, 1, shares, 2)
    probabilities = model.predict_proba(test)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_allclose(probabilities.mean(axis=0), shares, atol=0.08)
    assert accuracy(model, test) > 0.7
    # Sigmoids that are fitted apart and then scaled to add up to one are a little too unsure.
    confidence = probabilities.max(axis=1).mean() + 0.05 * (len(shares) > 2)
    assert confidence == pytest.approx(accuracy(model, test), abs=0.08)


@pytest.mark.parametrize(
    ("partition", "metric"), [("horizontal", "accuracy"), ("horizontal", "auc"), ("vertical", "accuracy")]
)
def test_tuning_passes_over_a_useless_gamma(tmp_path, partition, metric):
    study = enrol(tmp_path, rings(), partition)
    model = tuned(study, "--C", "1,10", "--gamma", "0.5,1e6", "--folds", 2, "--metric", metric)
    assert [candidate.skipped for candidate in model.grid.candidates] == [None] * 4
    assert model.header.kernel.gamma == 0.5 and accuracy(model, rings(seed=1)) > 0.9
    assert_all_is_charged(study)


def test_the_default_grid_costs_what_one_model_does(tmp_path):
    (tmp_path / "one").mkdir(), (tmp_path / "grid").mkdir()
    single, model = trained(enrol(tmp_path / "one", rings())), tuned(enrol(tmp_path / "grid", rings()))
    assert len(model.grid.candidates) > 4 and accuracy(model, rings(seed=1)) > 0.9
    assert model.privacy.rho == pytest.approx(single.privacy.rho)


@pytest.mark.parametrize("partition", ["horizontal", "vertical"])
def test_only_very_large_gammas_give_a_model_that_says_what_limits_it(tmp_path, partition):
    model = tuned(enrol(tmp_path, blobs(), partition), "--C", 1, "--gamma", "1e4,1e6", "--folds", 2)
    assert "The feature map limits this model" in notices(model) and "lower --gamma" in notices(model)
