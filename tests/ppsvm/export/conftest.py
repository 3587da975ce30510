from pathlib import Path

import pytest

from ppsvm_common.study.model_file import Model
from tests.ppsvm.export.models import visits
from tests.support.studies import LocalStudy


@pytest.fixture(scope="session")
def study_models(tmp_path_factory):
    """The files of real jobs over three classes."""
    jobs = {
        "landmarks": ["--disclose", "exact-model", "--gamma", 0.03],
        "private": ["--disclose", "kernel"],
    }
    study = LocalStudy(tmp_path_factory.mktemp("export") / "study", visits(300, classes=3), parties=2)
    with study.serving():
        return {name: Path(study.train(*flags).json["model"]) for name, flags in jobs.items()}


@pytest.fixture
def landmark_model(study_models):
    return Model.load(study_models["landmarks"])
