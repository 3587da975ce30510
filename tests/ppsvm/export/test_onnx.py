"""Exported graphs, run by ONNX Runtime on raw columns."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from ppsvm.export import export
from ppsvm.frames import table_from
from ppsvm.simulation.scoring import predict
from tests.ppsvm.export.models import (
    FORMS,
    KERNELS,
    clipped_with_pandas,
    far_visits,
    fit_frame,
    new_visits,
    rare_predictors,
    trained,
    unclipped,
    visits,
    with_probabilities,
)
from tests.ppsvm.noisy_models import as_private


@pytest.fixture
def check(tmp_path):
    def check(model, frame):
        (path,) = export(model, "onnx", tmp_path / "model.onnx")
        onnx.checker.check_model(path, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(path, options)
        feed = {}
        for given, column in zip(session.get_inputs(), model.header.summary.encoding.columns, strict=True):
            cells = frame[[column.name]]
            feed[given.name] = cells.to_numpy(float) if column.kind == "number" else cells.fillna("").to_numpy(object)
        theirs = dict(zip([output.name for output in session.get_outputs()], session.run(None, feed), strict=True))

        ours = predict(model, table_from(frame))
        np.testing.assert_allclose(theirs.pop("scores"), ours.scores, rtol=0, atol=1e-9)
        if model.header.options.type.endswith("svr"):
            np.testing.assert_allclose(theirs.pop("prediction"), ours.predictions, rtol=0, atol=1e-9)
        else:
            assert theirs.pop("prediction").tolist() == ours.predictions.tolist()
        if model.header.platt:
            np.testing.assert_allclose(theirs.pop("probabilities"), model.probabilities(ours.scores), rtol=0, atol=1e-9)
        assert not theirs
        return session

    return check


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("form", FORMS)
def test_every_formulation_and_kernel(check, form, kernel):
    check(trained(form, kernel), new_visits())


@pytest.mark.parametrize("kernel", ["linear", "poly"])
@pytest.mark.parametrize("form", ["two classes", "one against one", "one against rest"])
def test_probabilities_decide_the_prediction(check, form, kernel):
    plain, table = trained(form, kernel), table_from(new_visits())
    model = with_probabilities(plain)
    assert (predict(model, table).predictions != predict(plain, table).predictions).any()
    check(model, new_visits())


def test_probabilities_of_huge_scores_do_not_overflow(check):
    frame = new_visits()
    check(with_probabilities(trained("one against one", "linear")), frame.assign(a=frame.a * 1e4))


def test_public_landmarks(check, landmark_model):
    check(landmark_model, new_visits())


@pytest.mark.parametrize("scale", ["standard", "none"])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_cells_far_outside_their_range_are_clipped(check, kernel, scale):
    training, plain = unclipped(kernel, scale)
    model, far = as_private(plain), far_visits()
    session = check(model, far)
    expected = predict(plain, table_from(clipped_with_pandas(far, training))).scores
    np.testing.assert_allclose(predict(model, table_from(far)).scores, expected, rtol=0, atol=1e-6)
    facts = json.loads(session.get_modelmeta().custom_metadata_map["ppsvm"])
    assert facts["privacy"] == {"epsilon": 3.5, "delta": 1e-6}


def test_one_clipped_column_stays_in_double_precision(check):
    check(as_private(fit_frame(visits()[["seen", "label"]], gamma=1 / 3)), far_visits())


def test_rare_predictors(check):
    for model in rare_predictors().values():
        check(model, new_visits())


def test_unscaled_timestamps(check):
    check(fit_frame(visits()[["seen", "ward", "label"]], scale="none", gamma=1e-3), new_visits())


@pytest.mark.parametrize("kernel", KERNELS)
def test_one_column_stays_in_double_precision(check, kernel):
    """Its divisor is a scalar, which a runtime may fuse into a product in 32 bits."""
    check(fit_frame(visits()[["seen", "label"]], kernel=kernel, gamma=1 / 3), new_visits())


def test_levels_match_as_other_programs_spell_them(check):
    frame = visits().assign(
        doors=np.resize(["2", "4", "more"], 200), paid=np.resize(["TRUE", "false"], 200), rare=np.arange(200) % 50
    )
    frame["rare"] = "room " + frame.rare.astype(str)
    model = fit_frame(frame, kernel="linear")
    check(model, frame.assign(doors=np.resize(["2.0", "+4", "MORE", "4"], 200)))


def test_columns_named_like_the_outputs(check):
    names = {"a": "scores", "b": "scores_", "c": "Concat/0", "ward": "größe <b>"}
    session = check(fit_frame(visits().rename(columns=names)), new_visits().rename(columns=names))
    assert [given.name for given in session.get_inputs()][:4] == ["scores_", "scores__", "Concat/0", "d"]
    assert json.loads(session.get_modelmeta().custom_metadata_map["ppsvm"])["classes"] == ["fair", "good"]


def test_the_example_in_the_docs(tmp_path, monkeypatch):
    model, page = trained("two classes", "rbf"), Path(__file__).parents[3] / "docs" / "export.md"
    monkeypatch.chdir(tmp_path)
    export(model, "onnx", tmp_path / "model.onnx")
    new_visits().to_csv("new.csv", index=False)
    exec(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)[0], names := {})
    assert names["prediction"].tolist() == predict(model, table_from(new_visits())).predictions.tolist()
