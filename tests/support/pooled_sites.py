"""Train an enrolled study over sockets, and compare it with scikit-learn on the clean pooled table."""

import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVC

from ppsvm_common.study.model_file import Model
from tests.support.enrolled import Enrolled
from tests.support.studies import ENDLESS, assert_scores_agree, assert_sides_agree, encode_with_pandas
from tests.support.watched import configure

# Exact, and its model scores offline.
EXACT = ["--disclose", "kernel", "--kernel", "linear", "--tol", "1e-5"]
# The default mode, with so little noise that a small table shows a misread column.
NOISY = ["--kernel", "linear", "--dp-epsilon", "1e6"]
MODES = [pytest.param(EXACT, id="kernel"), pytest.param(NOISY, id="model")]


def train(study, *flags, mode=EXACT):
    for party in study.parties:
        configure(party, dp_epsilon=ENDLESS)
    with study.serving():
        return study.train(*mode, *flags)


def assert_trains_like(study, clean, *flags, scored=None):
    """In the default mode and under `kernel`, whose result is returned."""
    scored = clean if scored is None else scored
    scored.to_csv(study.root / "scored.csv", index=False)
    flags = ["--test", study.root / "scored.csv", "--scores", study.root / "scores.csv", *flags]
    features = encode_with_pandas(clean)
    reference = SVC(kernel="linear", tol=1e-6).fit(features, clean.label)
    expected = reference.decision_function(encode_with_pandas(clean, scored))
    summaries = []
    for mode, assert_agree in (NOISY, assert_sides_agree), (EXACT, assert_scores_agree):
        result = train(study, *flags, mode=mode)
        assert (result.json["rows"], result.json["features"]) == features.shape
        assert_agree(pd.read_csv(study.root / "scores.csv").score, expected)
        summaries.append(Model.load(study.coordinator / result.json["model"]).header.summary)
    noisy, exact = summaries
    assert noisy.classes == exact.classes
    np.testing.assert_allclose(noisy.class_counts, exact.class_counts, atol=1)
    return result


def assert_refused(study, *parts, code=2, secrets=(), flags=(), modes=(NOISY, EXACT)):
    """No model is left, and neither `secrets` nor a line number or a file's name has reached the coordinator."""
    for mode in modes:
        result = train(study, *flags, mode=mode)
        assert result.code == code, result.err
        assert not [part for part in parts if part not in result.err], result.err
        assert not [secret for secret in (*secrets, " line ", ".csv") if secret in result.out + result.err], result.err
    assert not list(study.root.glob("*/models/*"))


def vertical(root, north, south, *flags):
    return Enrolled(root, {"north": north, "south": south}, "vertical", *flags)
