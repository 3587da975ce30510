"""Classes that touch but do not overlap, at a large C: ADMM alone would take thousands of steps."""

import numpy as np
import pytest

from ppsvm_common.errors import NotConverged
from ppsvm_common.options import SvmOptions
from ppsvm_common.secure_svm import newton, precision
from ppsvm_common.secure_svm.admm import Solver
from ppsvm_common.secure_svm.labels import SharedLabels, share_labels
from ppsvm_common.secure_svm.precision import Costs
from ppsvm_common.secure_svm.train import shared_features
from tests.common.secure_svm.test_admm import masked, opened_weights
from tests.privacy.test_views import is_uniform
from tests.support.secure_jobs import excess, run_job, table, train, weights_of

CELLS, LABELS = table(600, 6, noise=0.0)


@pytest.fixture(autouse=True)
def few_steps(monkeypatch):
    monkeypatch.setattr(precision, "MAX_STEPS", 256)


def test_it_reaches_the_optimum_where_admm_does_not_and_opens_nothing_more(monkeypatch):
    log = []
    assert abs(excess(weights_of(train(CELLS, LABELS, "vertical", log=log, C=1000.0)), CELLS, LABELS, 1000.0)) < 1e-3
    opened = {tag for _, _, tag, _ in log if not tag.startswith("shares/")}
    assert opened == {"open/converged", "open/weights"}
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
    held_out = np.arange(len(CELLS))[:, None] % 4 == np.arange(2)

    async def program(job):
        solver = Solver(await shared_features(job, SvmOptions(kernel="linear")), leaves_out=True)
        left_out, solution = await masked(job.engine, held_out * (2.0 * LABELS[:, None] - 1), 0), None
        folds = SharedLabels((await share_labels(job)).classes, left_out)
        for c in 300.0, 1000.0:
            solution = await solver.solve(folds, Costs((c, c), c), 1e-3, solution)
        return await opened_weights(solution)

    for weights, used in zip(run_job(program, CELLS, LABELS, parties=2)[0].T, ~held_out.T, strict=True):
        assert abs(excess(weights, CELLS[used], LABELS[used], 1000.0)) < 1e-3
