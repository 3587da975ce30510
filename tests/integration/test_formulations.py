"""Under `--disclose kernel`, every problem, kernel and rule gives scikit-learn's answer on real, weighted tables."""

import contextlib
import functools
from typing import NamedTuple, get_args

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets, svm
from sklearn.metrics.pairwise import pairwise_kernels

from ppsvm_common.options import WorkingSet
from ppsvm_common.study.model_file import Model, model_path
from ppsvm_coordinator.solvers.problem import Problem
from ppsvm_coordinator.solvers.thesis_rules import RULES
from tests.coordinator.solvers.test_against_libsvm import KERNELS, dual_objective, scores
from tests.support.studies import PARTITIONS, LocalStudy, assert_scores_agree, encode_with_pandas, run

FORMULATIONS = {
    "c-svc": ("breast_cancer", svm.SVC),
    "nu-svc": ("breast_cancer", svm.NuSVC),
    "one-class": ("breast_cancer", svm.OneClassSVM),
    "epsilon-svr": ("diabetes", svm.SVR),
    "nu-svr": ("diabetes", svm.NuSVR),
}


class Served(NamedTuple):
    study: LocalStudy
    rows: np.ndarray
    labels: np.ndarray
    weights: np.ndarray

    def train(self, **flags):
        """The model's id, and its output on the training table."""
        folder = self.study.coordinator.parent.parent
        given = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
        scoring = ["--test", folder / "table.csv", "--scores", folder / "scores.csv"]
        result = self.study.train("--disclose", "kernel", "--weight", "w", *scoring, *given).json
        return result["id"], pd.read_csv(folder / "scores.csv")


@pytest.fixture(scope="module", params=PARTITIONS)
def serve(request, tmp_path_factory):
    """Start a study on one of scikit-learn's tables, the first time that a test asks for it."""

    @functools.cache
    def start(name):
        frame = getattr(datasets, f"load_{name}")(as_frame=True).frame.rename(columns={"target": "label"})
        frame, folder = frame.sample(150, random_state=0).iloc[:, -11:], tmp_path_factory.mktemp(name)
        if name == "diabetes":
            frame["label"] /= 100
        weights = np.random.default_rng(0).uniform(0.5, 2, len(frame))
        frame.assign(w=weights).to_csv(folder / "table.csv", index=False)
        how = ["--label", "label", "--split", request.param, "--allow", "kernel", "--weight", "w"]
        assert run("split", folder / "table.csv", *how, "--out", folder / "study").code == 0
        study = LocalStudy.at(folder / "study")
        servers.enter_context(study.serving())
        return Served(study, encode_with_pandas(frame), frame.label.to_numpy(), weights)

    with contextlib.ExitStack() as servers:
        yield start


def dual_objective_of(problem, solution):
    """As `dual_objective`, on the rows that the coordinator's solver saw."""
    beta, options, kernel = solution.dual_coefficients[:, 0], solution.options, solution.predictor.kernel
    vectors = problem.rows[solution.support]
    if kernel.name == "linear":  # Unscaled columns would cancel too much in a Gram matrix.
        quadratic = np.sum((beta @ vectors) ** 2) / 2
    else:
        gram = pairwise_kernels(vectors, metric=kernel.name, filter_params=True, **kernel.model_dump(exclude={"name"}))
        quadratic = beta @ gram @ beta / 2
    if options.type in ("nu-svc", "one-class"):
        return quadratic / np.abs(beta).sum() ** 2
    if options.type == "c-svc":
        return quadratic - np.abs(beta).sum()
    epsilon = options.epsilon if options.type == "epsilon-svr" else 0
    return quadratic - problem.targets[solution.support] @ beta + epsilon * np.abs(beta).sum()


@pytest.fixture
def objectives(monkeypatch):
    """The dual objective of each solution at the coordinator. A model file lacks the coefficients for it."""
    found, solve = [], Problem.solve

    def solve_and_keep(problem, *arguments, **named):
        solution = solve(problem, *arguments, **named)
        found.append(dual_objective_of(problem, solution))
        return solution

    monkeypatch.setattr(Problem, "solve", solve_and_keep)
    return found


def shape_of(kernel):
    # A small gamma keeps the sigmoid problem close enough to convex to have one optimum.
    return {"gamma": 0.005, "coef0": -0.2} if kernel == "sigmoid" else {"gamma": 0.1, "coef0": 0.5}


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("formulation", FORMULATIONS)
def test_each_formulation_and_kernel(serve, objectives, formulation, kernel):
    table, estimator = FORMULATIONS[formulation]
    served, shape = serve(table), shape_of(kernel)
    _, output = served.train(type=formulation, kernel=kernel, **shape)
    # A centred table puts the linear one-class optimum at zero, which LIBSVM is slow to close in on.
    tol = 1e-3 if (formulation, kernel) == ("one-class", "linear") else 1e-6
    peer = estimator(kernel=kernel, tol=tol, **shape).fit(served.rows, served.labels, sample_weight=served.weights)
    assert_scores_agree(output.get("score", output.prediction), scores(peer, served.rows))
    assert objectives[-1] == pytest.approx(dual_objective(peer, served.labels, **shape), rel=1e-4, abs=1e-7)


