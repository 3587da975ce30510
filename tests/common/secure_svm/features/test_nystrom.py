"""Whole jobs on shares, against scikit-learn's exact SVC."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.svm import SVC

from ppsvm_common.svm.outputs import OutputLayout
from tests.support.feature_maps import rings
from tests.support.secure_jobs import train


def accuracy(trained, cells, labels):
    predictor = trained.predictor
    return np.mean(OutputLayout(labels.max() + 1, predictor.voting).winners(predictor.scores(cells)) == labels)


@pytest.mark.parametrize("split", ["horizontal", "vertical", "arbitrary"])
@pytest.mark.parametrize("options", [{"kernel": "rbf"}, {"kernel": "poly", "degree": 2}], ids=["rbf", "poly"])
def test_rings_are_told_apart_as_well_as_by_the_exact_kernel(options, split):
    cells, labels = rings(3000)
    trained = train(cells[:1000], labels[:1000], split, **options)
    exact = SVC(**options).fit(cells[:1000], labels[:1000]).score(cells[1000:], labels[1000:])
    assert accuracy(trained, cells[1000:], labels[1000:]) > exact - 0.01


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
def test_small_real_tables_under_the_cap_on_weights(load):
    cells, labels = load(return_X_y=True)
    cells = (cells - cells.mean(axis=0)) / cells.std(axis=0)
    held = np.arange(len(cells)) % 3 == 0
    cap = int((~held).sum()) // 4
    trained = train(cells[~held], labels[~held], "vertical", max_weights=cap, kernel="rbf")
    exact = SVC().fit(cells[~held], labels[~held]).score(cells[held], labels[held])
    assert trained.weights <= cap
    assert accuracy(trained, cells[held], labels[held]) > exact - 0.02
