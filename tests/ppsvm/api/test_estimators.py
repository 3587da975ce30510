import inspect

import numpy as np
import pytest
from sklearn import svm
from sklearn.utils import estimator_checks

from ppsvm.api import estimators
from ppsvm_common.errors import PpsvmError
from ppsvm_coordinator.solvers import decomposition, surrogate
from ppsvm_coordinator.solvers.remedies import Remedy

# These two checks weight the classes so unevenly that the default nu is infeasible, which must be refused.
INFEASIBLE_NU = {"check_class_weight_classifiers", "check_sample_weight_equivalence_on_dense_data"}


def failures(estimator):
    results = estimator_checks.check_estimator(estimator, on_fail=None, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40
    return {result["check_name"]: str(result["exception"]) for result in results if result["status"] == "failed"}


@pytest.mark.parametrize("name", estimators.__all__)
def test_scikit_learns_estimator_checks(name):
    failed = failures(getattr(estimators, name)())
    assert set(failed) == (INFEASIBLE_NU if name == "NuSVC" else set()), failed
    assert all("largest feasible value" in message for message in failed.values())


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_own_nusvc_fails_the_same_checks():
    assert set(failures(svm.NuSVC())) >= INFEASIBLE_NU


def test_at_a_feasible_nu_a_weight_equals_copies():
    estimator_checks.check_sample_weight_equivalence_on_dense_data("NuSVC", estimators.NuSVC(nu=0.3))


@pytest.mark.parametrize("name", estimators.__all__)
def test_the_signature_has_scikit_learns_defaults(name):
    ours = inspect.signature(getattr(estimators, name)).parameters
    theirs = getattr(svm, name, svm.SVC)().get_params() | {"working_set": "two-level", "surrogate_route": "newton"}
    assert {key: parameter.default for key, parameter in ours.items()} == {key: theirs[key] for key in ours}
    assert {parameter.kind for parameter in ours.values()} == {inspect.Parameter.KEYWORD_ONLY}


@pytest.mark.parametrize(
    ("estimator", "advice"),
    [
        (estimators.SVC(C=1e6), "StandardScaler, lower C, or raise tol"),
        (estimators.SVC(kernel="poly", gamma=1e12), "lower gamma or degree"),
        (estimators.NuSVC(nu=0.9), 'class_weight="balanced"'),
        (estimators.NuSVC(nu=0.01, kernel="linear"), "Raise nu"),
        (estimators.SurrogateSVC(kernel="linear"), "StandardScaler, or lower C"),
        (estimators.SurrogateSVC(surrogate_route="multiplicative"), 'kernel="linear"'),
        (estimators.SurrogateSVC(surrogate_route="multiplicative", kernel="linear"), "raise tol above"),
    ],
)
def test_a_failure_names_parameters_and_no_flag(monkeypatch, estimator, advice):
    monkeypatch.setattr(decomposition, "_MOST_STEPS", 0)
    monkeypatch.setattr(surrogate, "_MOST_NEWTON_STEPS", 1)
    monkeypatch.setattr(surrogate, "_MOST_UPDATES", 1)
    rows = np.linspace(-1, 1, 1100)[:, None]
    with pytest.raises(PpsvmError, match=advice) as raised:
        estimator.fit(rows, np.arange(1100) % 4 == 0)
    assert "--" not in str(raised.value) and raised.value.__suppress_context__


def test_every_remedy_has_the_estimators_wording():
    assert set(estimators._REMEDIES) == set(Remedy)
