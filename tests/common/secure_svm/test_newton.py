"""Classes that touch but do not overlap, at a large C: ADMM alone would take thousands of steps."""

import numpy as np
import pytest

from ppsvm_common.errors import NotConverged
from ppsvm_common.options import SvmOptions
from ppsvm_common.secure_svm import newton, precision
from ppsvm_common.secure_svm.admm import Solver
from ppsvm_common.secure_svm.inputs import JobLimits
from ppsvm_common.secure_svm.precision import Costs
from ppsvm_common.secure_svm.train import shared_features, shared_labels
from tests.common.secure_svm.test_admm import masked
from tests.privacy.test_views import is_uniform
from tests.support.memory import run_program
from tests.support.secure_jobs import excess, partition, summary_of, table, train, weights_of

CELLS, LABELS = table(600, 6, noise=0.0)


@pytest.fixture(autouse=True)
def few_steps(monkeypatch):
    monkeypatch.setattr(precision, "MAX_STEPS", 256)


def test_it_reaches_the_optimum_where_admm_does_not_and_opens_nothing_more(monkeypatch):
    log = []
    assert abs(excess(weights_of(train(CELLS, LABELS, "vertical", log=log, C=1000.0)), CELLS, LABELS, 1000.0)) < 1e-3
    opened = {tag for _, _, tag, _ in log if not tag.startswith("shares/")}
    assert opened == {"open/the solver has converged", "open/weights"}
    assert is_uniform(array for _, _, tag, array in log if tag == "shares/masked")
    monkeypatch.setattr(newton, "MAX_HESSIANS", 0)
    with pytest.raises(NotConverged):
        train(CELLS, LABELS, parties=2, C=1000.0)


def test_weighted_classes_one_against_the_rest():
    labels = np.digitize(CELLS[:, 0] + CELLS[:, 1], [-0.5, 0.5])
    trained = train(CELLS, labels, parties=2, C=300.0, class_weight={"c0": 5.0, "c1": 0.3})
    costs = 300 * np.array([5.0, 0.3, 1.0])[labels]
    assert all(abs(excess(weights_of(trained, at), CELLS, labels == at, costs)) < 1e-3 for at in range(3))


def test_folds_and_a_warm_start():
    summary, (holdings, layouts) = summary_of(CELLS, LABELS), partition(CELLS, LABELS, "horizontal", 2)
    held_out = np.arange(len(CELLS))[:, None] % 4 == np.arange(2)

    async def program(engine):
        own = layouts if engine.is_coordinator else holdings[engine.role.index]
        features = await shared_features(engine, own, summary, SvmOptions(kernel="linear"), JobLimits(100, 10, False))
        solver, positive = Solver(engine, features, leaves_out=True), await shared_labels(engine, own, summary)
        folds, solution = await masked(engine, held_out * (2.0 * LABELS[:, None] - 1), 0), None
        for c in 300.0, 1000.0:
            solution = await solver.solve(positive, Costs((c, c), c), 1e-3, folds, solution)
        return (await engine.open(solution.weights, "test")).view(np.int64) * solution.weight_units

    for weights, used in zip(run_program(program, 2)[0].T, ~held_out.T, strict=True):
        assert abs(excess(weights, CELLS[used], LABELS[used], 1000.0)) < 1e-3
