"""One-class models in the default mode, under the default policy."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import ppsvm
from tests.support.enrolled import ok
from tests.support.private_studies import ROWS, enrol, rings, trained
from tests.support.studies import PARTITIONS, LocalStudy, run


def auc(model, usual, odd):
    return roc_auc_score([1] * len(usual) + [0] * len(odd), model.decision_function(pd.concat([usual, odd])))


@pytest.mark.parametrize("partition", PARTITIONS)
def test_a_study_with_no_label_finds_the_hole_in_a_ring(tmp_path, partition):
    frame = rings(2 * ROWS)
    ring, disc = (frame[frame.label == name].drop(columns="label") for name in ("ring", "disc"))
    study = LocalStudy(tmp_path / "study", ring, partition, 2, label=None, allow="model")
    with study.serving():
        model = ppsvm.Study(study.coordinator).train(type="one-class", nu=0.2, gamma=2.0)
    outside = np.mean(model.predict(ring) == -1)
    assert study.study.label is None and auc(model, ring, disc) > 0.9
    assert abs(outside - 0.2) < 0.05 and abs(model.privacy.estimates["outside"].value - outside) < 0.02


def test_one_wild_cell_among_many_is_found_and_the_label_is_not_read(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(ROWS, 20))).add_prefix("x")
    model = trained(enrol(tmp_path, frame.assign(label=None)), "--type", "one-class", "--nu", "0.05")
    assert auc(model, frame, frame[:500].assign(x7=1000)) > 0.93  # With cells clipped at three deviations it is 0.83.
    assert (model.predict(frame[:500] + 50) == -1).all()


def test_the_command_says_how_many_rows_are_outside(tmp_path):
    study = enrol(tmp_path, rings())
    with study.serving():
        assert "Training rows outside: about " in ok("train", study.coordinator, "--type", "one-class").out
        assert "cannot be validated" in run("train", study.coordinator, "--type", "one-class", "--folds", "3").err
