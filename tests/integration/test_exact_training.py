"""Under `--disclose kernel`, a study gives the classifier of scikit-learn on the pooled table."""

import numpy as np
import pandas as pd
import pytest
from sklearn import svm
from sklearn.datasets import load_breast_cancer

from ppsvm_common.study.model_file import Model
from tests.support.studies import (
    PARTITIONS,
    LocalStudy,
    assert_scores_agree,
    encode_with_pandas,
    patients,
    run,
    run_process,
)

KERNEL = ["--disclose", "kernel"]


def train_and_score(study, tmp_path, test, *flags):
    test.to_csv(tmp_path / "test.csv", index=False)
    result = study.train(*KERNEL, "--test", tmp_path / "test.csv", "--scores", tmp_path / "scores.csv", *flags).json
    return result, pd.read_csv(tmp_path / "scores.csv")


@pytest.fixture(scope="module", params=PARTITIONS)
def served(request, tmp_path_factory):
    study = LocalStudy(tmp_path_factory.mktemp("study"), patients(), request.param)
    with study.serving():
        yield study


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_scores_are_those_of_svc(served, tmp_path, kernel):
    training, test = patients(), patients(200, seed=1)
    result, scores = train_and_score(served, tmp_path, test, "--kernel", kernel)
    peer = svm.SVC(kernel=kernel).fit(encode_with_pandas(training), training.label)
    assert result["rows"] == 400 and result["converged"] and result["bytes"] > 0 and result["rounds"] > 0
    assert_scores_agree(scores.score, peer.decision_function(encode_with_pandas(training, test)))
    assert ((scores.prediction == "good") == (scores.score > 0)).all()


def test_sigmoid_is_as_accurate_as_svc(served, tmp_path):
    """The problem is not convex: LIBSVM's own accuracy here moves by 1.7 points with the order of the rows."""
    training, test = patients(), patients(2000, seed=1)
    result, _ = train_and_score(served, tmp_path, test, "--kernel", "sigmoid")
    peer = svm.SVC(kernel="sigmoid").fit(encode_with_pandas(training), training.label)
    accuracy = peer.score(encode_with_pandas(training, test), test.label)
    assert result["test_accuracy"] == pytest.approx(accuracy, abs=0.025)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(
    ("flags", "peer"),
    [
        (["--type", "nu-svc", "--nu", 0.6], svm.NuSVC(nu=0.6)),
        (["--class-weight", "good=3"], svm.SVC(class_weight={"good": 3})),
        (["--type", "one-class", "--nu", 0.2], svm.OneClassSVM(nu=0.2)),
    ],
)
def test_other_formulations(served, tmp_path, kernel, flags, peer):
    training, test = patients(), patients(200, seed=1)
    _, scores = train_and_score(served, tmp_path, test, "--kernel", kernel, "--tol", 1e-5, *flags)
    peer.set_params(kernel=kernel, tol=1e-5).fit(encode_with_pandas(training), training.label)
    assert_scores_agree(scores.score, peer.decision_function(encode_with_pandas(training, test)))


@pytest.mark.parametrize("partition", PARTITIONS)
def test_regression_with_sample_weights(tmp_path, partition):
    frame = patients(300).assign(label=lambda frame: np.sin(frame.a) + frame.d / 5, w=np.arange(300) % 4 + 0.5)
    frame.to_csv(tmp_path / "table.csv", index=False)
    split = ["--label", "label", "--split", partition, "--allow", "kernel", "--weight", "w", "--out", tmp_path / "s"]
    assert run("split", tmp_path / "table.csv", *split).code == 0
    study, rows = LocalStudy.at(tmp_path / "s"), encode_with_pandas(frame.drop(columns="w"))
    with study.serving():
        for formulation, peer in ("epsilon-svr", svm.SVR()), ("nu-svr", svm.NuSVR(kernel="linear")):
            flags = ["--type", formulation, "--kernel", peer.kernel, "--weight", "w"]
            _, scores = train_and_score(study, tmp_path, frame, *flags)
            assert_scores_agree(scores.prediction, peer.fit(rows, frame.label, sample_weight=frame.w).predict(rows))


@pytest.mark.parametrize("partition", PARTITIONS)
def test_several_classes(tmp_path, partition):
    training, test = patients(classes=4), patients(300, seed=1, classes=4)
    study = LocalStudy(tmp_path, training, partition)
    with study.serving():
        for kernel in "linear", "rbf":
            _, scores = train_and_score(study, tmp_path, test, "--kernel", kernel, "--tol", 1e-6)
            peer = svm.SVC(kernel=kernel, tol=1e-6).fit(encode_with_pandas(training), training.label)
            assert list(scores.prediction) == list(peer.predict(encode_with_pandas(training, test)))


