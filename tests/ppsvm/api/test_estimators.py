import pytest
from sklearn import svm
from sklearn.utils import estimator_checks

from ppsvm.api import estimators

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
