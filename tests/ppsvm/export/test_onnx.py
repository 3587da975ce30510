"""Exported graphs, run by ONNX Runtime on raw columns."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from ppsvm.export import export, export_notices
from ppsvm.frames import table_from
from ppsvm.simulation.scoring import predict
from ppsvm_common.errors import BadInput
from tests.ppsvm.export.models import (
    FORMS,
    KERNELS,
    STAYS,
    assert_records_threshold,
    bare_numbers,
    clipped_with_pandas,
    far_visits,
    fit_frame,
    new_stays,
    new_visits,
    rare_predictors,
    sensitive,
    stays,
    trained,
    unclipped,
    visits,
    with_probabilities,
    with_threshold,
)
from tests.ppsvm.noisy_models import as_private


@pytest.fixture
def check(tmp_path):
    def check(model, frame, also=()):
        """`also` names the inputs that only the cohort needs."""
        (path,) = export(model, "onnx", tmp_path / "model.onnx")
        onnx.checker.check_model(path, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(path, options)
        feed = {}
        for given, name in zip(session.get_inputs(), [*model.header.inputs, *also], strict=True):
            cells = bare_numbers(frame[name]).astype(float) if "double" in given.type else frame[name].fillna("")
            feed[given.name] = cells.to_numpy()[:, None]
        theirs = dict(zip([output.name for output in session.get_outputs()], session.run(None, feed), strict=True))

        ours = predict(model, table_from(frame))
        np.testing.assert_allclose(theirs.pop("scores"), ours.scores, rtol=0, atol=1e-9)
        if model.header.options.type.endswith("svr"):
            np.testing.assert_allclose(theirs.pop("prediction"), ours.predictions, rtol=0, atol=1e-9)
        else:
            assert theirs.pop("prediction").tolist() == ours.predictions.tolist()
        if model.header.platt:
            np.testing.assert_allclose(theirs.pop("probabilities"), model.probabilities(ours.scores), rtol=0, atol=1e-9)
        if "in_cohort" in theirs:
            assert theirs.pop("in_cohort").tolist() == ours.in_cohort.tolist()
        assert not theirs
        return session

    return check


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("form", FORMS)
def test_every_formulation_and_kernel(check, form, kernel):
    check(trained(form, kernel), new_visits())


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_threshold_decides_and_is_recorded(check, kernel):
    session = check(sensitive(kernel), new_visits())
    assert_records_threshold(json.loads(session.get_modelmeta().custom_metadata_map["ppsvm"]), sensitive(kernel))


@pytest.mark.parametrize("form", ["one against one", "one against rest"])
def test_scores_can_decide_among_many_classes(check, form):
    check(with_threshold(trained(form, "rbf")), new_visits(classes=4))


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


def facts_of(session):
    return json.loads(session.get_modelmeta().custom_metadata_map["ppsvm"])


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_raw_rows_are_read_by_the_dictionary(check, kernel):
    model = with_probabilities(fit_frame(stays(), dictionary=STAYS, kernel=kernel))
    facts, notices = facts_of(check(model, new_stays())), export_notices(model, "onnx")
    assert facts["classes"] == ["well", "ill"]
    assert {name: form for name, form in facts["inputs"].items() if form != "text"} == {
        "sugar": "number",
        "visits": "number",
        "rate": "number in %",
        "admitted": "days since 1970-01-01",
        "left": "days since 1970-01-01",
    }
    assert 'Feed dates as days since 1970-01-01: "admitted", "left".' in notices
    assert any("bare number" in notice and '"rate"' in notice for notice in notices)
    assert any("zeros" in notice and '"zip"' in notice for notice in notices)


@pytest.mark.parametrize(
    "lines",
    [
        'derived.p = { prefix = "ward", length = 2 }',
        'derived.p = { prefix = "ward", length = 6 }',
        'derived.p = { prefix = "smoker", length = 2 }',
        'derived.p = { prefix = "visits", length = 1 }',
        'derived.p = { prefix = "left", length = 7 }\ncolumns.left = { kind = "ignored" }',
        'derived.p = { prefix = "diagnosis", length = 1, levels = { low = [2, 3], high = [4], other = ["v", "e"] } }',
    ],
)
def test_prefixes(check, lines):
    ward = next(line for line in STAYS.splitlines() if line.startswith("columns.ward"))
    frame = stays().drop(columns=["sugar", "admitted"] + ["left"] * ("left" not in lines))
    model = fit_frame(frame, dictionary=f'{ward}\ncolumns.zip.kind = "code"\n{lines}', kernel="linear")
    assert model.header.summary.encoding.columns[-1].width > 1
    check(model, new_stays())


def test_listed_levels_are_matched_as_text_and_not_as_patterns(check):
    levels = ["0", "0.5", "100000", "a.c", "[1-9]+", "\\d|$", "été", "-2"]
    frame = visits()[["a", "label"]].assign(grade=np.resize(levels, 200))
    model = fit_frame(frame, dictionary=f"columns.grade.levels = {json.dumps(levels)}", kernel="linear")
    others = [".0", "-0", ".50", "1e+05", "abc", "A.C", "7", "e\u0301té", "ÉTÉ", "-2.0", "2"]
    check(model, frame.assign(grade=np.resize(levels + others, 200)))


@pytest.mark.parametrize("source", ["admitted", "rate", "chapter", "ratio"])
def test_a_prefix_that_a_graph_cannot_take_is_refused_by_name(tmp_path, source):
    model = fit_frame(stays(), dictionary=f'{STAYS}derived.start = {{ prefix = "{source}", length = 1 }}')
    with pytest.raises(BadInput, match=f'column "start".*`prefix`.*"{source}"'):
        export(model, "onnx", tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "condition",
    [
        "sugar = { above = 100, at_most = 140 }",
        "sugar = { present = true }",
        "visits = { none_of = [0, 4.0] }",
        "admitted = { at_least = 2020-06-25, below = 2020-07-10 }",
        "stay = { at_least = 2 }",
        "smoker = { one_of = [true] }",
        "smoker = { present = true }",
        'ward = { none_of = ["CARDIO", "X"] }',
        "ward = { present = true }",
        'zip = { one_of = ["01234", "250.1", "1234"] }',
        "diagnosis = { at_least = 250 }",
        'diagnosis = { none_of = ["v57", 428] }',
        'chapter = { one_of = [250, "v57"] }',
        "chapter = { present = true }",
        'group = { one_of = ["Heart", "diabetes"] }',
        "group = { present = true }",
    ],
)
def test_the_cohort_is_an_output(check, condition):
    model = fit_frame(stays(), dictionary=f"{STAYS}cohort.{condition}", kernel="linear")
    assert 0 < predict(model, table_from(new_stays())).in_cohort.mean() < 1
    assert check(model, new_stays()).get_outputs()[-1].name == "in_cohort"


def test_a_column_of_the_cohort_alone_is_an_input_and_the_label_is_not(check):
    lines = 'columns.ward.kind = "ignored"\ncohort.ward.present = true\ncohort.label.present = true'
    model = fit_frame(visits(), dictionary=lines, kernel="linear")
    assert facts_of(check(model, new_visits(), also=["ward"]))["in_cohort"] == ["ward"]
    assert export_notices(model, "onnx")[-1] == 'The output in_cohort needs inputs that the scores do not: "ward".'


def test_a_condition_that_the_graph_cannot_test_is_named(check):
    model = fit_frame(stays(), dictionary=f"{STAYS}cohort.admitted.none_of = [2020-07-01]", kernel="linear")
    assert "in_cohort" not in [output.name for output in check(model, new_stays()).get_outputs()]
    assert export_notices(model, "onnx")[-1].endswith('does not test the cohort\'s conditions on: "admitted".')


def test_a_cell_in_another_form_is_read_rightly_or_stops_the_run(check):
    frame = stays(60)[["left", "diagnosis", "label"]]
    lines = 'columns.diagnosis.kind = "ignored"\nderived.group = { bins = "diagnosis", edges = [300] }'
    session = check(fit_frame(frame, dictionary=lines, kernel="linear"), frame)

    def score(left, diagnosis="250"):
        return session.run(["scores"], {"left": [[left]], "diagnosis": np.array([[diagnosis]], object)})[0]

    assert score(20240229.0) == score(19782.0) != score(19783.0)
    for seconds_or_worse in 1.7e9, -1.7e9, 20241301.0:
        with pytest.raises(Exception, match='"left" holds a date that is not in days'):
            score(seconds_or_worse)
    with pytest.raises(Exception, match='"diagnosis" holds a cell that is not a plain number'):
        score(19782.0, "250,5")


def test_numbers_categories_and_booleans_need_no_later_opset(check, landmark_model, tmp_path):
    frame = new_visits().assign(smoker=np.resize(["yes", "t", "NO", "0", "True"], 300))
    assert facts_of(check(landmark_model, frame))["levels"]["smoker"] == ["False", "True"]
    assert [each.version for each in onnx.load(tmp_path / "model.onnx").opset_import] == [19]


@pytest.mark.parametrize("with_dictionary", [False, True])
def test_the_example_in_the_docs(tmp_path, monkeypatch, with_dictionary):
    model, page = trained("two classes", "rbf"), Path(__file__).parents[3] / "docs" / "export.md"
    model, rows = (fit_frame(stays(), dictionary=STAYS), new_stays()) if with_dictionary else (model, new_visits())
    monkeypatch.chdir(tmp_path)
    export(model, "onnx", tmp_path / "model.onnx")
    rows.to_csv("new.csv", index=False)
    exec(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)[0], names := {})
    np.testing.assert_allclose(names["scores"], predict(model, table_from(rows)).scores, rtol=0, atol=1e-9)