@pytest.mark.parametrize(("partition", "parties"), [("horizontal", 2), ("vertical", 16), ("arbitrary", 16)])
def test_from_two_to_sixteen_parties(tmp_path, partition, parties):
    frame = load_breast_cancer(as_frame=True).frame.rename(columns={"target": "label"})
    study, rows = LocalStudy(tmp_path, frame, partition, parties), encode_with_pandas(frame)
    with study.serving():
        _, scores = train_and_score(study, tmp_path, frame)
    assert_scores_agree(scores.score, svm.SVC().fit(rows, frame.label).decision_function(rows))


@pytest.mark.parametrize("partition", PARTITIONS)
def test_more_columns_than_rows(tmp_path, partition):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(40, 90))).add_prefix("gene").assign(label=np.arange(40) % 2)
    test = pd.DataFrame(random.normal(size=(20, 90))).add_prefix("gene")
    study = LocalStudy(tmp_path, frame, partition, min_rows_per_weight=0)
    with study.serving():
        for kernel in "linear", "rbf":
            _, scores = train_and_score(study, tmp_path, test, "--kernel", kernel)
            peer = svm.SVC(kernel=kernel).fit(encode_with_pandas(frame), frame.label)
            assert_scores_agree(scores.score, peer.decision_function(encode_with_pandas(frame, test)))


def test_partly_overlapping_ids_and_labels_spread_over_parties(tmp_path):
    frame = patients().assign(id=[f"p{row:04}" for row in range(400)])
    study = LocalStudy(tmp_path, frame, "vertical")
    first = frame.index % 2 == 0
    study.write(0, frame.assign(label=frame.label.where(first))[["id", "a", "b", "label"]][20:].sample(frac=1))
    study.write(1, frame.assign(label=frame.label.where(~first))[["label", "c", "ward", "id"]][:-30].sample(frac=1))
    study.write(2, frame[["id", "d", "e", "smoker"]].drop(index=range(100, 150)))
    common = frame[20:-30].drop(index=range(100, 150))
    with study.serving():
        result, scores = train_and_score(study, tmp_path, frame)
    peer = svm.SVC().fit(encode_with_pandas(common), common.label)
    assert result["rows"] == 300
    assert_scores_agree(scores.score, peer.decision_function(encode_with_pandas(common, frame)))


def test_parties_that_each_hold_one_class(tmp_path):
    frame = patients()
    study, rows = LocalStudy(tmp_path, frame, parties=2), encode_with_pandas(frame)
    for party, (_, part) in enumerate(frame.groupby("label")):
        study.write(party, part)
    with study.serving():
        _, scores = train_and_score(study, tmp_path, frame)
    assert_scores_agree(scores.score, svm.SVC().fit(rows, frame.label).decision_function(rows))


def test_unscaled_columns_are_right_or_refused(tmp_path):
    frame = patients().drop(columns=["ward", "smoker"]).fillna(50)
    study = LocalStudy(tmp_path, frame, "arbitrary")
    with study.serving():
        _, scores = train_and_score(study, tmp_path, frame, "--scale", "none", "--drop", "e")
    rows = frame[list("abcd")]
    assert_scores_agree(scores.score, svm.SVC().fit(rows, frame.label).decision_function(rows))
    study = LocalStudy(tmp_path / "again", frame, "arbitrary")
    with study.serving():
        refused = study.train(*KERNEL, "--scale", "none", "--kernel", "linear")
    assert refused.code == 2 and "--scale standard" in refused.err


def test_a_study_and_fit_encode_alike(served, tmp_path):
    # Sites may spell booleans differently, so a study names them False and True.
    patients().eval("smoker = smoker == 'yes'").to_csv(tmp_path / "table.csv", index=False)
    assert run("fit", tmp_path / "table.csv", "--label", "label", "--model", tmp_path / "local").code == 0
    together = Model.load(served.coordinator / served.train(*KERNEL).json["model"]).header.summary
    local = Model.load(tmp_path / "local").header.summary
    assert {column.name: column for column in together.encoding.columns} == {
        column.name: column for column in local.encoding.columns
    }
    assert (together.classes, together.class_counts) == (local.classes, local.class_counts)


@pytest.mark.parametrize("partition", PARTITIONS)
def test_simulate_with_real_daemons(tmp_path, partition):
    frame = patients()
    frame.to_csv(tmp_path / "table.csv", index=False)
    flags = ["--label", "label", "--split", partition, *KERNEL, "--scores", "scores.csv", "--json"]
    result = run_process("simulate", "table.csv", *flags, cwd=tmp_path)
    assert result.json["rows"] == 400 and "largely rebuild" in result.err
    rows = encode_with_pandas(frame)
    peer = svm.SVC().fit(rows, frame.label)
    assert_scores_agree(pd.read_csv(tmp_path / "scores.csv").score, peer.decision_function(rows))
