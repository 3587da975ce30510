import sys

import pytest

from tests.ppsvm.export.models import new_visits, trained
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
    assert shared.json["notices"] == []


def test_rows_are_encoded_beside_the_model(model, tmp_path):
    new_visits().to_csv(tmp_path / "new.csv", index=False)
    flags = ["--out", tmp_path / "m", "--rows", tmp_path / "new.csv", tmp_path / "rows", "--json"]
    result = run("export", model, "--format", "libsvm", *flags)
    assert result.json["files"] == [str(tmp_path / name) for name in ["m", "m.json", "rows"]]
    assert len((tmp_path / "rows").read_text().splitlines()) == 300
    assert "scored as zeros" in result.err
    assert "--rows needs --format libsvm" in run("export", model, "--format", "onnx", *flags).err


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
