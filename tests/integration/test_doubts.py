"""A model that is useless or degraded comes with a notice, and a sound one without."""

import numpy as np
import pytest

import ppsvm
from tests.support.private_studies import blobs, notices

pytestmark = pytest.mark.filterwarnings("ignore::ppsvm.Notice")
EXACT = {"disclose": "exact-model", "kernel": "linear"}


def with_typo(frame):
    return frame.assign(x0=np.where(frame.index == 5, 1e9, frame.x0))


def test_fit_names_the_column_that_one_cell_flattens():
    frame = blobs(500).assign(flag=lambda it: (it.index == 7) * 2.5)  # It has nothing else to flatten.
    assert 'very far from the others in "x0".' in notices(ppsvm.fit(with_typo(frame), "label", kernel="linear"))
    assert "very far" not in notices(ppsvm.fit(frame, "label", kernel="linear"))


def test_a_study_tells_of_a_rare_class_a_far_cell_and_a_large_cost():
    frame = with_typo(blobs(600, shares=(0.97, 0.03), apart=0.5))
    with ppsvm.simulate(frame, "label", split="horizontal", parties=2, allow="exact-model") as study:
        model = study.train(**EXACT)
        assert set(model.predict(frame.drop(columns="label"))) == {"k0"}
        assert "--class-weight balanced" in notices(model) and "over 16 deviations" in notices(model)
        clean = study.train(**EXACT, drop=["x0"], class_weight="balanced")
        assert not clean.run.notices
        assert "At --C 1000" in notices(study.train(disclose="exact-model", C=1000, tol=0.5, drop=["x0"]))


def test_a_private_job_says_that_the_noise_caps_a_large_cost():
    with ppsvm.simulate(blobs(), "label", split="horizontal", parties=2) as study:
        assert "The noise caps --C" in notices(study.train(kernel="linear", C=1e6))
        assert "caps" not in notices(study.train(kernel="linear"))
