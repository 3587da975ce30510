"""Models and kept rows of version 1 score as they did when they were written."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import ppsvm
from tests.stored.files import MODELS, ROWS, STUDIES, V1, answered, renewed
from tests.support.enrolled import ok

PUBLIC = [name for name, stored in MODELS.items() if not stored["private"]]


def assert_predicts(predictions, stored):
    assert list(predictions) == pytest.approx(stored["predictions"], abs=1e-9)


@pytest.mark.parametrize("name", PUBLIC)
def test_every_members_copy_scores_the_same(name):
    stored = MODELS[name]
    path = V1 / stored["file"]
    for copy in {path, *V1.glob(f"*/*/models/{path.name}")}:
        model = ppsvm.load_model(copy)
        np.testing.assert_allclose(model.decision_function(ROWS), stored["scores"], rtol=0, atol=1e-9)
        assert_predicts(model.predict(ROWS), stored)
        if "probabilities" in stored:
            np.testing.assert_allclose(model.predict_proba(ROWS), stored["probabilities"], rtol=0, atol=1e-9)


@pytest.mark.parametrize("name", PUBLIC)
def test_predict_and_export(name, tmp_path):
    stored = MODELS[name]
    path = V1 / stored["file"]
    ok("predict", path, ROWS, "--scores", tmp_path / "scores.csv")
    assert_predicts(pd.read_csv(tmp_path / "scores.csv").prediction, stored)

    if name != "fit-c-svc-rbf-three-classes":  # LIBSVM's format cannot hold its way of voting.
        ok("export", path, "--format", "libsvm", "--out", tmp_path / "model.txt")
        assert (tmp_path / "model.txt").read_text().startswith("svm_type")

    ok("export", path, "--format", "onnx", "--out", tmp_path / "model.onnx")
    runtime, rows = onnxruntime.InferenceSession(tmp_path / "model.onnx"), pd.read_csv(ROWS)
    feed = {
        given.name: rows[[given.name]].to_numpy(object if given.name == "ward" else float)
        for given in runtime.get_inputs()
    }
    np.testing.assert_allclose(runtime.run(["scores"], feed)[0].squeeze(), stored["scores"], rtol=0, atol=1e-6)


@pytest.mark.parametrize("name", MODELS)
def test_validation_grid_and_report(name, tmp_path):
    stored = MODELS[name]
    model = ppsvm.load_model(V1 / stored["file"])
    assert (model.validation and model.validation.accuracy) == stored.get("accuracy")
    assert (model.grid and len(model.grid.candidates)) == stored.get("candidates")
    ok("report", V1 / stored["file"], "--out", tmp_path / "report.html")
    assert model.header.id in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("split", STUDIES)
def test_a_private_model_scores_from_the_kept_rows(split, tmp_path):
    study, stored = renewed(split, tmp_path), MODELS[f"{split}-kernel-private"]
    model = ppsvm.load_model(tmp_path / stored["file"])
    with study.serving():
        # The Gram matrix is worked out afresh, in fixed point.
        np.testing.assert_allclose(answered(study, model.decision_function), stored["scores"], rtol=0, atol=1e-4)
        assert_predicts(answered(study, model.predict), stored)
        if "probabilities" in stored:
            np.testing.assert_allclose(answered(study, model.predict_proba), stored["probabilities"], rtol=0, atol=1e-4)
