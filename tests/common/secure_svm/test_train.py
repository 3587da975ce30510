"""Linear training on shares, held to LIBLINEAR's optimum on the pooled table."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer

from ppsvm_common.errors import BadInput, NotConverged
from ppsvm_common.options import SvmOptions
from ppsvm_common.secure_svm import precision
from ppsvm_common.secure_svm.train import check_supported
from ppsvm_common.svm.outputs import OutputLayout
from tests.support.secure_jobs import excess, table, train, weights_of


@pytest.mark.parametrize(
    ("split", "parties"), [("horizontal", 2), ("horizontal", 16), ("vertical", 3), ("arbitrary", 3), ("arbitrary", 5)]
)
def test_every_partition_reaches_the_optimum(split, parties):
    cells, labels = table(400, 9)
    assert excess(weights_of(train(cells, labels, split, parties)), cells, labels == 1, 1.0) < 1e-3


@pytest.mark.parametrize("c", [0.01, 1.0, 100.0])
@pytest.mark.parametrize(
    ("rows", "columns", "noise"),
    [(5000, 20, 1.0), (300, 8, 0.0), (30, 200, 1.0)],
    ids=["overlapping", "separable", "wide"],
)
def test_every_cost_reaches_the_optimum(rows, columns, noise, c):
    cells, labels = table(rows, columns, noise)
    assert excess(weights_of(train(cells, labels, parties=2, C=c)), cells, labels == 1, c) < 1e-3


def test_real_data_reaches_a_tighter_tolerance():
    cells, labels = load_breast_cancer(return_X_y=True)
    cells = (cells - cells.mean(axis=0)) / cells.std(axis=0)
    assert excess(weights_of(train(cells, labels, parties=2, tol=1e-6)), cells, labels == 1, 1.0) < 2e-6


def test_repeated_constant_and_heavy_tailed_columns():
    cells, labels = table(600, 4)
    tails = np.random.default_rng(1).standard_cauchy(600)
    cells = np.c_[cells, cells[:, 0], np.zeros(600), np.ones(600), tails / tails.std(), labels * (cells[:, 1] > 1.5)]
    assert excess(weights_of(train(cells, labels, C=10.0)), cells, labels == 1, 10.0) < 1e-3


def test_unscaled_columns_are_right():
    cells, labels = table(800, 5)
    cells = cells * [100, 1e-3, 1, 20, 0.1] + [150, 0, -3, 40, 0]
    assert excess(weights_of(train(cells, labels)), cells, labels == 1, 1.0) < 1e-3


@pytest.mark.parametrize("classes", [2, 4])
def test_class_weights_scale_each_rows_cost(classes):
    cells, labels = table(600, 6, classes=classes)
    trained = train(cells, labels, "vertical", class_weight={"c0": 6.0, "c1": 0.3})
    costs = np.array([6.0, 0.3, 1.0, 1.0])[labels]
    for classifier, positive in enumerate(range(classes) if classes > 2 else [1]):
        assert excess(weights_of(trained, classifier), cells, labels == positive, costs) < 1e-3


def test_many_classes_are_one_against_the_rest():
    cells, labels = table(600, 6, noise=0.3, classes=3)
    predictor = (trained := train(cells, labels)).predictor
    assert all(excess(weights_of(trained, positive), cells, labels == positive, 1.0) < 1e-3 for positive in range(3))
    winners = OutputLayout(3, predictor.voting).winners(predictor.scores(cells))
    assert np.array_equal(winners, predictor.scores(cells).argmax(axis=1))


@pytest.mark.parametrize(("scale", "c"), [(1e6, 1.0), (1.0, 1e12)])
def test_what_is_out_of_range_is_refused_before_data_moves(scale, c):
    cells, labels = table(3000, 3)
    log = []
    with pytest.raises(BadInput, match="--scale standard, lower --C"):
        train(cells * [scale, 1, 1], labels, log=log, C=c)
    assert not log


def test_no_weight_is_opened_without_convergence(monkeypatch):
    monkeypatch.setattr(precision, "MAX_STEPS", 20)
    log = []
    with pytest.raises(NotConverged, match="after 20 steps"):
        train(*table(300, 8, noise=0.0), log=log, C=100.0)
    assert {tag for _, _, tag, _ in log if tag.startswith("open/")} == {"open/converged"}


@pytest.mark.parametrize(
    "asked",
    [
        {"type": "nu-svc", "solver": "decomposition"},
        {"solver": "decomposition"},
        {"kernel": "sigmoid"},
        {"kernel": "poly", "coef0": -1.0},
        {"kernel": "poly", "degree": 0},
        {"tol": 1e-9},
    ],
)
def test_what_is_not_offered_names_the_flag_that_allows_it(asked):
    with pytest.raises(BadInput, match="--disclose kernel"):
        check_supported(SvmOptions(**{"solver": "surrogate", **asked}))


@pytest.mark.parametrize("flag", ["weight", "dask"])
def test_sample_weights_and_a_cluster_are_not_offered(flag):
    with pytest.raises(BadInput, match=f"--{flag} .*needs --disclose kernel"):
        check_supported(SvmOptions(solver="surrogate"), **{flag: "given"})


def test_a_partys_traffic_does_not_grow_with_the_parties():
    cells, labels = table(400, 16)

    def busiest(parties):
        log = []
        train(cells, labels, "vertical", parties, log, C=0.01)
        return max(sum(array.nbytes for who, _, _, array in log if who == party) for party in range(parties))

    assert busiest(16) <= busiest(2)