@pytest.mark.parametrize("rule", get_args(WorkingSet)[1:])
def test_each_working_set_rule(serve, objectives, monkeypatch, rule):
    served, choose, calls = serve("breast_cancer"), RULES[rule], []
    monkeypatch.setitem(RULES, rule, lambda view: calls.append(rule) or choose(view))
    _, output = served.train(working_set=rule, gamma=0.1)
    peer = svm.SVC(gamma=0.1, tol=1e-6).fit(served.rows, served.labels, sample_weight=served.weights)
    assert calls
    assert_scores_agree(output.score, peer.decision_function(served.rows))
    assert objectives[-1] == pytest.approx(dual_objective(peer, served.labels, gamma=0.1), rel=1e-4)


@pytest.mark.parametrize("formulation", ["c-svc", "nu-svc"])
def test_class_weights_multiply_sample_weights(serve, formulation):
    served = serve("breast_cancer")
    _, output = served.train(type=formulation, class_weight="balanced", gamma=0.1)
    weights = served.weights * (len(served.labels) / 2 / np.bincount(served.labels))[served.labels]
    peer = FORMULATIONS[formulation][1](gamma=0.1).fit(served.rows, served.labels, sample_weight=weights)
    assert_scores_agree(output.score, peer.decision_function(served.rows))


def surrogate_peer(served, kernel, weights):
    """LIBLINEAR on the features of the kernel's positive part, and those features."""
    values, vectors = np.linalg.eigh(
        pairwise_kernels(served.rows, metric=kernel, filter_params=True, **shape_of(kernel))
    )
    features = vectors * np.sqrt(np.maximum(values, 0))
    return svm.LinearSVC(dual=False, tol=1e-10).fit(features, served.labels, sample_weight=weights), features


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_surrogate_with_each_kernel_publishes_no_row(serve, kernel):
    served = serve("breast_cancer")
    model_id, output = served.train(solver="surrogate", kernel=kernel, class_weight="0=2", **shape_of(kernel))
    peer, features = surrogate_peer(served, kernel, served.weights * (2 - served.labels))
    assert_scores_agree(output.score, peer.decision_function(features))
    for folder in served.study.coordinator, *served.study.parties:
        predictor = Model.load(model_path(folder, model_id)).predictor
        if kernel == "linear":
            assert predictor.centres is None
        else:
            assert predictor.centres.size == predictor.coefficients.size == 0


def test_the_multiplicative_route(serve):
    served = serve("breast_cancer")
    _, output = served.train(solver="surrogate", surrogate_route="multiplicative", kernel="linear", C=0.01, tol=1e-6)
    peer = svm.LinearSVC(C=0.01, tol=1e-10).fit(served.rows, served.labels, sample_weight=served.weights)
    assert_scores_agree(output.score, peer.decision_function(served.rows))


@pytest.mark.parametrize("kernel", ["linear", "rbf", "sigmoid"])
def test_the_surrogate_with_three_classes(serve, kernel):
    served = serve("wine")
    _, output = served.train(solver="surrogate", kernel=kernel, **shape_of(kernel))
    peer, features = surrogate_peer(served, kernel, served.weights)
    np.testing.assert_array_equal(output.prediction, peer.predict(features))


@pytest.mark.parametrize("partition", PARTITIONS)
def test_the_weights_published_for_unscaled_columns_at_a_large_cost_are_optimal(tmp_path, objectives, partition):
    random = np.random.default_rng(0)
    signal = random.normal(size=(600, 4))
    frame = pd.DataFrame(signal * [1, 10, 500, 2000] + [0, 40, 1000, 20_000], columns=list("abcd")).round(2)
    signs = np.where(signal.sum(axis=1) + random.normal(size=600) > 0, 1, -1)
    study = LocalStudy(tmp_path, frame.assign(label=signs), partition)
    with study.serving():
        model_id = study.train("--disclose", "kernel", "--kernel", "linear", "--scale", "none", "--C", 1000).json["id"]
    published = Model.load(model_path(study.parties[1], model_id))
    rows = frame[[column.name for column in published.header.summary.encoding.columns]].to_numpy()
    losses = np.maximum(1 - signs * published.predictor.scores(rows)[:, 0], 0)
    primal = np.sum(published.predictor.coefficients**2) / 2 + 1000 * losses.sum()
    assert primal == pytest.approx(-objectives[-1], rel=1e-4)
