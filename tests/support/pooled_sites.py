"""Train an enrolled study over sockets, and compare it with scikit-learn on the clean pooled table."""

import pandas as pd
from sklearn.svm import SVC

from tests.support.enrolled import Enrolled
from tests.support.studies import assert_scores_agree, encode_with_pandas

# Exact, and its model scores offline.
EXACT = ["--disclose", "kernel", "--kernel", "linear", "--tol", "1e-5"]


def train(study, *flags):
    with study.serving():
        return study.train(*EXACT, *flags)


def assert_trains_like(study, clean, *flags, scored=None):
    scored = clean if scored is None else scored
    scored.to_csv(study.root / "scored.csv", index=False)
    result = train(study, "--test", study.root / "scored.csv", "--scores", study.root / "scores.csv", *flags)
    features = encode_with_pandas(clean)
    assert (result.json["rows"], result.json["features"]) == features.shape
    reference = SVC(kernel="linear", tol=1e-6).fit(features, clean.label)
    expected = reference.decision_function(encode_with_pandas(clean, scored))
    assert_scores_agree(pd.read_csv(study.root / "scores.csv").score, expected)
    return result


def assert_refused(study, *parts, code=2, secrets=(), flags=()):
    """No model is left, and neither `secrets` nor a line number or a file's name has reached the coordinator."""
    result = train(study, *flags)
    assert result.code == code, result.err
    assert not [part for part in parts if part not in result.err], result.err
    assert not [secret for secret in (*secrets, " line ", ".csv") if secret in result.out + result.err], result.err
    assert not list(study.root.glob("*/models/*"))


def vertical(root, north, south, *flags):
    return Enrolled(root, {"north": north, "south": south}, "vertical", *flags)
