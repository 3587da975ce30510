"""A real private model: its record of privacy, its exports, its report, and its scores through the study."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from sklearn.datasets import load_svmlight_file

import ppsvm
from ppsvm_common.accounting import epsilon_of
from ppsvm_common.study.model_file import model_path
from ppsvm_party.policy.audit_log import AuditLog
from tests.support.charges import charges
from tests.support.enrolled import ok
from tests.support.private_studies import blobs, enrol, model_of
from tests.support.watched import configure, eventually

NEW = blobs(200, seed=1).drop(columns="label").assign(id=[f"N{row}" for row in range(200)])
NEW.loc[:1, ["x0", "x1"]] = [[1e9, np.nan], [np.nan, -1e9]]  # Cells to clip and to fill, at each party.
KERNELS = {"linear": [], "rbf": [], "poly": ["--degree", 2, "--coef0", 1]}


@pytest.fixture(scope="module", params=KERNELS)
def study(request, tmp_path_factory):
    study = enrol(tmp_path_factory.mktemp("study"), blobs(), "vertical")
    NEW[["id", "x1", "x3"]][::-1].to_csv(study.root / "new.csv", index=False)
    configure(study.parties[1], scoring_tables=(str(study.root / "new.csv"),))
    with study.serving():
        study.result = study.train("--kernel", request.param, *KERNELS[request.param])
        study.model = model_of(study.result)
        study.path = model_path(study.parties[0], study.model.header.id)
        yield study


def test_the_json_and_every_copy_state_the_privacy(study):
    privacy, result = study.model.privacy, study.result.json
    assert result["privacy"] == {"epsilon": pytest.approx(epsilon_of(privacy.rho, 1e-6)), "delta": 1e-6}
    assert (result["noisy_accuracy"], result["baseline"]) == (privacy.accuracy, privacy.baseline)
    for party in study.parties:
        assert ppsvm.load_model(model_path(party, result["id"])).privacy == privacy


def test_onnx_gives_the_same_scores(study, tmp_path):
    assert not ok("export", study.path, "--format", "onnx", "--out", tmp_path / "model", "--json").json["notices"]
    session, columns = onnxruntime.InferenceSession(tmp_path / "model"), study.model.header.summary.encoding.columns
    feed = {
        given.name: NEW[[column.name]].to_numpy() for given, column in zip(session.get_inputs(), columns, strict=True)
    }
    np.testing.assert_allclose(session.run(["scores"], feed)[0].ravel(), study.model.decision_function(NEW), atol=1e-7)


def test_libsvms_rows_are_clipped_as_its_side_file_says(study, tmp_path):
    NEW.to_csv(tmp_path / "new.csv", index=False)
    ok(
        "export",
        study.path,
        "--format",
        "libsvm",
        "--out",
        tmp_path / "m",
        "--rows",
        tmp_path / "new.csv",
        tmp_path / "rows",
    )
    assert json.loads((tmp_path / "m.json").read_text())["privacy"] == study.result.json["privacy"]
    assert abs(load_svmlight_file(tmp_path / "rows")[0]).max() == pytest.approx(3)


def test_the_report_gives_the_epsilon(study, tmp_path):
    ok("report", study.path, "--out", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "Privacy" in page and f"<dd>{study.model.privacy.epsilon:.4g}</dd>" in page and "can show rows" not in page


def test_joint_scores_are_those_of_whole_rows_and_nothing_else_is_opened(study):
    model, before = ppsvm.load_model(study.path), charges(study.parties[1])
    logged = [len(AuditLog(party).read().events) for party in study.parties]
    with ThreadPoolExecutor() as pool:
        joint = pool.submit(model.decision_function, NEW[["id", "x0", "x2"]])
        eventually(lambda: joint.done() or ppsvm.Study(study.coordinator).answer())
    np.testing.assert_allclose(joint.result(), model.decision_function(NEW), atol=0.01)
    events = [AuditLog(party).read().events[start:] for party, start in zip(study.parties, logged, strict=True)]
    tags = {event["tag"] for own in events for event in own if event["event"] == "disclosing"}
    assert "open/scores" in tags and not any(tag.startswith("bound/") for tag in tags)
    assert charges(study.parties[1]) == before
