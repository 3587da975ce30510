import shutil
import sys
import tomllib

import pytest
import tomli_w

from ppsvm.api.model import TrainedModel
from ppsvm_common.errors import Notice
from tests.ppsvm.export.models import STAYS, fit_frame, new_visits, stays, trained
from tests.ppsvm.noisy_models import as_private
from tests.support.studies import run

FORMATS = ["onnx", "libsvm"]


@pytest.fixture
def model(tmp_path):
    trained("two classes", "rbf").save(tmp_path / "model.json")
    return tmp_path / "model.json"


@pytest.mark.parametrize("format", FORMATS)
def test_private_support_vectors_are_refused(study_models, tmp_path, format):
    result = run("export", study_models["private"], "--format", format, "--out", tmp_path / "out")
    assert result.code == 2
    assert "stay with the parties" in result.err and "--disclose model" in result.err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("format", FORMATS)
def test_only_a_file_that_can_show_rows_is_guarded(study_models, landmark_model, model, tmp_path, format):
    assert "holds training rows" in run("export", model, "--format", format, "--out", tmp_path / "local").err
    assert (tmp_path / "local").stat().st_mode & 0o077 == 0
    assert (
        "can show rows" in run("export", study_models["landmarks"], "--format", format, "--out", tmp_path / "exact").err
    )
    assert (tmp_path / "exact").stat().st_mode & 0o077 == 0
    as_private(landmark_model).save(model)
    shared = run("export", model, "--format", format, "--out", tmp_path / "shared", "--json")
    assert not [notice for notice in shared.json["notices"] if "Only you" in notice]


def test_rows_are_encoded_beside_the_model(model, tmp_path):
    new_visits().to_csv(tmp_path / "new.csv", index=False)
    flags = ["--out", tmp_path / "m", "--rows", tmp_path / "new.csv", tmp_path / "rows", "--json"]
    result = run("export", model, "--format", "libsvm", *flags)
    assert result.json["files"] == [str(tmp_path / name) for name in ["m", "m.json", "rows"]]
    assert len((tmp_path / "rows").read_text().splitlines()) == 300
    assert "scored as zeros" in result.err
    assert "--rows needs --format libsvm" in run("export", model, "--format", "onnx", *flags).err


def test_a_sites_own_settings_are_named_and_apply_to_its_rows(study_models, tmp_path):
    plain = study_models["landmarks"]
    party = shutil.copytree(next(plain.parents[2].glob("*/party.toml")).parent, tmp_path / "party")
    config = tomllib.loads((party / "party.toml").read_text()) | {"columns": {"a": {"name": "own", "factor": 2.0}}}
    (party / "party.toml").write_text(tomli_w.dumps(config))
    frame = new_visits()
    for name, model, rows in [
        ("study", plain, frame),
        ("site", party / "models" / plain.name, frame.drop(columns="a").assign(own=frame.a / 2)),
    ]:
        rows.to_csv(tmp_path / "new.csv", index=False)
        flags = ["--out", tmp_path / "m", "--rows", tmp_path / "new.csv", tmp_path / name]
        said = run("export", model, "--format", "libsvm", *flags).err
        assert ('not this site\'s in party.toml: "a".' in said) == (name == "site")
    assert (tmp_path / "site").read_text() == (tmp_path / "study").read_text()


def test_python_warns_of_the_form_of_dates(tmp_path):
    with pytest.warns(Notice) as said:
        TrainedModel(fit_frame(stays(), dictionary=STAYS)).export("onnx", tmp_path / "model.onnx")
    assert "days since 1970-01-01" in str(said[0].message) and said[0].filename == __file__


@pytest.mark.parametrize("out", ["model.json", "model", "."])
def test_no_file_takes_the_models_place(model, tmp_path, monkeypatch, out):
    before = model.read_bytes()
    monkeypatch.chdir(tmp_path)
    assert run("export", model, "--format", "libsvm", "--out", out).code == 2
    assert model.read_bytes() == before


def test_a_missing_extra_is_named(model, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "ppsvm.export.onnx", raising=False)
    result = run("export", model, "--format", "onnx", "--out", tmp_path / "out")
    assert (result.code, "ppsvm[onnx]" in result.err) == (2, True)
