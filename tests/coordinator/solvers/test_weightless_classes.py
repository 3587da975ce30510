"""A class without weight is named by its label. Class 2 here is at position 1, which is the other class's label."""

import numpy as np
import pytest

import ppsvm
from ppsvm_common.errors import BadInput
from tests.support.studies import LocalStudy, patients, run

NAMED = 'every row of class "2" has a weight of zero'


@pytest.fixture
def frame():
    frame = patients(120)
    return frame.assign(label=np.where(frame.label == "fair", 1, 2), w=(frame.label == "fair") * 1.0)


def fit(frame, folder, *flags):
    frame.to_csv(folder / "weights.csv", index=False)
    return run("fit", folder / "weights.csv", "--label", "label", "--kernel", "linear", "--weight", "w", *flags)


@pytest.mark.parametrize("flags", [[], ["--folds", "3"], ["--holdout", "0.3"], ["--type", "nu-svc"]])
def test_fit_names_the_class(frame, tmp_path, flags):
    result = fit(frame, tmp_path, *flags)
    assert result.code == 2 and NAMED in result.err


def test_validation_names_the_class_whose_weight_is_all_in_one_fold(frame, tmp_path):
    frame.loc[frame.label.idxmax(), "w"] = 1
    assert fit(frame, tmp_path).code == 0
    assert 'one fold holds all the rows of class "2" that have a weight' in fit(frame, tmp_path, "--folds", "3").err


def test_a_study_on_the_kernel_names_the_class(frame, tmp_path):
    study = LocalStudy(tmp_path / "study", frame, parties=2)
    with study.serving():
        result = study.train("--disclose", "kernel", "--weight", "w")
    assert result.code == 2 and NAMED in result.err


def test_an_estimator_names_the_class(frame):
    rows = frame[["a", "c"]].to_numpy()
    with pytest.raises(BadInput, match=NAMED):
        ppsvm.SVC().fit(rows, frame.label, sample_weight=frame.w)
    with pytest.raises(BadInput, match=NAMED):
        ppsvm.SVC(class_weight={1: 1, 2: 0}).fit(rows, frame.label)
