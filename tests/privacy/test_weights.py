"""`min_rows_per_weight` limits the weights of each of a model's classifiers."""

import asyncio

import pytest

from ppsvm_common.options import SvmOptions
from ppsvm_coordinator.jobs import train
from ppsvm_coordinator.plan import Request
from ppsvm_coordinator.protocol.session import Watch
from tests.support.studies import LocalStudy, patients


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """120 rows allow 10 weights. The table has 10 features, or 9 without the column a."""
    study = LocalStudy(tmp_path_factory.mktemp("weights"), patients(120, classes=4), min_rows_per_weight=12)
    with study.serving():
        yield study


def test_each_classifier_has_the_whole_allowance(study):
    opened = []
    watch = Watch(observer=lambda _party, _way, tag, array: tag == "open/weights" and opened.append(array.shape))
    options = SvmOptions(solver="surrogate", kernel="linear")
    asyncio.run(
        train(study.membership, Request(disclose="exact-model", options=options, columns={"drop": ["a"]}), watch)
    )
    assert set(opened) == {(10, 4)}


@pytest.mark.parametrize("disclose", ["exact-model", "kernel"])
def test_a_wide_linear_model_is_refused_before_the_kernel_is_touched(study, disclose):
    refused = study.train("--kernel", "linear", "--disclose", disclose)
    assert refused.code == 3 and "11 weights for each classifier" in refused.err
    assert "party-1, party-2, party-3, while pooling statistics" in refused.err and "min_rows_per_weight" in refused.err
