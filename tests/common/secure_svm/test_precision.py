"""The plan's ranges, checked on the plaintext of every truncation and comparison in real training runs."""

import numpy as np
import pytest

from ppsvm_common.errors import NotConverged
from ppsvm_common.secure_svm import admm, duality_gap, newton, precision
from ppsvm_common.secure_svm import train as training
from ppsvm_common.svm.selection import Selection
from tests.support import memory
from tests.support.checking_engine import RangeChecks
from tests.support.feature_maps import rings
from tests.support.secure_jobs import excess, table, train, weights_of

# Its overlong trial moves may leave the range, as its docstring says.
MAY_WRAP = {"newton._line_search"}


@pytest.fixture
def checks(monkeypatch):
    monkeypatch.setattr(memory, "Engine", checks := RangeChecks())
    return checks


def awkward_columns():
    cells, labels = table(600, 4)
    tails = np.random.default_rng(1).standard_cauchy(600)
    return np.c_[cells, cells[:, 0], np.zeros(600), np.ones(600), tails / tails.std(), labels], labels


def unscaled():
    cells, labels = table(800, 5)
    return cells * [100, 1e-3, 1, 20, 0.1] + [150, 0, -3, 40, 0], labels


def far_row_on_the_wrong_side():
    cells, labels = table(500, 5, noise=0.0)
    cells[0], labels[0] = 300 * cells[1], 1 - labels[1]
    return cells, labels


def rare_class():
    cells, _ = table(1000, 5)
    return cells, (cells[:, 0] > np.sort(cells[:, 0])[-4]).astype(int)


def far_rings():
    cells, labels = rings(500)
    cells[0], cells[1, 0] = 15.9, -15.9
    return cells, labels


FOLDS = Selection(folds=3, C=(0.1, 10.0), probability=True)
JOBS = {
    "tiny C": (table(400, 9), {"C": 1e-6}, "admm._move_weights"),
    "tight tolerance": (table(400, 9), {"tol": 1e-6}, "duality_gap.has_converged"),
    "separable at a large C": (table(600, 6, noise=0.0), {"C": 1000.0}, "newton._inverse"),
    "wide": (table(30, 200), {"C": 100.0}, "admm._scores"),
    "awkward columns": (awkward_columns(), {"C": 10.0}, "inverse._iterate"),
    "unscaled": (unscaled(), {}, "admm._margin_residual_and_dual"),
    "far row": (far_row_on_the_wrong_side(), {}, "admm._margin_residual_and_dual"),
    "rare weighted class": (rare_class(), {"C": 10.0, "class_weight": "balanced"}, "admm.begin"),
    "folds of many classes": (table(300, 6, classes=4), {"selection": FOLDS}, "confusion._log_odds"),
    "folds of a wide table": (table(60, 100), {"selection": FOLDS}, "bins._shortened"),
    "rbf": (far_rings(), {"kernel": "rbf", "max_weights": 100}, "kernel_values.split_row_features"),
    "rbf with a gain": (table(400, 10), {"kernel": "rbf", "gamma": 1.0, "max_weights": 100}, "admm._move_weights"),
    "poly": (far_rings(), {"kernel": "poly", "coef0": 1.0}, "kernel_values._power"),
}


@pytest.mark.parametrize(("data", "options", "reaches"), JOBS.values(), ids=JOBS)
def test_every_value_is_in_its_range(checks, data, options, reaches):
    train(*data, "vertical", **options)
    assert reaches in checks.checked
    assert checks.failed <= MAY_WRAP


@pytest.mark.parametrize(
    ("name", "change", "where"),
    [
        ("margin_range", -12, "admm._margin_residual_and_dual"),
        ("gradient_bits", 16, "admm._move_weights"),
    ],
)
def test_a_plan_with_too_little_room_is_caught_and_opens_no_weights(checks, monkeypatch, name, change, where):
    plan = precision.Penalty.__init__

    def cramped(self, *arguments, **options):
        plan(self, *arguments, **options)
        setattr(self, name, getattr(self, name) + change)

    monkeypatch.setattr(precision.Penalty, "__init__", cramped)
    monkeypatch.setattr(precision, "MAX_STEPS", 40)
    with pytest.raises(NotConverged):
        train(*table(400, 9))
    assert where in checks.failed


@pytest.mark.parametrize("relaxation", [1.0, 1.5, 1.625])
def test_another_relaxation_reaches_the_same_optimum(checks, monkeypatch, relaxation):
    for module in precision, admm, newton, duality_gap, training:
        monkeypatch.setattr(module, "RELAXATION", relaxation)
    for (cells, labels), c in (table(400, 9), 1.0), (table(600, 6, noise=0.0), 1000.0):
        assert excess(weights_of(train(cells, labels, parties=2, C=c)), cells, labels == 1, c) < 1e-3
    assert checks.failed <= MAY_WRAP
