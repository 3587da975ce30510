"""Exported models, run by LIBSVM's own svm-predict."""

import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_svmlight_file

from ppsvm.export import export, export_notices, libsvm
from ppsvm.frames import table_from
from ppsvm.simulation.scoring import predict
from ppsvm_common.errors import BadInput
from tests.ppsvm.export.models import (
    FORMS,
    KERNELS,
    STAYS,
    assert_records_threshold,
    bare_numbers,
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
def svm_predict(tmp_path):
    if not shutil.which("svm-predict"):
        pytest.skip("svm-predict is not on PATH; Debian has it in libsvm-tools")

    def svm_predict(*flags):
        files = [tmp_path / name for name in ["rows", "model", "out"]]
        said = subprocess.run(["svm-predict", *flags, *files], capture_output=True, text=True, check=True, timeout=60)
        return said.stdout, files[2].read_text().splitlines()

    return svm_predict


@pytest.fixture
def check(tmp_path, svm_predict):
    def check(model, frame):
        _, beside = export(model, "libsvm", tmp_path / "model")
        libsvm.write_rows(model, table_from(frame), tmp_path / "rows")
        ours, (said, theirs) = predict(model, table_from(frame)), svm_predict()
        if labels := json.loads(beside.read_text())["labels"]:
            assert [labels[number] for number in theirs] == ours.predictions.tolist()
            assert f"({round(ours.quality()['accuracy'] * len(frame))}/{len(frame)})" in said
        else:
            np.testing.assert_allclose(np.array(theirs, float), ours.predictions, rtol=0, atol=1e-9)
        return ours

    return check


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("form", FORMS)
def test_every_formulation_and_kernel(check, form, kernel):
    check(trained(form, kernel), new_visits(classes=4))


def test_public_landmarks(check, landmark_model):
    assert len(set(check(landmark_model, new_visits()).predictions)) == 3


@pytest.mark.parametrize("scale", ["standard", "none"])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_cells_far_outside_their_range_are_clipped(check, kernel, scale):
    _, plain = unclipped(kernel, scale)
    ours = check(as_private(plain), far_visits())
    assert (ours.predictions != predict(plain, table_from(far_visits())).predictions).any()


def test_rare_predictors(check):
    for model in rare_predictors().values():
        check(model, new_visits())


def test_a_classifiers_scores_keep_their_digits(check, svm_predict, tmp_path):
    """svm-predict prints decision values only for regression, so the file is relabelled as such."""
    ours = check(trained("two classes", "rbf"), new_visits())
    (tmp_path / "model").write_text((tmp_path / "model").read_text().replace("c_svc", "epsilon_svr"))
    np.testing.assert_allclose(np.array(svm_predict()[1], float), ours.scores[:, 0], rtol=0, atol=1e-9)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_two_classes_keep_their_probabilities(check, svm_predict, kernel):
    model = with_probabilities(trained("two classes", kernel))
    ours, (_, (head, *lines)) = check(model, new_visits()), svm_predict("-b", "1")
    theirs = np.loadtxt(lines)
    assert head == "labels 1 0"
    assert (theirs[:, 0] == model.winners(ours.scores)).all()
    np.testing.assert_allclose(theirs[:, :0:-1], model.probabilities(ours.scores), atol=1e-6)  # It prints six digits.


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_threshold_decides_and_the_probabilities_stay(check, svm_predict, tmp_path, kernel):
    model = sensitive(kernel)
    ours, theirs = check(model, new_visits()), np.loadtxt(svm_predict("-b", "1")[1][1:])
    np.testing.assert_allclose(theirs[:, :0:-1], model.probabilities(ours.scores), atol=1e-6)
    assert (theirs[:, 0] != model.winners(ours.scores)).any()
    assert any("without -b 1" in notice for notice in export_notices(model, "libsvm"))
    assert_records_threshold(json.loads((tmp_path / "model.json").read_text()), model)


@pytest.mark.parametrize("form", ["one against one", "one against rest"])
def test_scores_can_decide_among_many_classes(check, form):
    check(with_threshold(trained(form, "rbf")), new_visits(classes=4))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_one_against_rest_follows_its_probabilities(check, kernel):
    check(with_probabilities(trained("one against rest", kernel)), new_visits())


@pytest.mark.parametrize(("names", "line"), [(["-1", "+1"], "label 1 -1"), (["7", "007"], "label 1 0")])
def test_integer_labels_stay_unless_they_would_merge(check, tmp_path, names, line):
    frame = visits().replace({"label": dict(zip(["fair", "good"], names, strict=True))})
    check(fit_frame(frame), frame)
    assert line in (tmp_path / "model").read_text().splitlines()


@pytest.mark.parametrize("scale", ["standard", "none"])
@pytest.mark.parametrize("private", [False, True])
def test_the_file_beside_it_is_enough_to_encode_rows(tmp_path, private, scale):
    model, frame = unclipped("rbf", scale)[1], far_visits().drop(columns="label")
    model = as_private(model) if private else model
    _, beside = export(model, "libsvm", tmp_path / "model")
    libsvm.write_rows(model, table_from(frame), tmp_path / "rows")
    facts = json.loads(beside.read_text())
    features = facts["features"]
    assert (facts["format"], facts["privacy"]) == ((2, {"epsilon": 3.5, "delta": 1e-6}) if private else (1, None))
    written = load_svmlight_file(tmp_path / "rows", n_features=len(features) + 1, zero_based=True)[0].toarray()
    assert len(features) == model.predictor.features
    for feature in features:
        cells = frame[feature["column"]]
        if "level" in feature:
            expected = cells == feature["level"]
        else:
            cells = cells.clip(feature["lowest"], feature["highest"]) if private else cells
            expected = (cells.fillna(feature["missing"]) - feature["subtract"]) / feature["divide"]
        np.testing.assert_array_equal(written[:, feature["index"]], expected)


@pytest.mark.parametrize("names", [["ill", "well"], ["0", "1"]])
def test_a_positive_class_that_sorts_first(check, svm_predict, tmp_path, names):
    training, rows = (each.replace({"label": {"ill": names[0], "well": names[1]}}) for each in (stays(), new_stays()))
    model = fit_frame(training, dictionary=STAYS.replace('"ill"', f'"{names[0]}"'), kernel="linear")
    assert check(model, rows).quality()["accuracy"] > 0.7
    ours = check(model := with_probabilities(model), rows)
    head, *lines = svm_predict("-b", "1")[1]
    assert json.loads((tmp_path / "model.json").read_text())["labels"][head.split()[1]] == names[0]
    np.testing.assert_allclose(np.loadtxt(lines)[:, 1], model.probabilities(ours.scores)[:, 1], atol=1e-6)


@pytest.mark.parametrize(
    ("line", "format"),
    [
        ("columns.a = { range = [-1e6, 1e6], missing = [] }", 1),
        ("cohort.a.present = true", 1),
        ('columns.smoker.levels = ["no", "yes"]', 1),
        ('columns.smoker.levels = { no = [], yes = ["daily"] }', 3),
        ('columns.smoker.kind = "boolean"', 3),
        ("columns.a.missing = [-9]", 3),
        ('columns.a.unit = "kg"', 3),
        ('derived.gap.difference = ["a", "b"]', 3),
    ],
)
def test_the_format_rises_only_where_an_earlier_reader_would_err(tmp_path, line, format):
    model = fit_frame(visits(), dictionary=line, kernel="linear")
    _, beside = export(model, "libsvm", tmp_path / "model")
    assert json.loads(beside.read_text())["format"] == format
    said = " ".join(export_notices(model, "libsvm"))
    assert ("format 3" in said, "cohort" in said) == (format == 3, line.startswith("cohort"))


def test_the_file_beside_it_has_the_dictionary_that_its_features_need(tmp_path):
    model, frame = fit_frame(stays(), dictionary=STAYS, kernel="linear"), stays(seed=1)
    _, beside = export(model, "libsvm", tmp_path / "model")
    libsvm.write_rows(model, table_from(frame), tmp_path / "rows")
    facts = json.loads(beside.read_text())
    written = load_svmlight_file(tmp_path / "rows", n_features=len(facts["features"]) + 1, zero_based=True)[0].toarray()
    for name, entry in facts["columns"].items():
        frame[name] = frame[name].mask(frame[name].isin(entry.get("missing", [])))
    made = facts["derived"]
    first, last = (bare_numbers(frame[name]) for name in made["stay"]["days"])
    edges = pd.to_datetime(made["era"]["edges"])
    era = np.array(made["era"]["names"])[edges.searchsorted(pd.to_datetime(frame.admitted), "right")]
    frame["stay"], frame["era"] = last - first, np.where(first.isna(), "", era)
    frame["chapter"] = frame[made["chapter"]["prefix"]].str[: made["chapter"]["length"]]
    features = [each for each in facts["features"] if each["column"] in frame and each["column"] != "smoker"]
    assert {"sugar", "ward", "stay", "era", "chapter"} <= {each["column"] for each in features}
    for feature in features:
        cells = frame[feature["column"]]
        if "level" in feature:
            expected = cells.isin([feature["level"], *feature.get("spellings", [])])
        else:
            expected = (bare_numbers(cells).fillna(feature["missing"]) - feature["subtract"]) / feature["divide"]
        np.testing.assert_allclose(written[:, feature["index"]], expected, atol=1e-12)
    assert {"yes", "t", "1"} <= set(
        next(each for each in facts["features"] if each.get("level") == "True")["spellings"]
    )


def test_coupled_probabilities_are_refused_and_the_old_file_stays(tmp_path):
    (tmp_path / "model").write_text("old")
    with pytest.raises(BadInput, match=r"most probable class.*--format onnx"):
        export(with_probabilities(trained("one against one", "rbf")), "libsvm", tmp_path / "model")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("model", "old")]


def test_a_model_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(libsvm, "MAX_NUMBERS", 1000)
    with pytest.raises(BadInput, match="limit of 1,000 numbers"):
        export(trained("one against rest", "rbf"), "libsvm", tmp_path / "model")
