"""A member's models are listed and found by name, and one party's own model scores its own table."""

import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import ppsvm
from ppsvm_common.study.model_file import model_path
from ppsvm_common.study.stored_models import find_model
from tests.support.studies import LocalStudy, patients, run

EXACT = ["--disclose", "exact-model", "--kernel", "linear"]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Two parties that both call their columns x0, x1, ..."""
    study = LocalStudy(tmp_path_factory.mktemp("models") / "study", patients(), "vertical", 2, auto_approve=True)
    study.own = []
    for party in range(2):
        frame = study.read(party)
        features = [name for name in frame if name not in ("id", "label")][:3]
        frame = frame[[*features, *frame.columns.intersection(["id", "label"])]]
        study.write(party, frame := frame.rename(columns={name: f"x{at}" for at, name in enumerate(features)}))
        study.own.append(frame[["x0", "x1", "x2"]])
    alone = ["--drop", "party-1:x0,party-1:x1,party-1:x2"]
    with study.serving():
        study.ids = [
            study.train(*flags).json["id"]
            for flags in [
                [*EXACT, "--name", "both"],
                [*EXACT, "--name", "alone", *alone],
                [*EXACT, "--name", "both", "--folds", 2, "--probability", "--class-weight", "fair=2,good=1"],
                ["--kernel", "linear", "--dp-epsilon", 2],
            ]
        ]
    return study


@pytest.fixture
def folder(study, tmp_path):
    return shutil.copytree(study.parties[1], tmp_path / "party")


def test_every_member_lists_the_same_models(study):
    for folder in study.coordinator, *study.parties:
        listed = run("models", folder, "--json").json["models"]
        assert [each["id"] for each in listed] == study.ids
        assert [(each["name"], each["latest"]) for each in listed[2:]] == [("both", False), (None, True)]
        assert [each["epsilon"] for each in listed[2:]] == [None, pytest.approx(2, rel=0.01)]
        assert [each["validated"] for each in listed[2:]] == [True, False]
    models = ppsvm.Study(study.coordinator).models()
    assert models[2].scores["auc"] == pytest.approx(ppsvm.load_model(models[2].path).validation.auc, abs=0.01)
    asked = "--disclose exact-model --kernel linear --folds 2 --probability --class-weight fair=2,good=1"
    assert sorted(shlex.split(models[2].flags)) == sorted(asked.split())
    lines = run("models", study.parties[0]).out.splitlines()
    assert lines[3].startswith("both") and lines[3].endswith(models[2].flags) and "latest" in lines[4]


def test_the_first_releases_models_are_listed_by_their_options():
    listed = run("models", Path(__file__).parents[2] / "stored/v1/vertical/coordinator", "--json").json["models"]
    assert (listed[0]["flags"], listed[0]["tuned"]) == ("--disclose exact-model --kernel linear --C 0.1", True)
    assert listed[-1]["id"] == "d7752e8e7e45920f" and listed[-1]["latest"]


def test_a_name_or_an_id_finds_its_model(study, folder):
    first, alone, both, latest = study.ids
    for name, found in (None, latest), ("latest", latest), ("both", both), (first, first), (alone[:12], alone):
        assert ppsvm.load_model(folder, name=name).header.id == found
    for name in "bath", first[:2], "", "../key":
        with pytest.raises(ppsvm.BadInput, match=rf"has no model .* alone \({alone}\)"):
            find_model(folder, name)
    with pytest.raises(ppsvm.BadInput, match="is a file"):
        find_model(model_path(folder, first), "both")
    shutil.copy(model_path(folder, first), model_path(folder, first[:8] + "0" * 8))
    with pytest.raises(ppsvm.BadInput, match="2 ids"):
        find_model(folder, first[:8])


def test_a_damaged_file_never_lets_an_older_model_stand_in(study, folder):
    model_path(folder, study.ids[2]).write_bytes(b"cut short")
    for name in None, "both":
        with pytest.raises(ppsvm.BadInput, match=rf"{study.ids[2]}\.ppsvm is not a ppsvm model"):
            find_model(folder, name)
    assert find_model(folder, study.ids[0]).stem == study.ids[0]
    listed = run("models", folder, "--json").json
    assert [each["latest"] for each in listed["models"]] == [False] * 3 and study.ids[2] in listed["notices"][0]


def test_a_folder_without_models(folder, tmp_path):
    shutil.rmtree(folder / "models")
    assert run("models", folder, "--json").json["models"] == []
    assert "holds no models" in run("weights", folder).err
    assert "not a member's folder" in run("models", tmp_path).err


def test_each_command_takes_a_folder_and_says_which_model(study, folder, tmp_path):
    study.own[1].to_csv(rows := tmp_path / "rows.csv", index=False)
    for command, *flags in [
        ["predict", rows],
        ["weights"],
        ["weights", "--rows", rows],
        ["report", "--out", tmp_path / "page.html"],
        ["export", "--format", "libsvm", "--out", tmp_path / "svm", "--rows", rows, tmp_path / "encoded"],
    ]:
        result = run(command, folder, *flags, "--name", "alone", "--json")
        assert result.json["id"] == study.ids[1] and f"alone ({study.ids[1]})" in result.err
    assert "named twice" in run("report", folder, "--out", model_path(folder, study.ids[-1])).err


def test_the_table_of_weights(study, folder):
    model = ppsvm.load_model(folder)
    _, _, first, *_ = run("weights", folder).out.splitlines()
    assert first.split()[:2] == [model.weights()[0].feature, f"{model.weights()[0].per_deviation:+.4f}"]
    ranked = run("weights", folder, "--importance", "--json").json["importance"]
    assert [each["share"] for each in ranked] == [each.share for each in model.importance()]


def test_a_model_of_one_partys_columns_scores_its_plain_table_offline(study, folder, tmp_path):
    model, rows = ppsvm.load_model(folder, name="alone"), study.own[1]
    model.wait = 0
    expected = model.decision_function(rows.add_prefix("party-2:"))
    np.testing.assert_array_equal(model.decision_function(rows), expected)
    np.testing.assert_array_equal(model.decision_function(study.own[0].join(rows.add_prefix("party-2:"))), expected)
    model.save(tmp_path / "copy")
    with pytest.warns(ppsvm.Notice, match="taken to be party-2's"):
        np.testing.assert_array_equal(ppsvm.load_model(tmp_path / "copy").decision_function(rows), expected)


def test_a_plain_header_never_stands_for_another_partys_column(study, folder, tmp_path):
    with pytest.raises(ppsvm.BadInput, match='no column "party-2:x0"'):
        ppsvm.load_model(study.parties[0], name="alone").predict(study.own[0])
    both = ppsvm.load_model(folder, name="both")
    both.save(tmp_path / "copy")
    for model in both, ppsvm.load_model(tmp_path / "copy"):
        with pytest.raises(ppsvm.BadInput, match='no column "party-1:x0"'):
            model.predict(study.own[1])
    theirs = study.own[0].add_prefix("party-1:")
    expected = both.decision_function(theirs.join(study.own[1].add_prefix("party-2:")))
    np.testing.assert_array_equal(both.decision_function(theirs.join(study.own[1])), expected)
